"""`seamgate run`."""

import signal
import sys

from seamgate.cli.options import Configs, ModeFlag, Sets, Upstream


def command(
    configs: Configs = None, sets: Sets = None, mode: ModeFlag = None, upstream: Upstream = None
) -> None:
    """Serve until SIGINT or SIGTERM. SIGHUP reloads the configuration."""
    # Until the gateway listens for it, there is nothing to drain.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())

    from seamgate.service.config.load import load
    from seamgate.service.process import serve

    serve(lambda: load(configs, sets=sets, mode=mode, upstream=upstream))
