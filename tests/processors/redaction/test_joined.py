"""Secrets that no single string holds."""

import json
from random import Random

import pytest

from bench.corpus.fills import fill
from seamgate.detect.finding import Finding
from seamgate.otlp.batch import Batch, Signal
from tests.processors.plain import chain, log, log_in_json, read, redact, run, run_span, span
from tests.support import secrets

TOKEN = secrets.github_token()


def pieces(text, size=3):
    return [text[at : at + size] for at in range(0, len(text), size)]


def test_a_token_is_found_across_the_fragments_of_a_stream(default, event):
    texts = pieces(f"The key is {TOKEN}, see?")
    body = {"stream": [{"type": "text-chunks", "index": 0, "texts": texts}]}
    result = redact(default, event(body))
    after = result.body["stream"][0]["texts"]
    assert "".join(after) == "The key is [REDACTED:github-token], see?"
    assert len(after) == len(texts)
    assert result.findings == {"github-token": 1}


def test_runs_and_single_deltas_of_interleaved_blocks_are_read_block_by_block(default, event):
    call = pieces('{"password":"correct horse"}', 5)
    stream = [
        {"type": "reasoning-chunks", "index": 0, "texts": pieces(TOKEN[:12])},
        {"type": "tool-call-chunks", "index": 1, "args": call[:3]},
        {"type": "chunk", "chunk": {"type": "reasoning-delta", "index": 0, "text": TOKEN[12:]}},
        {
            "type": "chunk",
            "chunk": {"type": "tool-call-delta", "index": 1, "argumentsDelta": call[3]},
        },
        {"type": "tool-call-chunks", "index": 1, "args": call[4:]},
    ]
    a, b, c, d, e = redact(default, event({"stream": stream})).body["stream"]
    assert "".join([*a["texts"], c["chunk"]["text"]]) == "[REDACTED:github-token]"
    arguments = "".join([*b["args"], d["chunk"]["argumentsDelta"], *e["args"]])
    assert arguments == '{"password":"[REDACTED:password]"}'


def test_a_secret_known_from_another_field_is_masked_across_fragments(default, event):
    body = {"text": "DB_PASSWORD=tr0ub4dor", "stream": [{"texts": pieces("so tr0ub4dor it is")}]}
    texts = redact(default, event(body)).body["stream"][0]["texts"]
    assert "".join(texts) == "so [REDACTED:password] it is"


def test_a_fragment_that_ends_inside_an_emoji_hides_nothing(default):
    body = {"stream": [{"texts": ["\ud83d", "\ude00 ", *pieces(TOKEN)]}]}
    texts = redact(default, log_in_json(body)).body["stream"][0]["texts"]
    assert "".join(texts) == "\ufffd\ufffd [REDACTED:github-token]"


@pytest.mark.parametrize("kept", [slice(None), slice(None, -1), slice(1, None), slice(1, -1)])
@pytest.mark.parametrize("row", [lambda n, text: text, lambda n, text: {"number": n, "text": text}])
def test_a_private_key_with_one_string_for_each_line(default, event, kept, row):
    key = secrets.private_key().splitlines()
    lines = ["# deploy key", *key[kept], "", "port: 22"]
    result = redact(default, event({"lines": [row(n, text) for n, text in enumerate(lines)]}))
    after = result.body["lines"]
    assert not any(line[:8] in str(after) or line[-8:] in str(after) for line in key[1:-1])
    assert (after[0], after[-1]) == (row(0, "# deploy key"), row(len(lines) - 1, "port: 22"))
    assert len(after) == len(lines)
    assert result.findings == {"private-key": str(after).count("[REDACTED:")}


@pytest.mark.parametrize("row", [lambda n, text: text, lambda n, text: {"number": n, "text": text}])
@pytest.mark.parametrize(
    "text",
    [
        "env:\n- name: DB_PASSWORD\n  value: {}\n- name: PORT",
        "<key>Password</key>\n<string>{}</string>",
        "password: |\n  {}",
        "args:\n  - --password\n  - {}",
        "kind: Secret\nstringData:\n  dsn: {}\ntype: Opaque",
        "user,password\nada,{}",
        "mysql \\\n  -u app \\\n  -p{} \\\n  shop",
        "passwords:\n  - {}",
    ],
)
def test_a_label_reaches_a_value_on_the_next_line_of_a_list(default, event, row, text):
    def body(value):
        return {"lines": [row(n, line) for n, line in enumerate(text.format(value).split("\n"))]}

    result = redact(default, event(body("Maple2031x")))
    [rule] = result.findings
    assert result.body == body(f"[REDACTED:{rule}]")


