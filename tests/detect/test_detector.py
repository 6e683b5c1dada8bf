"""Choosing rules, users' patterns, known values and structured keys."""

import base64
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from seamgate.detect.detector import Detector
from seamgate.detect.names import built_in
from seamgate.detect.prefilter import cached
from tests.support import secrets

PULUMI = "pu" + "l-" + secrets.chars(40, secrets.HEX)


def test_a_disabled_rule_finds_nothing_and_the_others_go_on(redact):
    detector = Detector(disabled=frozenset({"email", "password"}))
    text = "al@example.com password=hunter22 /home/"
    assert redact(f"{text}al", detector) == f"{text}[REDACTED:home-path]"
    assert detector.key_rule(b"password") is None


def test_a_label_reports_a_token_again_only_if_a_rule_may_be_set_apart(detector):
    text = f"API_TOKEN={secrets.github_token()}".encode()
    tuned = Detector(enabled=frozenset({"github-token"}))
    assert [found.rule for found in detector.scan([text])[0]] == ["github-token"]
    assert [found.rule for found in tuned.scan([text])[0]] == ["github-token", "secret"]


def test_one_catalogue_rule_can_be_on_alone(redact):
    nothing = frozenset(built_in())
    text = f"{PULUMI} {secrets.github_token()}"
    assert redact(text, Detector(disabled=nothing)) == text
    one = Detector(disabled=nothing, enabled=frozenset({"pulumi-api-token"}))
    assert redact(text, one) == f"[REDACTED:pulumi-api-token] {secrets.github_token()}"


def test_an_unknown_rule_is_named_with_its_likely_spelling():
    with pytest.raises(ValueError, match=r"'emial'.*'email'"):
        Detector(disabled=frozenset({"emial"}))


def test_a_bad_pattern_is_named():
    with pytest.raises(ValueError, match=r"'ticket'.*missing \)"):
        Detector(patterns={"ticket": "(a"})


def test_a_pattern_reports_its_secret_group_in_any_encoding(redact):
    detector = Detector(patterns={"badge": r"badge (?P<secret>\d+)"})
    assert redact("badge 12, badge%2034", detector) == (
        "badge [REDACTED:badge], badge%20[REDACTED:badge]"
    )


def test_an_anchored_pattern_holds_for_each_text():
    detector = Detector(patterns={f"p{n}": rf"^id{n}-\d+$" for n in range(200)})
    found = detector.scan([b"x id7-1", b"id7-1", b"id199-22"])
    assert found == {1: [(0, 5, "p7")], 2: [(0, 8, "p199")]}


def test_known_values_are_found_plain_and_encoded(redact):
    detector = Detector(known=["blue heron"])
    detector.learn(["ab"])
    forms = ["blue heron", quote("blue heron"), "blue+heron", "ab"]
    for form in [*forms, base64.b64encode(b"blue heron").decode()]:
        assert redact(f"about {form}.", detector) == "about [REDACTED:known-value]."


def test_thousands_of_long_values_can_be_known(redact):
    values = [secrets.chars(300, seed=seed) for seed in range(5000)]
    assert redact(f"a {values[-1]}.", Detector(known=values)) == "a [REDACTED:known-value]."


@pytest.mark.parametrize(
    ("key", "rule"),
    [
        ("password", "password"),
        ("db.rootPassword", "password"),
        ("数据库密码", "password"),
        ("x-api-key", "secret"),
        ("refreshToken", "secret"),
        ("http.request.header.authorization", "auth-header"),
        ("Set-Cookie", "cookie"),
        ("max_tokens", None),
        ("inputTokens", None),
        ("token_count", None),
        ("nextPageToken", None),
        ("password_file", None),
        ("key", None),
        ("author", None),
    ],
)
def test_which_keys_mark_a_credential(detector, key, rule):
    assert detector.key_rule(key.encode()) == rule


@pytest.mark.parametrize(
    ("key", "value", "is_secret"),
    [
        ("password", "swordfish", True),
        ("password", "123456", True),
        ("token", secrets.chars(20), True),
        ("authorization", f"Bearer {secrets.chars(20)}", True),
        ("cookie", f"theme=dark; sid={secrets.chars(20)}", True),
        ("cookie", "theme=dark", False),
        ("authorization", "Bearer ${TOKEN}", False),
        ("token", "identifier", False),
        ("password", "", False),
        ("password", "<password>", False),
        ("password", "[REDACTED:password:0123456789abcdef]", False),
    ],
)
def test_which_values_of_such_keys_are_secret(detector, key, value, is_secret):
    assert bool(detector.find_under(key.encode(), value.encode())) is is_secret


def test_threads_share_a_detector(detector):
    texts = [b"filler " * 3000 + secrets.github_token(n).encode() for n in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(detector.scan, [texts] * 16)) == [detector.scan(texts)] * 16


def test_a_damaged_cache_is_rebuilt_and_an_unwritable_one_is_done_without(tmp_path):
    path = tmp_path / "rules" / "entry"
    assert cached(path, lambda: b"first") == b"first"
    assert cached(path, lambda: b"second") == b"first"
    path.write_bytes(path.read_bytes()[:-1])
    assert cached(path, lambda: b"third") == b"third"
    assert cached(path / "below-a-file", lambda: b"fourth") == b"fourth"
