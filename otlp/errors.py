"""Why a request or a record is refused. A message names the cause and never quotes the request."""


class Refusal(Exception):
    """Nothing of the request was kept."""


class Invalid(Refusal):
    """The request is not OTLP. Sending it again cannot help."""


class TooLarge(Refusal):
    """The request is past a stated limit."""


class Unavailable(Refusal):
    """The gateway cannot take the request now, and may later."""


class Malformed(Exception):
    """One part of a request cannot be read. The message names the cause, never the content."""

    reason = "malformed"


class TooDeep(Malformed):
    reason = "too_deep"
