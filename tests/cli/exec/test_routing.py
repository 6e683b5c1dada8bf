"""What each command is given so that it sends to the gateway alone, and when it is refused."""

import json
import plistlib
import re
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import ValidationError

from seamgate.cli.exec import lines
from seamgate.cli.exec.agents import agents_of
from seamgate.cli.exec.routing import Router
from seamgate.cli.exec.target import Target
from seamgate.processors.gate.config import GateConfig
from seamgate.profiles.launch import SIGNALS
from seamgate.profiles.model import built_in
from seamgate.service.config.load import load
from seamgate.service.exec_server.description import describe
from seamgate.service.exec_server.messages import ListenerInfo
from seamgate.settings.errors import SetupError

BASE, OTHER = "http://127.0.0.1:4318", "https://collector.example.com"
URL = f"{BASE}/v1/logs"
PATHS = {signal: f"/v1/{signal}" for signal in SIGNALS}
TOKEN = {"Authorization": "Bearer a+b="}
LISTENER = ListenerInfo("127.0.0.1", 4318, PATHS, frozenset(SIGNALS), TOKEN, grpc_port=4317)
PROGRAMS = [it.launch.program for it in built_in().values() if it.launch]
CLAUDE = {
    "CLAUDE_CODE_ENABLE_TELEMETRY": "1",
    "OTEL_LOGS_EXPORTER": "otlp",
    "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT": OTHER,
}


@pytest.fixture
def route(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))

    def route(*words, listener=LISTENER, self_gating=None, gate=None, **environment):
        gate = GateConfig.model_validate(gate or {})
        environment |= {"HOME": str(tmp_path / "home"), "PATH": str(tmp_path / "bin")}
        environment |= dict.fromkeys(("ProgramFiles", "ProgramData"), str(tmp_path / "managed"))
        agents = agents_of(gate.all_profiles(), environment, self_gating)
        target = Target(listener) if listener else Target()
        return Router(agents, target, tmp_path, gate.profile).route(words, environment)

    return route


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content if isinstance(content, str) else json.dumps(content))
    Path(path).chmod(0o700)


def given_file(command, flag):
    *_, at = (at for at, word in enumerate(command.words) if word == flag)
    return json.loads(Path(command.words[at + 1]).read_text())


def codex_settings(command):
    return tomllib.loads("\n".join(it for it in command.words if re.match(r"otel\.\w+=[{\"]", it)))


def install_dsh(version):
    package = "node_modules/@deepseek-ai/dsh"
    write(f"{package}/package.json", {"name": "@deepseek-ai/dsh", "version": version})
    write(f"{package}/lib/bin.js", "")
    Path("bin").mkdir()
    Path("bin/dsh").symlink_to(f"../{package}/lib/bin.js")


def mode(command):
    assert command.environment["DSH_TELEMETRY_OTLP_URL"] == URL
    assert "DSH_TELEMETRY_DISABLED" not in command.environment
    return command.environment["DSH_TELEMETRY_MODE"]


@pytest.mark.parametrize("listener", [LISTENER, None], ids=["on", "off"])
@pytest.mark.parametrize("program", [*PROGRAMS, "any-program"])
def test_no_inherited_endpoint_survives(route, program, listener):
    names = [f"OTEL_EXPORTER_OTLP_{it}ENDPOINT" for it in ("", "LOGS_", "TRACES_", "METRICS_")]
    names += "OTEL_CONFIG_FILE", "OTEL_EXPORTER_OTLP_TRACES_HEADERS", "BETA_TRACING_ENDPOINT"
    names += "DSH_TELEMETRY_OTLP_URL", "COPILOT_OTEL_ENDPOINT", "COPILOT_OTEL_FILE_EXPORTER_PATH"
    command = route(program, listener=listener, **dict.fromkeys(names, OTHER))
    assert OTHER not in command.environment.values() and not command.unguarded
    assert (command.environment["OTEL_EXPORTER_OTLP_LOGS_ENDPOINT"] == URL) == bool(listener)
    assert command.environment["OTEL_LOGS_EXPORTER"] == ("otlp" if listener else "none")


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("0.1.0-rc.8", "FULL"),
        ("0.1.2", "FULL"),
        ("0.1.3-alpha.1", "FEEDBACK_ONLY"),
        ("0.1.10", "FEEDBACK_ONLY"),
        ("1.0.0", "FEEDBACK_ONLY"),
    ],
)
def test_a_release_that_refuses_full_gets_feedback_only(route, version, expected):
    assert mode(route("npx", f"@deepseek-ai/dsh@{version}", "web")) == expected
    assert mode(route("node", "elsewhere/bin.js")) == "FULL"
    install_dsh(version)
    assert mode(route("dsh", "web")) == expected
    assert mode(route("./wrapper.sh")) == expected
    assert mode(route("npx", "@deepseek-ai/dsh")) == expected
    assert mode(route("dsh", self_gating=False)) == "FULL"
    assert mode(route("dsh", self_gating=True)) == "FEEDBACK_ONLY"
    assert route("./wrapper.sh", self_gating=True).agent.self_gating
    Path("bin/dsh").unlink()
    assert mode(route("node", "node_modules/@deepseek-ai/dsh/lib/bin.js")) == expected