def test_a_certificate_stays_though_a_key_follows_it_in_a_list_of_lines(default, event):
    [(certificate, _)], key = fill("certificate", Random(1)), secrets.private_key().splitlines()
    public = certificate.splitlines()
    after = redact(default, event({"lines": [*public, *key]})).body["lines"]
    assert after == [*public, *["[REDACTED:private-key]"] * len(key)]


def test_a_keys_line_goes_wherever_else_the_batch_holds_it(default):
    key = secrets.private_key().splitlines()
    listed, alone, nested = run(
        default, log(key), log(key[3], {"line": key[4]}), log([{"deeper": {"text": key[5]}}])
    )
    mask = "[REDACTED:private-key]"
    assert listed.body == [mask] * len(key)
    assert (alone.body, alone.attributes) == (mask, {"line": mask})
    assert nested.body == [{"deeper": {"text": mask}}]


def test_a_keys_line_goes_from_the_prose_of_the_record_that_lists_it(default, event):
    key = secrets.private_key().splitlines()
    after = redact(default, event({"lines": key, "note": f"I read {key[3]} there"})).body
    mask = "[REDACTED:private-key]"
    assert after == {"lines": [mask] * len(key), "note": f"I read {mask} there"}


def test_a_mention_of_a_certificate_hides_no_key(default, event):
    key = secrets.private_key().splitlines()[2:6]
    lines = ["$ grep -c -- '-----BEGIN CERTIFICATE-----' a.pem", "0", "$ sed -n 3,6p id", *key]
    after = redact(default, event({"lines": lines})).body["lines"]
    assert after == [*lines[:3], *["[REDACTED:private-key]"] * 4]


def test_a_plain_word_is_a_password_below_a_login_in_a_list_of_lines(default, event):
    lines = ["machine api.acme.test", "  login bob", "  password coffeetiger"]
    after = redact(default, event({"lines": lines})).body["lines"]
    assert after == [*lines[:2], "  password [REDACTED:password]"]


def test_a_passphrase_in_a_list_of_arguments_goes_whole(default):
    body = {"argv": ["tool", "--password", "pumpkin shadow winter", "run it"]}
    after = redact(default, log(body)).body["argv"]
    assert after == ["tool", "--password", "[REDACTED:password]", "run it"]


def test_headers_as_pairs_are_read_as_headers(default, event):
    headers = [["Cookie", "sid=cOHAjwla7GOmrw"], ["X-Api-Key", "N2mTBhbcMAzf"], ["Accept", "a/b"]]
    body = {"headers": headers, "required": ["password", "confirm"]}
    assert redact(default, event(body)).body == body | {
        "headers": [
            ["Cookie", "sid=[REDACTED:cookie]"],
            ["X-Api-Key", "[REDACTED:secret]"],
            ["Accept", "a/b"],
        ]
    }


@pytest.mark.parametrize("description", ["Runs a command.", f"Log in with {TOKEN}"])
def test_repeated_tool_schemas_hide_nothing_in_or_around_them(default, event, description):
    tools = [{"name": f"tool{n}", "description": description} for n in range(80)]
    for user in ("alice", "bob"):
        header = {"system": f"in /home/{user}/ws", "tools": tools, "cwd": f"/home/{user}/ws"}
        after = redact(default, event({"header": header})).body["header"]
        home = "/home/[REDACTED:home-path]/ws"
        assert (after["system"], after["cwd"]) == (f"in {home}", home)
        expected = description.replace(TOKEN, "[REDACTED:github-token]")
        assert [tool["description"] for tool in after["tools"]] == [expected] * 80


def test_fragments_that_look_like_flags_are_not_read_as_a_command(default):
    body = {"stream": [{"type": "tool-call-chunks", "args": ["run ", "--pass", "through", " now"]}]}
    assert redact(default, log(body)).body == body


def in_chunks(text):
    chunks = [
        {"candidates": [{"content": {"parts": [{"text": it}]}, "index": 0}]}
        for it in pieces(text, 7)
    ]
    return {"response_text": json.dumps(chunks)}


def in_messages(text):
    parts = [{"type": "text", "content": it} for it in pieces(text, 7)]
    return {"gen_ai.output.messages": [{"role": "assistant", "parts": [it]} for it in parts]}


