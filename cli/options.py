"""The options that commands share. Give each the default `None`, or `False` for `AsJson`."""

from typing import Annotated

import typer

Configs = Annotated[
    list[str] | None,
    typer.Option(
        "--config",
        metavar="FILE",
        help="A configuration file, native or short. Repeat it to merge several, in order.",
    ),
]
Sets = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override one key, such as a.b=value."),
]
ModeFlag = Annotated[
    str | None,
    typer.Option("--mode", metavar="MODE", help="FULL, FEEDBACK_ONLY or DISABLED."),
]
UpstreamFlag = Annotated[
    str | None,
    typer.Option(
        "--upstream",
        metavar="URL",
        help="The full logs endpoint, such as https://collector.example.com/v1/logs. "
        "For gRPC, grpcs://HOST:PORT, or grpc://HOST:PORT without TLS.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Report as JSON.")]
