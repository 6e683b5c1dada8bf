"""OTLP out: `send(batch)` gives an `Outcome`."""
