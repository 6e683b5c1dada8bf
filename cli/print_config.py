"""`seamgate print-config`."""

import json
import sys

from ruamel.yaml import YAML

from seamgate.cli.options import AsJson, Configs, ModeFlag, Sets, Upstream
from seamgate.service.config.effective import shown
from seamgate.service.config.load import load


def command(
    configs: Configs = None,
    sets: Sets = None,
    mode: ModeFlag = None,
    upstream: Upstream = None,
    as_json: AsJson = False,
) -> None:
    """Print the configuration in effect: the native form, with its defaults and no secrets."""
    form = shown(load(configs, sets=sets, mode=mode, upstream=upstream).effective)
    if as_json:
        print(json.dumps(form, indent=2))
        return
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    yaml.allow_unicode = sys.stdout.encoding.lower() == "utf-8"
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.dump(form, sys.stdout)
