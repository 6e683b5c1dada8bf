"""What a person does to a gateway's spool, without the cost of starting a command."""


def retry(gateway, former_endpoints=False):
    """Returns how many records were queued, and how many stay set aside."""
    with gateway.desk() as desk:
        return tuple(desk.retry(former_endpoints=former_endpoints))


def sessions(gateway):
    with gateway.desk() as desk:
        return {session.session_id: session for session in desk.sessions()}


def discard(gateway, session_id):
    key = sessions(gateway)[session_id].key
    with gateway.desk() as desk:
        return desk.discard(key)
