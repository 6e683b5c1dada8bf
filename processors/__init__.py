"""Policy, with no I/O: redaction, the gate, and a deployment's own processors."""
