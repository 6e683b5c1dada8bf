"""The Collector's `redaction` processor, on this gateway's engine."""