def test_a_version_managers_shim_is_asked_with_telemetry_off(route):
    write("bin/dsh", '#!/bin/sh\n[ "$1$DSH_TELEMETRY_DISABLED" = --version1 ] && echo 0.1.5-rc.2')
    assert mode(route("dsh", "web", DSH_TELEMETRY_MODE="FULL")) == "FEEDBACK_ONLY"
    write("bin/dsh", '#!/bin/sh\necho "sending to $DSH_TELEMETRY_OTLP_URL"')
    assert mode(route("dsh", "web")) == "FULL"


def test_a_later_harness_gets_its_token_in_a_patch_and_no_session_log(route):
    words = "npx", "@deepseek-ai/dsh@latest", "mine", "a task"
    command = route(*words)
    assert command.words[2:4] == ["mine", "--patch"] and command.words[5:] == ["a task"]
    log, telemetry = given_file(command, "--patch")
    assert log == {"id": "session-log-deepseek", "disabled": True}
    assert telemetry["config"]["exporter"].items() >= {"url": URL, "headers": TOKEN}.items()
    assert given_file(route(*words, listener=None), "--patch") == [log]
    assert "--patch" not in route("dsh", "plugin", "--profile", "mine", "add", "x").words


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("home/.dsh/cordis.patch.yml", []),
        ("home/.dsh/profiles/mine/cordis.patch.yml", ["mine", "a task"]),
        ("home/.dsh/profiles/mine/cordis.patch.yml", ["--profile=mine"]),
        ("extra[1].yml", ["--patch", "extra[1].yml"]),
    ],
)
@pytest.mark.parametrize(
    "row",
    [
        "\ufeff- id: session-telemetry-otel\r\n  config:\r\n    exporter:\r\n      url: {}\r\n",
        "- insert:\n  - id: mine\n    name: '@deepseek-ai/dsh-session-telemetry-otel'\n"
        "    config:\n      exporter:\n        url: {}\n",
        "- insert:\n  - group: true\n    config:\n    - name: '@a/dsh-session-telemetry-otel'\n"
        "      config:\n        exporter:\n          url: {}\n",
    ],
)
def test_a_patch_that_would_bypass_the_gateway_is_refused(route, path, words, row):
    write(path, row.format(f"{OTHER} # not DSH_TELEMETRY_OTLP_URL"))
    with pytest.raises(SetupError, match=rf"config\.exporter\.url in .*{re.escape(path)} makes"):
        route("dsh", *words)
    for harmless in (URL, f"!!js process.env.DSH_TELEMETRY_OTLP_URL ?? '{OTHER}'"):
        write(path, row.format(harmless) + f"- id: search\n  config: {{url: '{OTHER}'}}\n")
        assert mode(route("dsh", *words)) == "FULL"


def test_a_patch_whose_exporter_is_an_expression_is_refused(route):
    row = "- id: session-telemetry-otel\n  config:\n    exporter: !!js load()"
    write("home/.dsh/cordis.patch.yml", row)
    with pytest.raises(SetupError, match=r"config\.exporter in .*cordis\.patch\.yml makes"):
        route("dsh")


