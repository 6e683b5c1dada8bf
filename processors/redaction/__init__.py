"""The `seam_redaction` processor."""
