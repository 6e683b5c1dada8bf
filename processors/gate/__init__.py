"""The `mode_gate` processor: who may leave, and on what authority."""
