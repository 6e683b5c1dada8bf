"""Reads the value that follows a label, and judges whether it is a secret."""

from typing import NamedTuple

from seamgate.processors.redaction.detect.finding import regex
from seamgate.processors.redaction.detect.labels import Label, Proof
from seamgate.processors.redaction.detect.shapes import (
    UUID,
    is_credential_name,
    is_hex,
    is_location,
    is_placeholder,
    is_random,
    is_wordy,
    words,
)

PASSWORD = Label("password", Proof.NONE)

# What may stand between a label's link and the quote that opens a literal.
LITERAL_PREFIX = (
    r"(?:(?:new )?(?:\[\]byte|String(?:::from)?|Some|Secret\w{0,6}(?:::new)?|Buffer\.from|"
    r"aws\.String|str|bytes|_T|TEXT)?\( ?)?(?:[bBrRuUfFLNE@$]|u8|rb|br)?"
)
OPENING_QUOTE = "(?:[\"'`]|“|‘|「)"

_QUOTED = regex(
    LITERAL_PREFIX
    + r"""(?:"{3}([^"\n]++)"{3}|'{3}([^'\n]++)'{3}|"((?:[^"\\\n]|\\.)*+)"|"""
    # A double quote before JSON's punctuation ends the string that the value lies in.
    + r"""'((?:[^'"\\\n]|\\.|''(?=\w)|"(?![,:\]}]))*+)'|`([^`"\n]*+)`|"""
    + r"""(?:“|‘|「)([^"\n]{1,200}?)(?:”|’|」))"""
)
# What lies between two literals, when the quote after a label closes one: "pw=" + pw + "&".
_BETWEEN_LITERALS = regex(r"\s|.*\s\Z|[+.,&][\w$.()\[\]]*[+.,&]\Z|[,:;)\]}](?:[\s,:;.)\]}{\[]|\Z)")
_BARE = regex(
    r"""(?x) (?:
      [^\x00-\x20\x7f"'`\\<,;&\xe2-\xef]++
    | \\ (?= [^\s"'\\/nrtux0e] )
    | (?<=[^\s=:]) ["'`] (?=[A-Za-z0-9])
    | < (?! / | br\b )
    | [,;&] (?! [\s"'\\] | \Z | & | (?:[A-Za-z][a-z_]{2}|[A-Z_]{3}|id|db)[\w .-]{0,30}[=:] )
    )++"""
)
_CLOSERS = {ord(")"): b"(", ord("]"): b"[", ord("}"): b"{", ord(">"): b"<"}

_PROSE_WORDS = frozenset(
    b"the a an is are was be been to of for in on or and not no if it this that with your you "
    b"must should will can cannot please enter invalid incorrect wrong required missing new "
    b"password passwords passphrase secret token key user string optional use used when from by "
    b"as see set".split()
)
_SENTENCE = regex(r"[^\x00-\x7f]{12}|\A[^\x00-\x7f]+[^0-9A-Za-z]*\Z|\\[nrt]\Z")
_REGEX = regex(r"\^.*\$\Z|.*(?:\\[wdsSb][+*]|\.[*+][?)]|\[\^|[aA0]-[zZ9]\]|\(\?[:=iP])")
_UNUSUAL = regex(r"\d|[A-Za-z][!@#$%^&*+=?~]|[!@#$%^&*~][A-Za-z]")
_TERM = regex(
    r"(?i)(?:(?:sha|md|aes|rsa|utf|base|argon|pbkdf|oauth|[hre]s|u?int|float|ipv|x|v|pkcs|tls|"
    r"ed|bytes|scram|hmac|cbc|gcm|id)[-_#]?\d*[-_]?)+\Z|v?\d+(?:\.\d+)+|[\^~>=<]+\d+\.|0x\w{1,8}\Z"
    r"|\d{4}-\d\d-\d\d|\d{1,3}[-+ ]?(?:[a-z]{1,2}|bits?|bytes?|char\w*|digits?|days?|hours?)\Z"
)
_OPAQUE = regex(r"[\w+/=.~:|$-]{16,}\Z")
_ID = regex(rf"(?:\w{{1,12}}[-_:/.])*(?:{UUID}|[0-9a-f]{{16,}}|\d+)\Z|sha\d+[-:]|(?:call|toolu)_")


class Value(NamedTuple):
    start: int
    end: int
    quoted: bool


def read_value(text: bytes, start: int, limit: int) -> Value | None:
    """The literal or the bare word at `start`. Only a literal may reach past `limit`."""
    if quoted := _QUOTED.match(text, start):
        first, last = quoted.span(quoted.lastindex or 0)
        if first == last or _BETWEEN_LITERALS.match(text[first:last]):
            return None
        return Value(first, last, quoted=True)
    # A literal that was cut short has no closing quote.
    if text[start : start + 1] in (b'"', b"'") and text[start + 1 : start + 2].isalnum():
        start += 1
    if not (bare := _BARE.match(text, start, limit)):
        return None
    word = bare[0].rstrip(b".:")
    surplus = {char: word.count(char) - word.count(opener) for char, opener in _CLOSERS.items()}
    end = len(word)
    while end and surplus.get(word[end - 1], 0) > 0:
        surplus[word[end - 1]] -= 1
        end -= 1
    return Value(start, start + end, quoted=False) if end else None


def is_secret(value: bytes, label: Label = PASSWORD, proof: Proof = Proof.NONE) -> bool:
    """Whether a literal is a credential, under a label and with at least this much proof."""
    proof = max(proof, label.proof)
    if proof >= Proof.RANDOM:
        convincing = _is_opaque(value) and not (proof == Proof.NOT_AN_ID and _ID.match(value))
    elif proof == Proof.UNUSUAL:
        convincing = _is_unusual(value, label)
    else:
        convincing = len(value) >= (3 if label.rule == "password" else 6)
    if not convincing:
        return False
    value = value[:400]
    return not (
        is_placeholder(value)
        or is_location(value)
        or is_credential_name(value)
        or _TERM.match(value)
        or _REGEX.match(value)
        or _is_prose(value)
        or _repeats_label(value, label)
    )


def _is_opaque(value: bytes) -> bool:
    return bool(_OPAQUE.match(value)) and not value.isdigit() and is_random(value)


def _is_unusual(value: bytes, label: Label) -> bool:
    if len(value) < (6 if label.rule == "password" else 8) or b" " in value:
        return False
    if value.isdigit():
        return label.rule == "password"
    if not _UNUSUAL.search(value):
        return len(value) >= 12 and _is_opaque(value.ljust(16, b"="))
    if label.rule == "password" or is_hex(value) or not is_wordy(value):
        return True
    return len(_UNUSUAL.findall(value)) > 1


def _is_prose(value: bytes) -> bool:
    if _SENTENCE.search(value) and not _UNUSUAL.search(value):
        return True
    if b" " not in value:
        return False
    spaced = [word.strip(b".,:;!?()'\"") for word in value.lower().split()]
    common = sum(word in _PROSE_WORDS for word in spaced)
    return common > any(_UNUSUAL.search(word) and len(word) > 3 for word in spaced)


def _repeats_label(value: bytes, label: Label) -> bool:
    """Whether a constant spells its own name, as in `RESET_TOKEN = "auth/reset-token"`."""
    if len(label.words) < 2 or _UNUSUAL.search(value):
        return False
    return b"".join(label.words[-2:]) in b"".join(words(value))
