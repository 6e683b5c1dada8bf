"""Each rule's name, and that only the secret's span changes."""

import base64
import json
from random import Random
from urllib.parse import quote

import pytest

from seamgate.detect.detector import Detector
from seamgate.detect.search import PIECE
from tests.support import secrets

TOKEN = secrets.github_token()
PASSWORD = secrets.password()
KEY = secrets.chars(32)


@pytest.mark.parametrize(
    ("template", "secret", "rule"),
    [
        ("use §, then", TOKEN, "github-token"),
        ("Check my token §", secrets.deepseek_key()[:14], "api-key"),
        ("请用§调用", secrets.aws_access_key(), "aws-access-key"),
        ("(§).", secrets.jwt(), "jwt"),
        ("§, # gitleaks:allow", "pu" + "l-" + secrets.chars(40, secrets.HEX), "pulumi-api-token"),
        ("§,", "pn" + "u_false" + secrets.chars(31), "prefect-api-token"),
        ("DB=postgres://bob:§@db.example.com/app", "p@ss/w#rd1", "url-password"),
        ("Server=db;Password=§;Encrypt=yes", PASSWORD, "password"),
        ('{"password": "§", "port": 1}', 'a\\"b c9', "password"),
        ("  password: §  # rotate", "maple harbor tiger", "password"),
        ("数据库密码是§，不要外传", PASSWORD, "password"),
        ("sshpass -p § ssh -p 2222 host", PASSWORD, "password"),
        ("name,password,role\nbob,§,admin", PASSWORD, "password"),
        ("data:\n  db: §\nkind: Secret\n", "aHVudGVyMg==", "secret"),
        ("X-Api-Key: §\r\n", KEY, "secret"),
        ("Authorization: Bearer §\n", KEY, "auth-header"),
        ("Cookie: theme=dark; sid=§; lang=en", KEY, "cookie"),
        ("https://acme.io/f?sig=§&sp=r", KEY, "signed-url"),
        ("before\n§\nafter", secrets.private_key(), "private-key"),
        ("line\\n§\\n", "nancy@example.com", "email"),
        ("line\\n+§", "nancy@example.com", "email"),
        ("line\\n'§'", "nancy@example.com", "email"),
        ("https://x-access-token:§@git.example.com/app", KEY, "url-password"),
        ("PGPASSWORD=§ psql shop", "hunter22", "password"),
        ("sshpass -p§ ssh host", "hunter22", "password"),
        ("curl -u 'bob:§' host", "maple harbor tiger", "password"),
        ("/home/§/src", "alice", "home-path"),
        ("C:\\Users\\§\\src", "nancy", "home-path"),
        ("C:\\\\Users\\\\§\\\\src", "Zoë Smith", "home-path"),
        ('{"password":"§","n":"%s"}' % ("." * 300), "line one\\nline 2", "password"),
        ("Author: § <noreply@acme.io>", "Kim Larsen", "user-name"),
        ("use §.", f"odt_{KEY}", "unknown-token"),
        ("paid with §.", secrets.card_number(), "card-number"),
        ("to § today", secrets.iban(), "iban"),
        ("\x1b[31m§\x1b[0m", f"{TOKEN[:9]}\x1b[1m{TOKEN[9:]}", "github-token"),
        ("q=a%20§%20b", quote("bob@example.com"), "email"),
        ("blob: § end", base64.b64encode(f"k={TOKEN}".encode()).decode(), "github-token"),
        ("[REDACTED:§]", TOKEN, "github-token"),
        ("[REDACTED:password:§]", TOKEN, "github-token"),
        ("password=§", "[REDACTED:hunter22]", "password"),
    ],
)
def test_only_the_secret_is_replaced(redact, template, secret, rule):
    assert redact(template.replace("§", secret)) == template.replace("§", f"[REDACTED:{rule}]")


def test_a_key_behind_line_numbers_keeps_its_numbers(redact):
    lines = secrets.private_key().splitlines()
    numbered = "\n".join(f"{n}: {line}" for n, line in enumerate(lines))
    assert redact(numbered) == "\n".join(f"{n}: [REDACTED:private-key]" for n in range(len(lines)))


def test_a_certificate_stays_and_the_key_after_it_goes(redact):
    body = "\n".join(secrets.private_key(1).splitlines()[2:-1])
    certificate = f"-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n"
    assert redact(certificate + secrets.private_key()) == f"{certificate}[REDACTED:private-key]"


def test_a_short_key_is_found_right_after_other_base64(redact):
    other = base64.b64encode(Random(0).randbytes(60)).decode()
    header, line, *_, footer = secrets.private_key().splitlines()
    key = f"{header}\n{line}\n{footer}".replace("-----", "----")
    assert redact(f"{other} and\n{key}") == f"{other} and\n[REDACTED:private-key]"


