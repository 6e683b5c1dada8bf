import random
from itertools import repeat

from hypothesis import given, settings
from hypothesis import strategies as st

from seamgate.processors.memory.fingerprints import Fingerprinter, FingerprintSearch

KEYED = Fingerprinter(b"an installation's key")


@settings(max_examples=150)
@given(st.lists(st.binary(min_size=3, max_size=140), max_size=8), st.data())
def test_it_finds_exactly_what_a_search_for_the_values_would(values, data):
    parts = data.draw(st.lists(st.binary(max_size=9) | st.sampled_from([b"", *values])))
    text = b"".join(parts)
    search = FingerprintSearch(KEYED, KEYED.of(list(values), repeat(False)))
    assert set(search.find(text).values()) == {value for value in values if value in text}


def test_a_long_text_has_no_place_where_a_value_is_missed():
    text = random.Random(0).randbytes(600_000)
    ends = [end + shift for end in (1 << 18, 1 << 19) for shift in range(-3, 70)] + [len(text)]
    values = {text[end - size : end] for end in ends for size in (9, 33, 64, 3000)}
    search = FingerprintSearch(KEYED, KEYED.of(list(values), repeat(False)))
    assert set(search.find(text).values()) == values


def test_letter_case_counts_only_where_it_should():
    [name] = KEYED.of([b"kimlarsen"], [True])
    [secret] = KEYED.of([b"Quilt-4821"], repeat(False))
    assert FingerprintSearch(KEYED, [name, secret]).find(b"KIMLARSEN QUILT-4821") == {
        name: b"kimlarsen"
    }


def test_a_fingerprint_says_nothing_under_another_key_or_of_a_short_piece():
    value = b"marmot-Quilt-4821"
    [stored] = KEYED.of([value], repeat(False))
    assert FingerprintSearch(Fingerprinter(b"another key"), [stored]).find(value) == {}
    # A right guess at half of the value, at either end, is not confirmed by the hint.
    others = [random.Random(seed).randbytes(8) for seed in range(100)]
    guesses = [*(value[:9] + it for it in others), *(it + value[8:] for it in others)]
    assert stored.hint not in {it.hint for it in KEYED.of(guesses, repeat(False))}
