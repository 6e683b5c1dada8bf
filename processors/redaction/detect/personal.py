"""Personal data: addresses, user names in paths, and numbers that identify a person."""

import ipaddress
import re
from collections.abc import Iterator

from seamgate.processors.redaction.detect.finding import (
    Finding,
    Matcher,
    by_pattern,
    regex,
)
from seamgate.processors.redaction.detect.lines import before

# Two-byte UTF-8 holds accented Latin, Greek and Cyrillic letters.
_LETTER = r"(?:[A-Za-z0-9]|[\xc3-\xd3][\x80-\xbf])"
_IDEOGRAPH = r"[\xe4-\xed][\x80-\xbf]{2}"

_DOMAIN = regex(rf"@(?:(?:{_LETTER}|-){{1,63}}+\.){{1,8}}([A-Za-z]{{2,24}}+)(?![\w(]|-\w)")
_LOCAL_PART = regex(
    # An escape or a colour code before an address is not part of it.
    rf"(?:\\(?:[nrtbf]|u\w{{4}})|%\w\w|\[[\d;]*m)*+({_LETTER}(?:{_LETTER}|[._+-]|'(?=[a-z]))*+)\Z"
)
_TOP_LEVEL = frozenset(
    b"com org net edu gov mil int info biz name pro app dev xyz tech cloud online site store shop "
    b"email mail live life world team club blog news work zone top vip ltd inc llc group company "
    b"agency studio digital systems solutions network software services consulting design media "
    b"global health finance bank law academy school space social eng asia berlin london nyc tokyo "
    b"example test invalid local localdomain internal corp lan home".split()
)
_FILE_TYPES = frozenset(b"js ts py md rs sh go rb cs gz so".split())
_NOT_A_MAILBOX = regex(
    r"(?:://[^\s/\"'<>,]*|\b(?:ssh|scp|sftp|rsync|ssh-copy-id|mosh)(?: +-\w+(?: +[^\s@-]\S*)?)* +)\Z"
)
_REMOTE_PATH = regex(r":(?:[/~]|[\w.-]{1,60}/[\w./-]{1,100}\.git)")
_SERVICE_ADDRESS = regex(r"(?:git|hg)@|[\w.+-]+@(?:openssh\.com|libssh\.org|\dx\.)")


def _emails(text: bytes, start: int, end: int) -> Iterator[Finding]:
    for domain in _DOMAIN.finditer(text, start, end):
        lead = before(text, domain.start(), 200)
        word = lead[-80:].rpartition(b" ")[2]
        if not (local := _LOCAL_PART.search(word)):
            continue
        first = domain.start() - len(local[1])
        top = domain[1].lower()
        is_known = top in _TOP_LEVEL or (len(top) == 2 and top not in _FILE_TYPES)
        is_bracketed = text[first - 1 : first] == b"<" and text.startswith(b">", domain.end())
        if not (is_known or is_bracketed) or _SERVICE_ADDRESS.match(text, first, domain.end()):
            continue
        is_remote = _REMOTE_PATH.match(text, domain.end())
        if not is_remote and not _NOT_A_MAILBOX.search(lead[: -len(local[1])]):
            yield Finding(first, domain.end(), "email")


