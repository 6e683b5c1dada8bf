"""From files and flags to a `Plan`: read, merge, expand, check, resolve."""