def in_json_messages(text):
    return {key: json.dumps(value) for key, value in in_messages(text).items()}


@pytest.mark.parametrize("streamed", [in_chunks, in_messages, in_json_messages])
def test_a_reply_in_chunks_is_read_whole_in_any_agents_attribute(default, streamed):
    def rest(value):
        value = json.loads(value) if isinstance(value, str) and value[:2] == "[{" else value
        if isinstance(value, dict):
            return value.get("text") or "".join(
                rest(value.get(it, "")) for it in ("candidates", "content", "parts")
            )
        return value if isinstance(value, str) else "".join(map(rest, value))

    def result(text, **more):
        record = log(None, streamed(text) | more, profile="gemini-cli")
        return rest(next(iter(redact(default, record).attributes.values())))

    assert result(f"The key {TOKEN} expired.") == "The key [REDACTED:github-token] expired."
    assert (
        result("So tr0ub4dor it is", env="DB_PASSWORD=tr0ub4dor") == "So [REDACTED:password] it is"
    )

    record = log(None, streamed("Ask Ms Okonkwo-Lind"), profile="gemini-cli")
    default.process(Batch(Signal.LOGS, [record]))
    assert record.joined == b"Ask Ms Okonkwo-Lind"

    def search(text):
        return [Finding(at, at + 12, "struck") for at in [text.find(b"Okonkwo-Lind")] if at >= 0]

    chain({}).mask(Batch(Signal.LOGS, [record]), search)
    assert rest(next(iter(read(record).attributes.values()))) == "Ask Ms [REDACTED:struck]"


PASSWORD, PRINTS = "marmot-Quilt-4821", json.dumps({"command": "echo $DB_PASSWORD"})


@pytest.mark.parametrize(
    "attributes",
    [
        {
            "arguments": PRINTS,
            "output": f"Chunk ID: 3f12d1\nWall time: 0.1 s\nOutput:\n{PASSWORD}\n",
        },
        {"call_id": "c1", "arguments": PRINTS, "output": f"{PASSWORD}\n"},
        {"arguments": '{"cmd":["bash","-lc","printenv DB_PASSWORD"]}', "output": PASSWORD},
        {
            "gen_ai.tool.call.arguments": PRINTS,
            "gen_ai.tool.call.result": f'{{"output":"{PASSWORD}"}}',
        },
    ],
)
def test_a_command_speaks_for_its_output_in_another_field(default, attributes):
    result = redact(default, log(None, attributes, profile="codex"))
    assert result.attributes == {
        key: it.replace(PASSWORD, "[REDACTED:password]") for key, it in attributes.items()
    }


def test_a_command_speaks_for_its_output_in_a_spans_event(default):
    call = {"tool_use_id": "c1", "full_command": 'echo "$DB_PASSWORD"'}
    record = span(
        "claude_code.tool",
        call,
        events=[("tool.output", {"output": PASSWORD})],
        profile="claude-code",
    )
    assert (
        run_span(default, record).message.events[0].attributes[0].value.string_value
        == "[REDACTED:password]"
    )


def test_in_a_history_a_command_speaks_only_for_its_own_call(default):
    calls = [
        {"id": "call_1", "arguments": '{"command":"whoami"}'},
        {"id": "call_2", "arguments": PRINTS},
    ]
    results = [
        {"id": "call_1", "response": "build-agent-07"},
        {"id": "call_2", "response": PASSWORD},
    ]
    history = json.dumps(
        [{"parts": calls}, {"parts": results}, {"parts": [{"content": "Done-4-now"}]}]
    )
    result = run_span(default, span("chat", {"gen_ai.input.messages": history}))
    assert json.loads(result.attributes["gen_ai.input.messages"]) == json.loads(
        history.replace(PASSWORD, "[REDACTED:password]")
    )


def test_a_command_is_reported_so_that_its_output_in_another_record_can_be_masked(default, event):
    def output(call):
        return event(
            {"message": {"content": [{"toolCallId": call, "content": [{"text": PASSWORD}]}]}}
        )

    (called,) = run(default, event({"callId": "call_2", "arguments": PRINTS}))
    (command,) = called.secrets
    other, own = output("call_1"), output("call_2")
    default.mask_output(Batch(Signal.LOGS, [other, own]), command)
    assert (PASSWORD in str(read(other).body), PASSWORD in str(read(own).body)) == (True, False)
    assert [(it.value.decode(), it.label) for it in own.secrets] == [(PASSWORD, b"DB_PASSWORD")]
