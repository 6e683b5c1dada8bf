"""The one failure that a person is expected to fix."""


class SetupError(Exception):
    """Something about the configuration or the machine stops a command.

    Its message is all that the person sees: the place, the cause and the way out, with no secret.
    """
