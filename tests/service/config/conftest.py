import io
from pathlib import Path
from textwrap import dedent

import pytest
from ruamel.yaml import YAML

from seamgate.service.config.load import load
from seamgate.settings.errors import SetupError

NATIVE = """
receivers:
  otlp: {protocols: {http: }}
exporters:
  otlp_http: {endpoint: "https://collector.example.com"}
service:
  pipelines:
    logs: {receivers: [otlp], exporters: [otlp_http]}
"""


class Configs:
    """Loads `gateway.yaml` from the current directory."""

    def write(self, text):
        Path("gateway.yaml").write_text(dedent(text), encoding="utf-8")
        return ["gateway.yaml"]

    def load(self, text, *sets, **flags):
        return load(self.write(text), sets=sets, **flags)

    def refusal(self, text, *sets, **flags):
        with pytest.raises(SetupError) as raised:
            self.load(text, *sets, **flags)
        return str(raised.value)

    def native(self, **changes):
        """The least native form, with changes such as `processors__batch={}`."""
        yaml = YAML(typ="safe", pure=True)
        tree = yaml.load(NATIVE)
        for path, value in changes.items():
            *parents, last = path.split("__")
            holder = tree
            for part in parents:
                holder[part] = holder.get(part) or {}
                holder = holder[part]
            holder[last] = value
        yaml.sort_base_mapping_type_on_output = False
        yaml.dump(tree, text := io.StringIO())
        return text.getvalue()


@pytest.fixture
def configs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.delenv("OTLP_TOKEN", raising=False)
    return Configs()
