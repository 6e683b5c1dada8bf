import gzip
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import PurePosixPath

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from seamgate.client import Client, Severity
from tests.support.records import LEDGER, OPS, plain


def mapping(pairs):
    return {pair.key: plain(pair.value) for pair in pairs}


class Upstream:
    def __init__(self, server):
        server.expect_request("/v1/logs").respond_with_data(b"")
        self.server = server
        self.url = f"http://127.0.0.1:{server.port}/v1/logs"

    def resources(self):
        bodies = (gzip.decompress(request.get_data()) for request, _ in self.server.log)
        return [r for b in bodies for r in ExportLogsServiceRequest.FromString(b).resource_logs]

    def records(self, scope=LEDGER):
        scopes = (s for r in self.resources() for s in r.scope_logs if s.scope.name == scope)
        return [record for found in scopes for record in found.log_records]

    def attributes(self, scope=LEDGER):
        return [mapping(record.attributes) for record in self.records(scope)]

    def bodies(self, scope=LEDGER):
        return [plain(record.body) for record in self.records(scope)]


@pytest.fixture
def upstream(httpserver):
    return Upstream(httpserver)


@pytest.fixture
def client(upstream):
    with Client(upstream.url, service_name="mine", service_version="2", user_id="u") as client:
        yield client


def test_an_event_arrives_as_the_harness_would_send_it(client, upstream):
    session = client.session("s", cwd="/srv/app")
    session.append("user/message", {"text": "hi", "n": [1, 2.5, True, None]}, time_ns=7)
    client.shutdown()

    [record] = upstream.records()
    assert (record.time_unix_nano, record.observed_time_unix_nano) == (7, 7)
    assert (record.severity_number, record.severity_text) == (9, "INFO")
    assert plain(record.body) == {"text": "hi", "n": [1, 2.5, True, None]}
    assert mapping(record.attributes) == {
        "session.id": "s",
        "event.type": "user/message",
        "event.seq": 0,
        "session.cwd": "/srv/app",
    }
    assert mapping(upstream.resources()[0].resource.attributes) == {
        "service.name": "mine",
        "service.version": "2",
        "user.id": "u",
    }


def test_failures_are_errors(client, upstream):
    session = client.session("s")
    session.append("tool/result", {"message": {"content": [{"isError": True}]}})
    session.append("tool/result", {"message": "of another shape"})
    session.append("turn/end", {"reason": {"kind": "error"}})
    session.append("turn/end", {"reason": {"kind": "completed"}})
    session.append("hook/result", {}, severity=Severity.WARN)
    client.shutdown()
    assert [record.severity_number for record in upstream.records()] == [17, 9, 17, 9, 13]


def test_only_the_first_chunk_of_each_step_ships(client, upstream):
    session = client.session("s")
    for step in (1, 1, 2, 1, 2):
        session.append("assistant/chunk", {"turn": 1, "step": step})
    assert session.feedback(" good ") == 5
    client.shutdown()
    assert [found["event.seq"] for found in upstream.attributes()] == [0, 2, 5]
    assert upstream.attributes()[-1]["event.type"] == "feedback/record"
    assert upstream.bodies()[-1] == {"text": "good"}


def test_forks_and_resumed_sessions_mark_where_their_run_begins(client, upstream):
    client.session("fork", parent_id="s", seed_length=4).append("turn/start", {})
    client.session("s", resume_at=9)
    client.shutdown()
    fork = {"session.id": "fork", "session.parent_id": "s", "session.seed_length": 4}
    assert upstream.attributes() == [
        {**fork, "event.type": "session/end-seed", "event.seq": 4},
        {**fork, "event.type": "turn/start", "event.seq": 5},
        {"session.id": "s", "event.type": "session/end-seed", "event.seq": 9},
    ]


