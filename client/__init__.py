"""The seam for harnesses written in Python."""

from seamgate.client.provider import Client
from seamgate.client.session import Session, Severity

__all__ = ["Client", "Session", "Severity"]