_USER = rf"(?:(?:{_LETTER}|_)(?:{_LETTER}|_|[.@'-](?={_LETTER}))*+|(?:{_IDEOGRAPH})++\w*+)"
_HOME = regex(
    # A Windows name may hold spaces, so it is read up to the next separator.
    rf"(?:(?<=[A-Za-z]:)|(?<=/[a-z])|(?<=[a-z]\$))(?P<slash>\\{{1,16}}+|/)"
    rf"(?i:users|documents and settings)(?P=slash)"
    rf"(?P<windows>{_USER}(?:(?: {_USER}){{1,2}}(?=(?P=slash)|\")|~\d)?)"
    rf"|(?P<root>/|\\{{1,16}}+)(?:home|Users)(?P=root)(?P<unix>{_USER})"
    # Tools name a project's folder after its path, with dashes for slashes.
    rf"|(?<=/)-{{1,2}}(?:home|Users)-(?P<flat>\w++)(?=-)"
)
_CONTINUES_PATH = regex(r"[\w.~})\]*>@-]\Z")
_MOUNT = regex(
    r"(?:(?<![\w.-])(?:-[A-Za-z]|[ab]|\\[nrt])|/(?:var|usr|export|data|mnt|nfs|host|Data)\d?|"
    r"/Volumes/[^/]+|wsl[$.]\w*\\+[\w.-]+|://(?:file|localhost)(?<!//localhost)|\.\./\.\.|\[[\d;]*m|[>-]|(?<!\*)\*\*?)\Z"
)
_NOT_A_USER = regex(
    r"(?i)(?:shared|public|default|default user|all users|linuxbrew|user_?name|your[\w-]*|x{3,}"
    r"|index|dashboard|settings|about|profile|login|pages?|components|feed|search|overview"
    r"|[\w-]+\.(?:html?|php|aspx?|[jt]sx?|vue|css|json|md|py|png|svg))\Z"
)
_ROUTE = regex(r"(?:GET|POST|PUT|PATCH|DELETE) \Z")


def _home_paths(text: bytes, start: int, end: int) -> Iterator[Finding]:
    # In C:\Users\nancy, the line seems to end at the second backslash.
    for match in _HOME.finditer(text, start, end + 120 if text[end : end + 1] == b"\\" else end):
        if match.start() > end:
            return
        name = match.lastgroup or ""
        if name == "unix":
            lead = before(text, match.start(), 40)
            if (_CONTINUES_PATH.match(lead[-1:]) and not _MOUNT.search(lead)) or _ROUTE.search(
                lead
            ):
                continue
        if not _NOT_A_USER.match(match[name]):
            yield Finding(*match.span(name), "home-path")


_ISSUED = regex(
    r"(?:4\d{15}|(?:5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720|220[0-4])\d{12}"
    r"|3[47]\d{13}|3(?:0[0-5]|[689]\d)\d{11}|(?:6011|64[4-9]\d|65\d\d|35(?:2[89]|[3-8]\d))\d{12}"
    r"|62\d{14}(?:\d{3})?)\Z"
)
_ABOUT_CARD = regex(r"(?i)card|visa|\bpan\b|\bcc|卡")
_AMONG_GROUPS = regex(r"\b[0-9A-F]{4} \Z")
_OTHER_NUMBER = regex(
    r"(?i)(?:id|seq|time|stamp|ts|[mnu]s|at|size|bytes|count|seed|offset|hash)[\"']? ?[:=] ?[\"']?\Z"
)


def _is_card(match: re.Match[bytes]) -> bool:
    digits = match[1].translate(None, b" -")
    total = sum(sum(divmod((d - 48) * (1 + i % 2), 10)) for i, d in enumerate(reversed(digits)))
    if total % 10:
        return False
    lead = before(match.string, match.start(), 32)
    if _AMONG_GROUPS.search(lead) and not match[1].isdigit():
        return False
    if _ABOUT_CARD.search(lead):
        return bool(_ISSUED.match(digits)) or (digits[0] in b"456" and len(digits) in (13, 16, 19))
    return bool(_ISSUED.match(digits)) and not _OTHER_NUMBER.search(lead)


_IBAN_COUNTRIES = {
    15: "NO",
    16: "BE",
    18: "DK FI FO GL NL",
    19: "MK SI",
    20: "AT BA EE KZ LT LU XK",
    21: "CH HR LI LV",
    22: "BG BH CR DE GB GE IE ME RS VA",
    23: "AE GI IL IQ TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "PT ST",
    26: "IS TR",
    27: "FR GR IT MC MR SM",
    28: "AL AZ BY CY DO GT HU LB PL SV",
    29: "BR EG PS QA UA",
    30: "JO KW MU",
    31: "MT SC",
    32: "LC",
    33: "RU",
}
_IBAN = "|".join(
    rf"(?:{countries.replace(' ', '|')})\d\d(?:[ -]?[A-Z0-9]){{{length - 4}}}"
    for length, countries in _IBAN_COUNTRIES.items()
)


