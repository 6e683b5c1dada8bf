"""Why a whole request is refused. A message names the cause and never quotes the request."""


class Refusal(Exception):
    """Nothing of the request was kept."""


class Invalid(Refusal):
    """The request is not OTLP. Sending it again cannot help."""


class TooLarge(Refusal):
    """The request is past a stated limit."""


class Unavailable(Refusal):
    """The gateway cannot take the request now, and may later."""