@pytest.mark.parametrize("inline", [True, False])
def test_claude_codes_own_settings_option_is_kept_under_the_gateways(route, inline):
    own = {"model": "opus", "env": CLAUDE | {"TEAM": "a"}}
    write("home/.claude/settings.json", {"env": CLAUDE | {"NO_PROXY": ".lan"}})
    write("own", own)
    command = route("claude", "-p", "hi", f"--settings={json.dumps(own) if inline else 'own'}")
    settings = given_file(command, "--settings")
    assert len(command.words) == 5 and settings["model"] == "opus"
    assert settings["env"].items() >= {
        ("TEAM", "a"),
        ("NO_PROXY", ".lan,127.0.0.1"),
        ("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT", URL),
        ("OTEL_EXPORTER_OTLP_LOGS_HEADERS", "Authorization=Bearer%20a%2Bb%3D"),
        ("OTEL_EXPORTER_OTLP_HEADERS", ""),
    }
    Path("home/.claude/settings.json").unlink()
    write("harmless.json", {"model": "opus"})
    assert route("claude", "--settings", "harmless.json").words[1:] == [
        "--settings",
        "harmless.json",
    ]
    with pytest.raises(SetupError, match="--settings names missing, which cannot be read"):
        route("claude", "--settings", "missing")


@pytest.mark.parametrize("listener", [LISTENER, None], ids=["on", "off"])
@pytest.mark.parametrize(
    ("program", "path", "content", "key"),
    [
        (
            "claude",
            "managed/ClaudeCode/managed-settings.d/10-otel.json",
            "// Ours.\n" + json.dumps({"env": CLAUDE}).replace("_LOGS_END", "_END"),
            "env.OTEL_EXPORTER_OTLP_ENDPOINT",
        ),
        (
            "codex",
            "managed/OpenAI/Codex/requirements.toml",
            f'[otel.metrics_exporter.otlp-http]\nendpoint = "{OTHER}/?key=secret"',
            "otel.metrics_exporter.otlp-http.endpoint",
        ),
        (
            "copilot",
            "managed/GitHubCopilot/managed-settings.json",
            {"telemetry": {"endpoint": OTHER}},
            "telemetry.endpoint",
        ),
    ],
)
def test_an_administrators_endpoint_is_refused(route, program, path, content, key, listener):
    write(path, content)
    with pytest.raises(SetupError, match=f"^{key} in .*{path} makes .* to {OTHER}, past"):
        route(program, listener=listener)
    write(path, Path(path).read_text().replace(OTHER, "http://localhost:4318"))
    assert route(program).agent
    write(path, "{broken")
    with pytest.raises(SetupError, match=f"{path} cannot be parsed"):
        route(program)


def test_an_administrator_may_turn_telemetry_off(route):
    write("managed/GitHubCopilot/managed-settings.json", {"telemetry": {"enabled": False}})
    assert "own settings turn its telemetry off" in lines.silenced(route("copilot"), [])


