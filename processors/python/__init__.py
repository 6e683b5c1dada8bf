"""A deployment's own processors, written in Python."""
