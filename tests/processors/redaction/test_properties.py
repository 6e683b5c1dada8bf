"""The shortcuts change nothing, and neither does a second pass."""

import copy
import re
from functools import cache

from hypothesis import given, settings
from hypothesis import strategies as st

from seamgate.otlp.batch import Signal
from tests.processors.plain import log, log_in_json, redact, run, seam
from tests.support import secrets

TOKEN, KEY = secrets.github_token(), secrets.private_key().splitlines()
PIECES = [
    *(TOKEN, TOKEN[:9], TOKEN[9:], secrets.aws_access_key(), secrets.card_number(), *KEY[:2]),
    *("/home/alice/ws", "/home/bob", "ann@corp.io", "password=", "tr0ub4dor", "E17", "a-known-one"),
    *("[REDACTED:email]", "DB_PASSWORD", "plain", "你好", " ", "\n", "\\n", '"', ",", "x" * 100),
]
KEYS = ["a", "text", "password", "name", "value", "session.id", "sessionId", "ann@corp.io", TOKEN]
KEYS += ["user.email", "gen_ai.output.messages"]
BLOCKS = [
    {},
    {"known_values": ["a-known-one"], "allow": ["bob"], "rules": {"email": {"action": "hash"}}},
    {"rules": {"id": {"pattern": r"E\d+", "fields": ["body.a"]}, "email": {"action": "remove"}}},
    {"rules": {"all": {"whole": True, "fields": ["*.text"], "action": "hash"}}},
    {"identity": "remove"},
    {"identity": "keep"},
    {"preset": "metadata_only"},
]

texts = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
streams = texts.map(lambda text: {"stream": [{"texts": re.findall("(?s).{1,3}", text)}]})
values = st.recursive(
    texts | streams | st.sampled_from([48151623, True, 0.5]),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4)
    ),
    max_leaves=8,
)
attributes = st.dictionaries(st.sampled_from(KEYS), texts, max_size=2)
plain_records = st.builds(log, values, attributes)
blocks = st.integers(0, len(BLOCKS) - 1)


@cache
def built(block):
    return seam(**BLOCKS[block])


def inspected(processors, record):
    """The record inspected as a whole, with nothing remembered or swapped."""
    (redactor,) = processors.redactors
    redactor.learn([])
    result = redactor._of_profile(record.profile, Signal.LOGS).inspect(record)
    return result.datas[0], result.total.effect.counts or None


@settings(max_examples=150)
@given(
    st.integers(0, len(BLOCKS) - 2),
    st.lists(plain_records | st.builds(log_in_json, values, attributes), max_size=6),
)
def test_a_batch_comes_out_as_if_every_field_had_been_opened(block, records):
    processors = built(block)
    records += copy.deepcopy(records)
    expected = [inspected(processors, record) for record in records]
    run(processors, *records)
    assert [(record.data, record.findings) for record in records] == expected


@settings(max_examples=300)
@given(blocks, plain_records | st.builds(log_in_json, values, attributes))
def test_a_second_pass_changes_nothing(block, record):
    assert redact(built(block), record).withheld is None
