"""The `seamgate` command. A subcommand's module is imported only when it is called."""

import io
import signal
import sys
from importlib import import_module
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from seamgate.cli.options import Configs, ModeFlag, Sets, UpstreamFlag
from seamgate.settings.errors import SetupError

COMMANDS = {
    "demo": "demo:command",
    "run": "main:run",
    "exec": "exec:command",
    "doctor": "doctor:command",
    "status": "status:command",
    "sessions": "sessions:command",
    "show": "show:command",
    "strike": "strike:command",
    "discard": "consent:discard",
    "feedback": "consent:feedback",
    "exposures": "exposures:command",
    "ledger": "ledger:command",
    "retry": "status:retry",
    "console": "console:command",
    "preview": "preview:command",
    "rules": "rules:command",
    "validate": "configuration:validate",
    "print-config": "configuration:print_config",
    "components": "configuration:components",
    "schema": "configuration:schema",
}
"""Each command's module and function, in the order of the help."""


class _Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            return None
        module_name, _, function = COMMANDS[cmd_name].partition(":")
        module = import_module(f"seamgate.cli.{module_name}")
        single = typer.Typer(add_completion=False)
        add = single.command(cmd_name, context_settings=getattr(module, "CONTEXT", None))
        add(getattr(module, function))
        return typer.main.get_command(single)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # As with the Collector, options with no verb before them run the service.
        if args and args[0].startswith("-") and args[0] not in ("--help", "--version"):
            # The verb may also follow its options.
            ends_in_verb = args[-1] in COMMANDS and ("=" in args[-2] or args[-2][:1] != "-")
            args = [args[-1], *args[:-1]] if ends_in_verb else ["run", *args]
        return super().parse_args(ctx, args)


app = typer.Typer(
    cls=_Commands, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"seamgate {version('seamgate')}")
        raise typer.Exit


@app.callback()
def _root(
    _version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, help="Print the version."),
    ] = False,
) -> None:
    """An OTLP gateway that redacts AI coding transcripts and gates them on consent."""


def run(
    configs: Configs = None, sets: Sets = None, mode: ModeFlag = None, upstream: UpstreamFlag = None
) -> None:
    """Serve until SIGINT or SIGTERM. SIGHUP reloads the configuration."""
    # Until the gateway listens for it, there is nothing to drain.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())

    from seamgate.service.config.load import load
    from seamgate.service.process import serve

    serve(lambda: load(configs, sets=sets, mode=mode, upstream=upstream))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # What goes to a pipe may be JSON, which is UTF-8 in any locale.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        app(prog_name="seamgate")
    except (SetupError, OSError) as error:
        sys.exit(str(error))
