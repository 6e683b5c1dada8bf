"""Tells what a generator made from what a person named or chose."""

from functools import lru_cache
from string import ascii_letters, digits

from seamgate.detect.lexicon import regex, terms

SAMPLE = 200
"""Enough of a value to judge it by."""

# The letters that commonly follow each letter in English words. Random text seldom keeps to them.
_FOLLOWERS = (
    "a:bcdfgiklmnprstuvwxy b:aeilorsuy c:acehiklorstuy d:abdeilmorsuy e:abcdefgilmnpqrstvwxy "
    "f:aefilortu g:aeghilnoru h:aeiortu i:abcdefglmnoprstvxz j:aeosu k:aeis l:adefilopstuy "
    "m:abeimopsu n:acdefgiklnopstuvy o:abcdfgiklmnoprstuvwx p:adehiloprstuy q:u "
    "r:acdegiklmnoprstuvy s:acehiklopstuwy t:acehilmoprstuwy u:abcdefgilmnprst v:aeio w:aehinor "
    "x:ceipt y:eimnopst z:ei"
)
_RARE_PAIR = "|".join(f"{each[0]}(?=[^{each[2:]}])" for each in _FOLLOWERS.split())
_KNOWN_WORDS = (
    "abbreviations",
    "owners",
    "issuers",
    "variables",
    "stock",
    "requests",
    "credentials",
)
_KINDS = bytes.maketrans(f"{ascii_letters}{digits}".encode(), b"a" * 26 + b"A" * 26 + b"0" * 10)
_CHANGES = (b"aA", b"AAa", b"a0", b"A0", b"0a", b"0A")
_PART = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[\x80-\xff]+"
_HASH = r"(?:[a-z\d]{1,12}[-_:/.#])*(?:{uuid}|(?:0x)?(?!\d+\Z)(?:[\da-f]{16,}|[\dA-F]{16,}))\Z"
_JUMBLED = (
    r"(?=[\w+/=.~-]{12,}+\Z)(?=[^a-z]*+[a-z])(?=[^A-Z]*+[A-Z])"
    r"(?:(?:[A-Za-z\d]{1,12}\.){1,2}(?=[\w-]{30})(?=[\w-]*?{jumble}))?(?>[\w+/-]*?(?:\d[A-Za-z]|[a-z][A-Z][A-Z0-9])){3}"
)
# After any prefix, with no more symbols among them than base64 has.
_LONG = r""".*?[A-Za-z\d]{30}|(?:(?:[a-z\d]{1,10}+|[A-Z\d]{1,10}+)[_.-]){0,3}+
    (?=[\w+/-]{30})(?!(?:[A-Za-z\d]{0,5}+[_+/-]){4})(?:[\w+/-]*?[_+/-])??{long_run}"""
_ONE_CASE = r"""(?:[\w-]{0,30}[_-]|[\w.]{1,30}\.(?=[a-z\d]++\Z|[A-Z\d]++\Z))?
    (?=[A-Za-z\d]{30,}\Z)(?:[A-Za-z]*+\d++){3}"""
_ODDITY = r"\d|(?<=[A-Za-z])(?:[!@#$%^&*+~]|\?.)|[!@#$%^&*~](?=[A-Za-z])"


def words(name: bytes) -> list[bytes]:
    """The lower-case parts of a name in any convention: `dbPassword`, `DB_PASSWORD`."""
    return [part.lower() for part in regex(_PART).findall(name)]


def is_wordy(value: bytes) -> bool:
    """Whether a value is mostly words. The longer it is, the less that happens by chance."""
    # Counting where cases and digits change is enough to tell most random values.
    kinds, most = value.translate(_KINDS), 1 + len(value) / 3
    if sum(map(kinds.count, _CHANGES)) >= most or len(parts := regex(_PART).findall(value)) > most:
        return False
    parts = [part.lower() for part in parts]
    # Names hold a number or two, as in Ed25519PrivateKey, and are names still.
    named = [part for part in parts if not part.isdigit()]
    has_few_numbers = len(parts) - len(named) <= min(2, len(named))
    letters = b"".join(named)
    in_words = sum(map(len, filter(_is_word, named)))
    # A name's words may be rare ones, but random text is seldom cut so evenly, or has such vowels.
    vowels = len(letters) - len(letters.translate(None, b"aeiouy"))
    is_regular = has_few_numbers and len(named) > 1 and 3.4 < len(letters) / len(named) < 10
    if is_regular and vowels >= len(letters) / 4 and in_words >= (len(letters) - 6) / 2 > 0:
        return True
    length = len(letters) if has_few_numbers else sum(map(len, parts))
    return in_words >= length * (0.6 if length > 16 else 0.7) > 0


@lru_cache(maxsize=4096)
def _is_word(part: bytes) -> bool:
    if (len(part) > 1 and part in terms(*_KNOWN_WORDS)) or not part.isascii():
        return True
    has_vowel = len(part) > 2 and part.translate(None, b"aeiouy") != part
    rare_pairs = regex(_RARE_PAIR).findall(part.removesuffix(b"s"))
    return has_vowel and len(rare_pairs) <= (len(part) + 1) // 7


def is_jumbled(value: bytes) -> bool:
    """Whether cases and digits change so often that no person wrote it."""
    return regex(_JUMBLED).match(value) is not None and not is_wordy(value)


@lru_cache(maxsize=4096)
def shape_of(value: bytes) -> str:
    """The sign that says what a value is made of. A caller gives at most `SAMPLE` bytes of it."""
    if len(value) < 3:
        return "too short"
    if b"," in value and regex("{byte_list}").match(value):
        return "opaque" if len(set(value.split(b","))) > 6 else "number"
    if value[0] == ord("\\") and regex(r"(?=.*x[89a-fA-F])(?:\\x\w\w){8}").match(value):
        return "random"
    if value.isdigit():
        return "number" if len(value) < 11 or (len(value) == 13 and value < b"2") else "mixed"
    if b" " in value:
        return "phrase"
    if regex(_HASH).match(value):
        return "hash"
    is_random = len(set(value)) > 5 and not is_wordy(value)
    if is_random and regex(_JUMBLED).match(value):
        return "long and random" if regex(_LONG).match(value) else "random"
    if is_random and regex(_ONE_CASE).match(value):
        return "long and random"
    if is_random and regex(r"[\w+/=.~:|$%-]{16,}\Z").match(value):
        return "opaque"
    oddities = len(regex(_ODDITY).findall(value)) if len(value) > 5 else 0
    has_both_cases = not (value.islower() or value.isupper() or value.istitle())
    if oddities > 1 or (is_random and (oddities or has_both_cases or len(value) > 11)):
        return "mixed"
    is_joined = regex(r"[A-Za-z]{3,}(?:[-_.][a-z]{4,}){2,}\Z").match(value)
    return "almost a word" if oddities else "joined words" if is_joined else "word"
