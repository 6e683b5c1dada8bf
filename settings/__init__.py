"""What every component's configuration is written in: the base model, durations, TLS, tokens."""
