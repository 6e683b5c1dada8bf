"""The seeded fault run: `python -m tests.faults --help`."""
