"""`seamgate schema`."""

import json

from seamgate.service.config.schema import json_schema


def command() -> None:
    """Print a JSON Schema of the configuration, in both its forms, for editors."""
    print(json.dumps(json_schema(), indent=2))
