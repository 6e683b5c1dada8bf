"""The forms in which a secret may recur. None is an escaped one, since a search undoes escapes."""

import re
from binascii import a2b_base64, b2a_base64
from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from unicodedata import normalize

from msgspec import structs

from seamgate.detect.context import is_distinctive, is_personal_name
from seamgate.detect.finding import OPENING
from seamgate.detect.lexicon import is_ordinary
from seamgate.otlp.batch import Secret
from seamgate.processors.memory.finder import layers
from seamgate.processors.memory.fingerprints import SHORTEST

Forms = Sequence[bytes]

_LONGEST, _LONG_LINE = 4096, 100
_ENCODED_SIZES = range(9, 58)
_FEW_LETTERS = 4
_KEY_LINE = re.compile(rb"[A-Za-z0-9+/]{20,}")
_READABLE = re.compile(rb"[ -~]{8,}")
_PLAINLY_RARE = re.compile(rb"(?=.*\d)(?=.*[A-Za-z]).{10}").match
_PLAIN = re.sub(rb"[^\w.+/=\s-]", b"", bytes(range(256)))
_DELIMITER = re.compile(rb"""[\s"'@#&,;:<>()]""").search
_PREFIX = rb"(?:[a-z]{2,8}[_-]|A[KS]IA)\w{16}"
_PREFIXED = re.compile(_PREFIX).match
_TOKEN = re.compile(rb"(?=\D*\d)%b[\w.-]{0,999}" % _PREFIX).fullmatch
_IN_A_NAME = re.compile(rb"[._-]")


def of_credential(value: bytes) -> tuple[bytes, Forms]:
    """What it is under all its encodings, and the texts to look for. A mere word has none."""
    if _TOKEN(value):
        return value, (value,)
    forms = _unescaped(value)
    if decoded := _from_base64(forms[-1]):
        forms.append(decoded)
    plain, forms = forms[-1], list(filter(_is_rare, forms))
    if plain in forms:
        forms += _encodings(plain, value)
    return plain, _in_pieces(forms) if len(value) > _LONGEST else _distinct(forms)


def of_key(value: bytes) -> tuple[bytes, Forms]:
    """A private key recurs behind other margins, and a few lines at a time."""
    lines = sorted({line[:_LONGEST] for line in _KEY_LINE.findall(_unescaped(value)[-1])})
    return b"".join(lines), lines


def of_person(value: bytes, *, is_name: bool) -> Forms:
    """Of a user's name, in lower case, or of an identity."""
    return (_of_person_again if len(value) < _LONG_LINE else _of_person)(value, is_name)


def _of_person(value: bytes, is_name: bool) -> Forms:
    plain = (forms := _unescaped(value))[-1]
    if not is_name:
        forms = forms if _is_rare(plain) else []
    elif is_personal_name(plain):
        # A folder named after a path has dashes for dots, so a rule may take only the first part.
        dashed = _IN_A_NAME.sub(b"-", plain)
        rest = remainders(dashed, dashed.partition(b"-")[0] or dashed)
        forms = _in_any_case([plain, dashed, *rest])
    else:
        forms = []
    return _in_pieces(forms) if len(value) > _LONGEST else _distinct(forms)


# A name or an identity comes again in each of a person's sessions.
_of_person_again = lru_cache(1024)(_of_person)


def of_struck(text: bytes) -> Forms:
    """In lower case."""
    forms = _unescaped(text)
    return _distinct(_in_any_case(forms + _encodings(forms[-1], text)))


def is_divisible(value: bytes) -> bool:
    """Whether a rule that reads a bare word or a URL may stop in the middle of a value."""
    return len(value) < _LONG_LINE and _DELIMITER(value) is not None


def remainders(whole: bytes, part: bytes) -> Forms:
    """What is left of a value, with the marker's edge, where a rule has masked only a part."""
    before, _, after = whole.partition(part)
    sides = (before, before + OPENING), (after, b"]" + after)
    return [form for rest, form in sides if len(rest) >= SHORTEST]


def whole_keys(secrets: tuple[Secret, ...]) -> Sequence[Secret]:
    """A private key is one credential, even if it was found a line at a time, by any rule."""
    if not (keys := [it for it in secrets if it.kind == "private-key"]):
        return secrets
    if len(lines := [it for it in keys if len(it.value) < _LONG_LINE]) > 1:
        keys = [it for it in keys if len(it.value) >= _LONG_LINE]
        keys.append(structs.replace(lines[0], value=b"\n".join(it.value for it in lines)))
    return keys + [it for it in secrets if it.kind != "private-key"]


def _unescaped(value: bytes) -> list[bytes]:
    return list(layers(value)) if value.translate(None, _PLAIN) else [value]


def _distinct(forms: list[bytes]) -> Forms:
    return [form for form in dict.fromkeys(forms) if len(form) >= SHORTEST]


def _in_pieces(forms: list[bytes]) -> Forms:
    step = _LONGEST // 2
    return _distinct([it[at : at + _LONGEST] for it in forms for at in range(0, len(it), step)])


def _in_any_case(forms: list[bytes]) -> list[bytes]:
    """A search ignores the case of A to Z only, so the case of other letters makes more forms.

    A few such letters come in every mixture, and more as people write: all alike, or with capitals
    at the start. An accent may also be a character of its own, as in the file names of macOS.
    """
    for text in [form.decode(errors="surrogateescape") for form in forms if not form.isascii()]:
        cases = [text, text.lower(), text.upper(), text.title(), text.capitalize(), text.casefold()]
        letters = [
            {it} if it.isascii() else {it.lower(), it.upper()} for it in normalize("NFC", text)
        ]
        if sum(map(len, letters)) - len(letters) <= _FEW_LETTERS:
            cases += sorted(map("".join, product(*letters)))
        spellings = (normalize(way, it) for it in cases for way in ("NFC", "NFD"))
        forms += (it.encode(errors="surrogateescape") for it in spellings)
    return [form.lower() for form in forms]


def _is_rare(value: bytes) -> bool:
    if _PLAINLY_RARE(value):
        return True
    return len(value) > SHORTEST and not is_ordinary(value) and is_distinctive(value)


def _encodings(plain: bytes, given: bytes) -> list[bytes]:
    """As a form's field, and in base64 at each alignment, without the ends that vary."""
    forms = [plain.replace(b" ", b"+"), given.replace(b" ", b"+")]
    # The rules read base64 too, so they find there whatever has a provider's prefix.
    if (size := len(plain)) in _ENCODED_SIZES and not _PREFIXED(plain):
        forms += [b2a_base64(plain[at : size - (size - at) % 3], newline=False) for at in (0, 1, 2)]
    return forms


def _from_base64(value: bytes) -> bytes:
    """The secret in a Kubernetes manifest or a Basic header, if the value is such a thing."""
    if len(value) % 4:
        return b""
    try:
        text = a2b_base64(value, strict_mode=True).removesuffix(b"\n")
    except ValueError:
        return b""
    return (text.partition(b":")[2] or text) if _READABLE.fullmatch(text) else b""
