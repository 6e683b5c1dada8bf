import html
import json
from itertools import product
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord

from seamgate.otlp.batch import Secret, Signal
from seamgate.processors.memory.fingerprints import Fingerprinter
from seamgate.processors.memory.session import Contents, Memory, seal
from tests.support import secrets

KEYED = Fingerprinter(b"an installation's key")
ENCODINGS = [
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1].replace("/", "\\/"),
    lambda text: quote(text, safe=""),
    html.escape,
]
# What reads as an escape is in the test of its own, since it decodes on with its neighbours.
VALUES = st.text("abXY019 \"'<>/+=:@.-_é密😀", min_size=3, max_size=40).map(str.strip)


def covered(memory, before, spelled, after):
    """What is left of the spelling, once the memory's findings are taken out of its text."""
    text, start = f"{before}{spelled}{after}".encode(), len(before.encode())
    masked = {at for found in memory.find(text) for at in range(found.start, found.end)}
    return masked >= set(range(start, start + len(spelled.encode())))


def warm_and_cold(memory):
    seal(KEYED, [memory])
    return memory, Memory(KEYED, memory.entries)


@settings(max_examples=120)
@given(VALUES, st.lists(st.sampled_from(ENCODINGS), max_size=3), st.sampled_from(["", "x", "\\n"]))
def test_a_struck_text_is_found_under_any_layers_of_escapes(value, encodings, beside):
    spelled = value = value.ljust(3, "q")
    for encode in encodings:
        spelled = encode(spelled)
    memory = Memory(KEYED)
    memory.strike(value.encode())
    assert all(covered(it, beside, spelled, beside) for it in warm_and_cold(memory))


def test_a_value_that_reads_as_escapes_is_found_too():
    value = r"pa%40ss\n&amp; w0rd\\"
    for encode in (str, quote_plus, *ENCODINGS):
        memory = Memory(KEYED)
        memory.learn(Secret(value.encode(), "password"))
        assert all(covered(it, "is ", encode(value), " ok") for it in warm_and_cold(memory))


def test_hundreds_of_overlapping_values_are_all_found_in_a_long_text():
    source, memory = secrets.chars(4000), Memory(KEYED)
    for start in range(0, 4000 - 20, 7):
        memory.learn(Secret(source[start : start + 20].encode(), "secret"))
    # The later searches are by automata.
    for each in warm_and_cold(memory) * 3:
        assert len(each.find(("." * 31_000 + source + "." * 40_000).encode())) == 569


@pytest.mark.parametrize(
    ("text", "spellings"),
    [
        ("Müller", ["MÜLLER", "mÜller", "Mu\u0308ller"]),
        ("ÉLODIE Groß", ["élodie groß", "ÉLODIE GROSS"]),
        ("Анна Каренина", ["АННА КАРЕНИНА", "анна каренина", "Анна каренина"]),
    ],
)
def test_a_struck_text_goes_in_any_case_of_any_alphabet(text, spellings):
    memory = Memory(KEYED)
    memory.strike(text.encode())
    for spelled in (encode(it) for it in spellings for encode in (str, *ENCODINGS)):
        assert all(covered(it, "to ", spelled, ".") for it in warm_and_cold(memory))


def test_no_framing_hides_a_short_name_from_the_first_pass():
    memory = Memory(KEYED)
    memory.learn(Secret(b"mdoe", "home-path", kind="name"))

    def may_change(**fields):
        return memory.may_change(
            Contents(Signal.LOGS, [LogRecord(**fields).SerializeToString()], [], [])
        )

    # A field's tag and size can read as letters, and as the start of a colour code.
    for size, text in product(range(6, 140), ("mdoe ", "[mdoe ", r"a\nmdoe ", "a%2fmdoe ")):
        assert may_change(severity_text="INFO", event_name=text.ljust(size))
    assert not may_change(event_name="a customdoe")