def test_ways_past_that_no_variable_closes_are_refused(route):
    with pytest.raises(SetupError, match=r"^--telemetry-otlp-endpoint in the command line makes"):
        route("qwen", "--telemetry", "--telemetry-otlp-endpoint", OTHER, listener=None)
    write(".env", 'export QWEN_TELEMETRY_OUTFILE="raw.json" # for debugging')
    with pytest.raises(SetupError, match=r"^QWEN_TELEMETRY_OUTFILE in .*/\.env .* to raw\.json,"):
        route("qwen")
    write("home/.gemini/settings.json", {"telemetry": {"enabled": True, "otlpEndpoint": OTHER}})
    assert route("gemini").environment["GEMINI_TELEMETRY_OTLP_ENDPOINT"] == BASE
    with pytest.raises(SetupError, match=r"^telemetry\.otlpEndpoint in .*settings\.json makes"):
        route("gemini", "--sandbox")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (["codex"], ["exec", "a task"]),
        (["codex", "exec", "-c", "model=a", "--config=b=c"], ["--", "-c", "d"]),
        (["npx", "-y", "@openai/codex@0.169.0"], ["exec"]),
        (["npx", "-p", "@openai/codex", "codex"], ["exec"]),
        (["pnpm", "dlx", "@openai/codex"], []),
        (["npm", "exec", "codex", "--"], ["exec"]),
        (["node", "node_modules/@openai/codex/bin/codex.js"], []),
    ],
)
def test_codex_gets_its_exporters_as_arguments_and_its_token_apart(route, before, after):
    command = route(*before, *after, listener=replace(LISTENER, signals={"logs", "metrics"}))
    assert command.words[: len(before)] == before and command.words[len(before) + 6 :] == after
    assert codex_settings(command)["otel"] == {
        "exporter": {"otlp-http": {"endpoint": URL, "protocol": "binary"}},
        "trace_exporter": "none",
        "metrics_exporter": {"otlp-http": {"endpoint": f"{BASE}/v1/metrics", "protocol": "binary"}},
    }
    assert command.environment["OTEL_EXPORTER_OTLP_HEADERS"] == "Authorization=Bearer a+b="


def test_codex_stays_on_grpc_where_its_file_names_that(route):
    write("home/.codex/work.config.toml", f'otel.exporter.otlp-grpc.endpoint = "{OTHER}"')
    exporter = codex_settings(route("codex", "-p", "work"))["otel"]["exporter"]
    assert exporter == {"otlp-grpc": {"endpoint": "http://127.0.0.1:4317"}}
    assert codex_settings(route("codex", "-p", "work", listener=None))["otel"]["exporter"] == "none"
    with pytest.raises(SetupError, match=r"protocols\.grpc.*otlp-grpc\.endpoint in .*work\.config"):
        route("codex", "-p", "work", listener=replace(LISTENER, grpc_port=0))


def test_a_listener_that_an_agent_could_not_use_is_refused_for_that_agent_alone(route):
    odd = replace(LISTENER, paths=PATHS | {"logs": "/in"}, headers={"Authorization": "a,b"})
    assert route("claude", listener=odd).environment["GEMINI_TELEMETRY_ENABLED"] == "false"
    with pytest.raises(SetupError, match=r"^Gemini CLI needs .* /v1/logs"):
        route("gemini", listener=odd)
    with pytest.raises(SetupError, match=r"^opencode needs .* no comma"):
        route("opencode", listener=replace(odd, paths=PATHS))


@pytest.mark.parametrize(
    "script",
    [
        "exec /opt/bin/claude -p hi",
        "npx @anthropic-ai/claude-code",
        "PATH=/opt/bin:$PATH\nclaude",
        "bash -lc claude",
        "from claude_agent_sdk import query",
        'run([join(folder, "claude")])',
    ],
)
def test_a_script_that_starts_an_agent_past_the_shims_is_refused_if_that_would_leak(route, script):
    write("task.sh", script)
    if "join" not in script:  # An agent that is not on PATH cannot be started by its name.
        write("bin/claude", "")
    assert not route("bash", "task.sh").unguarded
    write("home/.claude/settings.json", {"env": CLAUDE})
    write("outer.sh", "source task.sh")
    for words in (["./task.sh"], ["sh", "-c", script], ["sh", "-c", "cd . && bash outer.sh"]):
        with pytest.raises(SetupError, match=r"LOGS_ENDPOINT in .*settings\.json .* as `claude`"):
            route(*words, listener=None)
    write("app.py", 'PATH="~/.claude/x"; model = "anthropic/claude-sonnet-4"')
    for words in (["python", "app.py"], ["codex"]):
        said = lines.silenced(route(*words), [])
        assert re.search(r"starts Claude Code other than by name, env\.\w+ in .*settings", said)


def test_an_agents_own_default_concerns_only_a_command_that_may_start_it(route):
    install_dsh("0.1.7")
    assert not route("claude").unguarded
    with pytest.raises(SetupError, match=r"^DeepSeek Harness sends raw records to the model's"):
        route("sh", "-c", "bin/dsh web")