def test_errors_and_one_shutdown_marker_a_session_go_on_the_ops_scope(client, upstream):
    with client.session("closed") as session:
        session.agent_error(OSError("no route"), turn=2, step=3)
    client.session("left open")
    client.shutdown()
    assert upstream.attributes(OPS) == [
        {"session.id": "closed", "telemetry.op": "agent-error", "agent.id": "closed"}
        | {"error.name": "OSError", "turn": 2, "step": 3},
        {"session.id": "closed", "telemetry.op": "shutdown"},
        {"session.id": "left open", "telemetry.op": "shutdown"},
    ]
    assert upstream.bodies(OPS)[0] == {"name": "OSError", "message": "no route"}


def test_a_body_is_sent_as_it_was_when_appended(client, upstream):
    todo = {"items": ["first"]}
    client.session("s").append("todo/write", todo)
    todo["items"].append("later")
    client.shutdown()
    assert upstream.bodies() == [{"items": ["first"]}]


@dataclass
class Edit:
    path: PurePosixPath


class Unprintable:
    def __str__(self):
        raise RuntimeError


def test_odd_values_cost_no_record(client, upstream):
    loop = []
    loop += [loop, loop]
    sent_as = [
        (10**21, 1e21),
        (-(10**400), -sys.float_info.max),
        ({"\ud800": "a\udc00😀"}, {"\ufffd": "a\ufffd😀"}),
        ({1: {b"\xff"}}, {"1": [b"\xff"]}),
        (Edit(PurePosixPath("/a")), {"path": "/a"}),
        (loop, ["[circular]", "[circular]"]),
        (Unprintable(), None),
    ]
    session = client.session("s\ud800")
    for value, _ in sent_as:
        session.append("odd", value)
    client.shutdown()
    assert upstream.bodies() == [expected for _, expected in sent_as]
    assert upstream.attributes()[0]["session.id"] == "s\ufffd"


def nested(depth):
    value = "core"
    for _ in range(depth):
        value = {"k": value}
    return value


def test_what_is_too_deep_for_protobuf_becomes_json(client, upstream):
    session = client.session("s")
    session.append("deep", nested(200))
    session.append("deep", nested(5000))
    client.shutdown()
    rests = upstream.bodies()
    for _ in range(30):
        rests = [rest["k"] for rest in rests]
    assert json.loads(rests[0]) == nested(170)
    assert rests[1] == "[too deep]"


def test_a_burst_past_the_sdks_default_queue_arrives_in_order(client, upstream):
    session = client.session("s")
    for _ in range(6000):
        session.append("step/start", None)
    client.shutdown()
    assert [found["event.seq"] for found in upstream.attributes()] == list(range(6000))


def test_large_records_are_spread_over_requests(client, upstream):
    session = client.session("s")
    for _ in range(3):
        session.append("tool/result", "x" * 3_000_000)
    client.shutdown()
    assert len(upstream.records()) == len(upstream.server.log) == 3


def test_the_environment_neither_diverts_records_nor_cuts_their_ids(upstream, monkeypatch):
    monkeypatch.setenv("http_proxy", upstream.url.removesuffix("/v1/logs"))
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "2")
    with Client(upstream.url, service_name="mine") as client:
        client.session("long-id").append("turn/start", {})
    assert upstream.attributes()[0]["session.id"] == "long-id"
    # A request through a proxy names the whole URL.
    assert {request.environ["RAW_URI"] for request, _ in upstream.server.log} == {"/v1/logs"}


def test_a_harness_that_just_exits_drains_and_has_loaded_nothing_of_the_gateway(upstream):
    script = f"""
import sys
from seamgate.client import Client
Client({upstream.url!r}, service_name="mine").session("s").feedback("bye")
print(*{{name.split(".")[1] for name in sys.modules if name.startswith("seamgate.")}})
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert loaded.split() == ["client"]
    assert upstream.bodies() == [{"text": "bye"}]
    assert upstream.bodies(OPS) == [{"op": "shutdown"}]


@pytest.mark.parametrize("url", ["", "127.0.0.1:4318", "ftp://127.0.0.1/v1/logs", "http://"])
def test_there_is_no_default_url(url):
    with pytest.raises(ValueError, match="full http"):
        Client(url, service_name="mine")


def test_empty_feedback_is_no_consent(client):
    with pytest.raises(ValueError, match="must not be empty"):
        client.session("s").feedback(" \n")
