import html
import json
from urllib.parse import quote, quote_plus

from hypothesis import given, settings
from hypothesis import strategies as st

from seamgate.otlp.batch import Secret
from seamgate.processors.memory.fingerprints import Fingerprinter
from seamgate.processors.memory.session import Memory, seal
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
    for each in warm_and_cold(memory):
        assert len(each.find(("." * 31_000 + source + "." * 40_000).encode())) == 569
