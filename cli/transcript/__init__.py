"""A session's held records, read from the spool and made fit for a person to read."""
