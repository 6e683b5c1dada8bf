"""`without_scheme` lives in `values`."""

from seamgate.processors.redaction.detect.values import without_scheme

__all__ = ["without_scheme"]
