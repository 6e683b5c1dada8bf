"""How the spool fails while it runs. A message names the cause and never a record."""


class SpoolError(Exception):
    """The transaction was rolled back. A later one may succeed."""


class Closed(SpoolError):
    """Its gateway has stopped."""
