"""`seamgate console`."""

import signal
from contextlib import suppress
from typing import Annotated

import typer

from seamgate.cli.options import Configs, Sets


def command(
    configs: Configs = None,
    sets: Sets = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1. 0 takes a free one.")
    ] = 0,
) -> None:
    """Serve a local page with the status, the held transcripts, the ledger and the rules."""
    from seamgate.cli.access import Access
    from seamgate.cli.console.server import open_console

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with open_console(Access(configs, sets), port) as server, suppress(KeyboardInterrupt):
        print(f"The console is at {server.url}")
        print("That address holds its token, so keep it to yourself. Ctrl-C stops it.", flush=True)
        server.serve_forever(poll_interval=2)