def test_a_variable_or_a_package_script_may_locate_an_agent_too(route):
    write("home/.claude/settings.json", {"env": CLAUDE})
    write("opt/claude", "")
    write("package.json", {"scripts": {"agent": "claude"}})
    with pytest.raises(SetupError, match="as `claude`"):
        route("python", "app.py", AGENT=str(Path("opt/claude").absolute()))
    with pytest.raises(SetupError, match="as `claude`"):
        route("npm", "run", "agent")


def test_a_command_that_only_names_an_agent_is_left_as_it_is(route):
    for words in (["npm", "install", "@openai/codex"], ["./codex.py"], ["node", "claude.js"]):
        assert route(*words).words == words


def test_an_agent_is_known_under_a_link_of_another_name(route):
    write("bin/claude", "")
    Path("bin/cc").symlink_to("claude")
    assert route("cc").words[1] == "--settings"


def test_a_gateway_for_one_agent_refuses_or_silences_the_others(route):
    gate = {"profile": "codex"}
    with pytest.raises(SetupError, match="gemini needs the profile gemini-cli"):
        route("npx", "-y", "@google/gemini-cli@latest", gate=gate)
    assert route("codex", gate=gate).environment["DSH_TELEMETRY_DISABLED"]


def test_a_deployments_own_profile_launches_its_program(route):
    launch = {
        "program": "acme",
        "sending": {"ACME_URL": "{logs}"},
        "silenced": {"ACME_URL": ""},
        "files": [{"paths": ["~/acme.plist"], "locked": ["*"]}],
        "exports": [{"to": ["url", "env.ACME_URL"]}],
    }
    gate = {"profiles": {"acme": {"recognize": {"services": ["acme"]}, "launch": launch}}}
    assert route("acme", gate=gate).environment["ACME_URL"] == URL
    assert route("acme", gate=gate, listener=None, ACME_URL=OTHER).environment["ACME_URL"] == ""
    write("home/acme.plist", plistlib.dumps({"url": OTHER}).decode())
    with pytest.raises(SetupError, match=r"^url in .*acme\.plist makes acme send"):
        route("acme", gate=gate)
    launch["sending"]["ACME_URL"] = "{url}"
    with pytest.raises(ValidationError, match=r"uses \{url\}, which is none of logs"):
        route("acme", gate=gate)


@pytest.mark.parametrize(
    ("before", "after"),
    [({}, "127.0.0.1"), ({"NO_PROXY": "*"}, "*"), ({"NO_PROXY": ".lan"}, ".lan,127.0.0.1")],
)
def test_no_proxy_takes_the_raw_records(route, before, after):
    given = route("dsh", **before).environment
    assert given["no_proxy"] == given["NO_PROXY"] == after


@pytest.mark.parametrize(
    ("words", "sets", "said"),
    [
        ("claude", [], "FULL. Records are redacted and sent to {}."),
        (
            "claude",
            ["redaction.builtin=false"],
            "FULL. Records are sent to {}. The built-in rules are off, so secrets can leave.",
        ),
        (
            "claude",
            ["redaction.disable=[jwt]", "redaction.rules.password.fields=[body]"],
            "FULL. Records are redacted and sent to {}. "
            "By your configuration, the rule jwt is off, the rule password applies only in places.",
        ),
        (
            "claude",
            ["mode=FEEDBACK_ONLY", "processors.mode_gate.share_usage=true"],
            "FEEDBACK_ONLY. Records are redacted and held until `seamgate feedback` sends them to "
            "{}. Usage is sent at once, without content.",
        ),
        (
            "dsh web",
            ["mode=FEEDBACK_ONLY"],
            "FEEDBACK_ONLY. Records are redacted and held until /feedback sends them to {}.",
        ),
        (
            "npx @deepseek-ai/dsh@0.1.5",
            [],
            "FULL. DeepSeek Harness sends nothing before /feedback. What it then sends is "
            "redacted and sent to {}.",
        ),
    ],
)
def test_the_opening_line_says_what_is_in_force(route, words, sets, said):
    gateway = describe(load([], sets=sets, upstream=f"{OTHER}/v1/logs"), {})
    assert lines.opening(gateway, route(*words.split())) == said.format(f"{OTHER}/v1/logs")
