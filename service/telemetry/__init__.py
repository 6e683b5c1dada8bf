"""What the gateway says about itself: logs, metrics and health. None of it holds record text."""