def _is_iban(match: re.Match[bytes]) -> bool:
    iban = match[0].translate(None, b" -").decode()
    return int("".join(str(int(char, 36)) for char in iban[4:] + iban[:4])) % 97 == 1


def _is_ip_address(match: re.Match[bytes]) -> bool:
    try:
        address = ipaddress.ip_address(match[0].decode())
    except ValueError:
        return False
    return not (address.is_loopback or address.is_unspecified)


def _is_national_id(match: re.Match[bytes]) -> bool:
    if len(match[0]) != 18:
        return True
    digits = [10 if char in b"Xx" else char - 48 for char in match[0]]
    return sum(digit << (17 - place) for place, digit in enumerate(digits)) % 11 == 1


def _number(rule: str, pattern: str, accept: "type[bool] | object" = bool) -> Matcher:
    return by_pattern(rule, pattern, rf"(?<![\w.+-])(?:{pattern})(?!\w|[.-]\d)", accept)  # type: ignore[arg-type]


MATCHERS = (
    Matcher((r"@[A-Za-z0-9\x80-\xff.-]+\.[A-Za-z]{2}",), _emails, "email"),
    Matcher(
        (
            r"[/\\](?:home|(?i:users|documents and settings))[/\\]",
            "/--?(?:home|Users)-",
        ),
        _home_paths,
        "home-path",
    ),
    by_pattern(
        "card-number",
        r"[^\w][2-6]\d{3}(?:\d{9}|[ -]\d{4}[ -]\d{4}[ -]\d|[ -]\d{6}[ -]\d{4})",
        r"(?<!\w)(?<!\d[.-])(?<![0-9a-f]{4}-)(?=([2-6]\d{3}(?:\d{9,15}|(?:[ -]\d{4}){3}|[ -]\d{6}[ -]\d{4,5}))"
        r"(?!\w|[.-]\d|(?: [0-9A-F]{4}){2} ))",
        _is_card,
    ),
    by_pattern(
        "card-number",
        r"[^\w][46]\d{3}(?:[ -]\d{4}){3}[ -]\d{3}",
        r"(?<![\w-])([46]\d{3}(?:[ -]\d{4}){3}[ -]\d{3})(?![\w-])",
        _is_card,
    ),
    by_pattern(
        "iban",
        r"[A-Z]{2}\d\d(?:[ -]?[A-Z0-9]){11}",
        rf"(?<![A-Za-z0-9])(?=[A-Z]{{2}}\d\d)(?:{_IBAN})(?![A-Za-z0-9])",
        _is_iban,
    ),
    by_pattern(
        "ip-address",
        r"\d\.\d{1,3}\.\d{1,3}\.\d|[^\w][0-9a-fA-F]{4}:[0-9a-fA-F]{0,4}:",
        r"(?<![\w.])(?:\d{1,3}(?:\.\d{1,3}){3}|[0-9a-fA-F]{4}(?::[0-9a-fA-F]{0,4}){2,7})(?!\w|\.\d)",
        _is_ip_address,
    ),
    _number(
        "phone",
        r"\+[1-9](?:[ .-]?\(?\d\)?){7,14}|(?:\([2-9]\d\d\) ?|[2-9]\d\d[ .-])\d{3}[ .-]\d{4}"
        r"|1[3-9]\d[ -]?\d{4}[ -]?\d{4}",
    ),
    _number(
        "national-id",
        r"[0-8]\d\d-\d\d-\d{4}|[1-8]\d{5}(?:19|20)\d\d[01]\d[0-3]\d{4}[\dXx]"
        r"|[A-CEGHJ-PR-TW-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]",
        _is_national_id,
    ),
)
