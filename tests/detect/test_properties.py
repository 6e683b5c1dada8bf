"""What holds for any text, tried on corpus cases that are cut up and spliced together."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.corpus import hostile
from bench.corpus.cases import MARGINS, cases
from bench.corpus.score import redacted, unfiltered
from seamgate.detect.detector import Detector
from seamgate.processors.spans import merge

CASES = [
    case.text
    for name in ("secrets", "lookalikes")
    for case in cases(name, seed=1, wrappings=("plain", "JSON", "colour", "percent", "base64"))
    if len(case.text) < 400
]
whole = st.sampled_from(CASES)
cut = st.builds(
    lambda text, start, size: text[start : start + size], whole, *[st.integers(0, 60)] * 2
)
texts = st.lists(whole | cut | st.binary(max_size=4), max_size=4).map(b"".join)


@pytest.fixture(scope="module")
def everything():
    return Detector(
        enabled=frozenset({"phone", "ip-address", "national-id"}),
        patterns={"host": r"acme\.\w+", "start": r"^\d+"},
        known=["localhost"],
    )


@settings(max_examples=100)
@given(st.lists(texts, max_size=3))
def test_the_prefilter_misses_nothing_that_reading_every_line_finds(everything, batch):
    assert everything.scan(batch) == unfiltered(everything).scan(batch)


@settings(max_examples=40)
@given(st.lists(st.tuples(whole, st.integers(0, 300)), max_size=4))
def test_nor_does_it_on_a_long_line(detector, parts):
    line = b"".join(text.replace(b"\n", b" ") + b" etc." * gap for text, gap in parts)
    assert detector.scan([line]) == unfiltered(detector).scan([line])


@pytest.mark.parametrize(
    ("form", "count"),
    [(b"token=%b ", 1), (b"token:\n- %b\n- %b\n", 2), (b"\n- --token\n- %b\n", 1)],
)
def test_a_labelled_value_is_found_whole_however_long(detector, form, count):
    prose, values = b"and so on " * 200, (b"aB3dE6fGh8" * 500,) * count
    line = b"%b %b%b" % (prose, form % values, prose)
    assert tuple(line[start:end] for start, end, _ in detector.scan([line])[0]) == values


@settings(max_examples=400)
@given(st.lists(whole, max_size=4), st.sampled_from([b" ", b"\n", b", ", b"\\n", "，".encode()]))
def test_spans_fall_on_characters_and_a_second_pass_finds_nothing(detector, parts, separator):
    text = separator.join(parts)
    found = detector.scan([text]).get(0, [])
    assert all(text[start:end].decode() for start, end, _ in found)
    assert detector.scan([redacted(text, found)]) == {}


def masked_lines(detector, texts):
    found = detector.scan(texts)
    spans = (merge(found.get(index, [])) for index in range(len(texts)))
    return [
        [line.strip() for start, end, _ in each for line in text[start:end].splitlines()]
        for text, each in zip(texts, spans, strict=True)
    ]


@pytest.fixture(scope="module")
def unframed(detector):
    texts = [case.text for name in ("secrets", "lookalikes") for case in cases(name, 2, ["plain"])]
    return list(zip(texts, masked_lines(detector, texts), strict=True))


MARKS = ["!", "|", "'", ">", ">>", "#", "//", ";"]
OTHER_MARGINS = [
    "[worker {}] stdout F ",
    "remote: ",
    *MARKS,
    *(f"{m} " for m in [*MARKS, "--", "%"]),
]


@pytest.mark.parametrize("margin", [*MARGINS.values(), *OTHER_MARGINS])
def test_a_margin_changes_no_finding(detector, unframed, margin):
    framed = [
        b"\n".join(margin.format(n).encode() + line for n, line in enumerate(text.split(b"\n"), 98))
        for text, _ in unframed
    ]
    results = zip(framed, masked_lines(detector, framed), unframed, strict=True)
    assert [text for text, masked, (_, expected) in results if masked != expected] == []


@pytest.mark.parametrize("mark", ["--", "%"])
@pytest.mark.parametrize("text", ["- name: DB_PASSWORD\n  value: §", "db:5432:app:app:§"])
def test_nor_does_a_mark_that_could_also_start_a_flag_or_an_escape(redact, mark, text):
    framed = mark + text.replace("\n", f"\n{mark}")
    assert redact(framed.replace("§", "swordfish")) == framed.replace("§", "[REDACTED:password]")


@pytest.mark.parametrize("name", hostile.UNITS)
def test_a_secret_after_hostile_text_is_still_found(detector, name):
    text = hostile.text(hostile.UNITS[name], 10_000) + b" /home/alice"
    assert any(end == len(text) for _, end, _ in detector.scan([text])[0])