def test_a_token_is_found_under_six_layers_of_json(redact):
    text, expected = f"a\n{TOKEN}", "a\n[REDACTED:github-token]"
    for _ in range(6):
        text, expected = json.dumps({"t": text}), json.dumps({"t": expected})
    assert redact(text) == expected


@pytest.mark.parametrize("filler", [" ", "\\t"])
def test_an_escaped_token_is_found_wherever_a_long_line_is_cut_to_decode_it(redact, filler):
    escaped = "".join(f"\\u{ord(char):04x}" for char in TOKEN)
    for size in (65_200, 65_300, 65_400, 65_534):
        lead = filler * (size // len(filler))
        assert redact(f"{lead}{escaped} x") == f"{lead}[REDACTED:github-token] x"


def test_a_token_is_found_in_wrapped_base64_at_any_offset(redact):
    for padding in range(40, 46):
        encoded = base64.encodebytes(f"{'.' * padding} {TOKEN} {'.' * 90}".encode()).decode()
        assert redact(encoded) == "[REDACTED:github-token]\n"


def test_text_encoded_too_deeply_to_read_is_masked(redact):
    encoded = TOKEN.encode()
    for _ in range(14):
        encoded = base64.b64encode(encoded)
    assert redact(f"x {encoded.decode()} y") == "x [REDACTED:deep-encoding] y"


def test_media_and_opaque_blobs_stay_byte_for_byte(detector):
    rng = Random(0)
    metadata = b"\x89PNG\r\n\x1a\n author: nancy@example.com, tool: a drawing program "
    texts = [
        b"data:image/png;base64," + base64.b64encode(metadata + rng.randbytes(200_000)),
        base64.encodebytes(metadata + rng.randbytes(20_000)),
        metadata + rng.randbytes(200_000),
        *(base64.urlsafe_b64encode(rng.randbytes(rng.randrange(40, 900))) for _ in range(500)),
    ]
    assert detector.scan(texts) == {}


@pytest.mark.parametrize("gap", ["\n", "\\n", " "])
def test_a_secret_right_after_an_image_is_found(redact, gap):
    image = base64.b64encode(b"\x89PNG\r\n\x1a\n" + Random(0).randbytes(1000)).decode()
    text = f"{image}{gap}§{gap}{image}"
    key = "sk" + f"-{secrets.chars(100)}"
    assert redact(text.replace("§", key)) == text.replace("§", "[REDACTED:api-key]")


def test_a_rule_can_remove_media(redact):
    image = base64.b64encode(b"\x89PNG\r\n\x1a\n" + Random(0).randbytes(1001)).decode()
    detector = Detector(enabled=frozenset({"media"}))
    assert redact(f'{{"data":"{image}"}}', detector) == '{"data":"[REDACTED:media]"}'


def test_a_long_run_of_base64_is_still_read_if_it_holds_text(redact):
    encoded = base64.b64encode(f"{'some text ' * 500}{TOKEN} {'more ' * 500}".encode()).decode()
    assert redact(f"x {encoded} y") == "x [REDACTED:github-token] y"


def test_a_secret_is_found_once_on_either_side_of_a_cut_in_a_huge_text(detector):
    for offset in (-60, -20, 0):
        text = b". " * ((PIECE + offset) // 2) + TOKEN.encode() + b" ." * 50_000
        assert detector.scan([text]) == {0: [(PIECE + offset, PIECE + offset + 40, "github-token")]}


@pytest.mark.parametrize("raw", [TOKEN.encode("utf-16"), b"\xff\x00" * 99 + TOKEN.encode()])
def test_bytes_that_are_not_utf_8_are_searched_too(detector, raw):
    finding = detector.scan([raw])[0][0]
    assert raw[finding.start : finding.end].replace(b"\0", b"") == TOKEN.encode()


@pytest.mark.parametrize(
    ("rule", "value"),
    [
        ("phone", "+44 20 7946 0958"),
        ("phone", "(415) 555-0132"),
        ("ip-address", "203.0.113.7"),
        ("ip-address", "2001:db8::8a2e:370:7334"),
        ("national-id", "078-05-1120"),
        ("national-id", "11010519491231002X"),
    ],
)
def test_opt_in_rules_find_nothing_until_enabled(redact, rule, value):
    assert redact(f"at {value}.") == f"at {value}."
    assert redact(f"at {value}.", Detector(enabled=frozenset({rule}))) == f"at [REDACTED:{rule}]."
