"""`seamgate demo`: a newcomer's first sight of the gateway."""


def command() -> None:
    """Watch a real gateway hold a session, and release it redacted on feedback.

    It needs no configuration and no network, and leaves your own spool alone.
    """
    from seamgate.cli.demo.story import tell

    tell()
