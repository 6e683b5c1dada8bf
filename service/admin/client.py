"""How a command reaches a spool, whether or not a gateway is running on it."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import cast

from seamgate.service.admin.api import AdminApi
from seamgate.service.admin.channel import Gone, Remote, connect
from seamgate.settings.errors import SetupError
from seamgate.spool.database import Closed, SpoolError
from seamgate.spool.directory import InUse, SpoolConfig
from seamgate.spool.store import Spool

_PATIENCE = 30.0


@contextmanager
def connect_admin(config: SpoolConfig) -> Iterator[AdminApi]:
    """The running gateway's API, or else the spool's own. Keep it briefly: it bars a start."""
    deadline = time.monotonic() + _PATIENCE
    while not (connection := connect(config.directory)):
        try:
            spool = Spool(config, create=False, patience=0)
        except InUse:
            # A gateway is starting or stopping, or another command has the spool.
            if time.monotonic() > deadline:
                raise SetupError(
                    f"{config.directory}: the spool's gateway does not answer."
                ) from None
            time.sleep(0.05)
            continue
        with closing(spool), _as_setup_error(config.directory):
            yield AdminApi(spool)
        return
    with connection, _as_setup_error(config.directory):
        yield cast("AdminApi", Remote(connection, "admin"))


@contextmanager
def _as_setup_error(directory: Path) -> Iterator[None]:
    try:
        yield
    except Closed:
        raise Gone from None
    except SpoolError as error:
        raise SetupError(f"{directory}: the spool failed: {error}.") from None
