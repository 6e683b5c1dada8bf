"""Configuration, lifecycle, own telemetry, and the two flows: ingest and delivery."""
