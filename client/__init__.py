"""The seam for harnesses written in Python."""
