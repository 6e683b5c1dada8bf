"""`seamgate exec`."""

from typing import Annotated, Literal

import typer

from seamgate.cli.options import Configs, ModeFlag, Sets, UpstreamFlag

# Options after the command's name are the command's.
CONTEXT = {"allow_interspersed_args": False}


def command(
    words: Annotated[
        list[str], typer.Argument(metavar="COMMAND", help="The agent and its arguments, after --.")
    ],
    configs: Configs = None,
    sets: Sets = None,
    mode: ModeFlag = None,
    upstream: UpstreamFlag = None,
    harness_mode: Annotated[
        Literal["FULL", "FEEDBACK_ONLY"] | None,
        typer.Option(
            case_sensitive=False,
            help="What dsh sends to the gateway. By default, FULL if its release accepts that.",
        ),
    ] = None,
) -> None:
    """Run an agent through a gateway: the one on this spool, or a new one.

    Example: seamgate exec --config gateway.yaml -- claude

    With no configuration, it joins the gateway that is running on the default spool.
    """
    from seamgate.cli.exec.launch import ExecOptions, launch

    launch(words, ExecOptions(configs, sets, mode, upstream, harness_mode))
