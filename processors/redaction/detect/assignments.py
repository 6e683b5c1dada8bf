"""Credentials that follow a label, in config files, code, command lines and prose."""

import re
from collections.abc import Iterator

from seamgate.processors.redaction.detect.finding import Finding, Matcher, before, regex
from seamgate.processors.redaction.detect.labels import (
    STRONG_STEMS,
    WEAK_STEMS,
    Label,
    Proof,
    label_of,
)
from seamgate.processors.redaction.detect.shapes import is_random, is_wordy, words
from seamgate.processors.redaction.detect.values import (
    LITERAL_PREFIX,
    OPENING_QUOTE,
    Value,
    is_secret,
    read_value,
)

_REST = r"[\w.-]{0,40}"
_CLOSE = r"(?:[\"'`]\]?|\]|\*\*|`\*\*|”|」|】|）)?"
_ASIDE = r"(?: (?:for|of|on|to) [^\s:=]+(?: [^\s:=]+){0,3}| ?\([^()\n]*\)|（[^\n:=]{1,30}）)?"
_TYPE = r"(?:\??: ?[A-Za-z&][\w&.<>\[\]|?' ]*| (?:string|As String)|\[\w*\])"
_BREAK = r"\r?\n(?: *\d+[:|\t]|[+-])?[ \t]*"
_SPACE = rf"(?:[ \t]*{_BREAK}|[ \t]*)"
_ATTRIBUTE = rf"(?:[\"']?\w+[\"']? ?[ :=]+(?:\"[^\"\n]*\"|\w+),?{_SPACE})"

# The ways a label is tied to its value, in a syntax that both Hyperscan and `re` read.
_LINKS = {
    "field": (
        rf"[\"']?(?:,|:? ?\{{)?{_SPACE}{_ATTRIBUTE}{{0,3}}?[\"']?(?:(?:Parameter)?value|default)"
        r"[\"']? *[:=] *(?:\{ ?\"stringValue\": ?)?"
    ),
    "element": (
        rf"(?:</(?:key|name)>{_SPACE}<(?:string|value)|[\"']?(?: [\w:]+=\"[^\"\n]*\")*)>"
        rf"{_SPACE}(?:<!\[CDATA\[)?"
    ),
    "code": rf"{_CLOSE}\)?[ \t]*(?:[=!]==?|\|\||\?\?|or |\.equals\()[ \t]*|{_TYPE} ?= *",
    "block": rf"{_CLOSE}: *[|>][+-]? *{_BREAK}",
    "wrapped": rf"{_CLOSE} ?(?::|：|= ?[(\\]?) *{_BREAK}",
    "assign": rf"{_CLOSE}{_ASIDE}[ \t]*(?:[:?]=|=>|:-|[:=]|：|＝)(?:\*\* )?[ \t]*",
    "pair": r"[\"'] ?, *",
    "call": r"\(",
    "prose": (
        rf"{_CLOSE}{_ASIDE}(?: (?:is|was|to|as|be|(?:should|will|must) be|(?:has been |is |was )?"
        r"(?:set|changed|reset) to)(?: now| still| just)?:? +| *(?:\||->|→|-|—) +| ?"
        r"(?:就|都|已|应该|默认|现在)?(?:是|为|為|は|(?:修?改|设置?|重置|换)[^\x00-\x7f]{3})(?::|：)? *)"
    ),
    "space": r"[\"'`]?[ \t]+",
}
_LINK = regex("|".join(f"(?P<{kind}>{link})" for kind, link in _LINKS.items()), re.IGNORECASE)
_STEM = regex(rf"(?:{STRONG_STEMS}|{WEAK_STEMS}){_REST}+")
_NAME_BACKWARDS = regex(r"[\w.-]*")

# How far a bare value is read to judge it, which keeps `a=a=a=…` linear.
_REACH = 160

_MARGIN = r"[ \t]*(?:\S*\d+(?:[:|\t-]|→))?[+<>#-]?"
_STARTS_LINE = regex(rf"{_MARGIN}([ \t]*)(?:- |export |set |ENV |ARG )?\Z")
_ENDS_LINE = regex(r"[ \t]*(?:\r?$|[ \t]#|\\n|\")")
_REST_OF_LINE = regex(r"[^\s\"\\#]++(?: [^\s\"\\#=:]++){1,23}+(?=[ \t]*(?:\r?$| #))")
_DIRECTIVE = regex(r"(?i)(?:\b(?:login|user) \S+|\bconfig(?:ure)? set|\bsetx?|\bsetenv|\bENV) +\Z")
_NAMED = regex(r"(?i)(?:<|<\w+:|(?:name|key)=[\"'])\Z")
_NAME = r"[A-Za-z_$][\w$]*"
_EXPRESSION = regex(
    rf"[-&*!@:(\[{{]*(?P<head>{_NAME}(?:(?:[?!]?\.|->|::){_NAME})*)"
    r"(?P<tail>[(\[<{](?!\d\d+[)\]].)|[!?]?(?:[,;)\]}]|\Z)|\.\(|[-+*/|](?=[a-z_]{2}))"
)
_VARIABLE_WORDS = frozenset(
    b"password passwd pass pwd pw passphrase secret token key auth cred creds credential "
    b"credentials value val var arg args param params input data result config cfg env options "
    b"opts text str string bytes byte int bool boolean number any object char varchar none null "
    b"nil self this new await async lambda function func yield return not typeof type raw hash "
    b"hashed encrypted decoded encoded plain user name option optional field line rest".split()
)
_ROOTS = regex(r"(?:self|this|os|process|settings|config|env|var|local|secrets|args|data)\.")


def find(text: bytes, start: int, end: int) -> Iterator[Finding]:
    covered = start
    for stem in _STEM.finditer(text[start:end].lower()):
        first, last = start + stem.start(), start + stem.end()
        if first < covered:
            continue
        link = _LINK.match(text, last, last + 400)
        if not link and text[last - 1] < 0x80:
            continue
        lead = before(text, first, 80)
        size = _NAME_BACKWARDS.match(lead[::-1]).end()  # type: ignore[union-attr]
        lead, name = lead[: len(lead) - size], text[first - size : last]
        if (label := label_of(name)) and (value := _secret(text, lead, name, label, link)):
            covered = value.end
            yield Finding(value.start, value.end, label.rule)


def _secret(
    text: bytes, lead: bytes, name: bytes, label: Label, link: re.Match[bytes] | None
) -> Value | None:
    """The credential that `link` leads to. `lead` is what precedes `name` on its line."""
    if not link or not (value := _read(text, lead, link)):
        return None
    if value.quoted:
        proof = _proof_for_literal(text, lead, name, link, value)
    else:
        proof = _proof_for_word(text, lead, name, link, value)
    if proof is None:
        return None
    if not value.quoted and proof == label.proof == Proof.NONE and _STARTS_LINE.match(lead):
        # In YAML, INI and properties files a value runs to the end of its line.
        phrase = _REST_OF_LINE.match(text, value.start, value.start + 2 * _REACH)
        if phrase and _is_passphrase(phrase[0], label):
            return Value(*phrase.span(), quoted=False)
    if not is_secret(text[value.start : value.end], label, proof):
        return None
    return value if value.end < link.end() + _REACH - 8 else _read(text, lead, link, len(text))


def _read(text: bytes, lead: bytes, link: re.Match[bytes], reach: int = _REACH) -> Value | None:
    start = link.end()
    limit = start + reach
    if link.lastgroup == "element":
        content = _CONTENT.match(text, start)
        return content and Value(*content.span(1), quoted=True)
    if lead.endswith(b";") and (braced := _BRACED.match(text, start, limit)):
        return Value(*braced.span(1), quoted=True)
    if link[0] == b"=" and (stop := _SEPARATORS.get(lead[-1:])):
        limit = found.start() if (found := stop.search(text, start, limit)) else limit
    return read_value(text, start, limit)


_CONTENT = regex(r"([^<>\"\n]*?[^\s<>\"\\])\s{0,80}(?:</|\]\]>)")
_BRACED = regex(r"\{([^}\"\n]*[^\w}\"\n][^}\"\n]*)\}")
_SEPARATORS = {b"?": regex("[&#]"), b"&": regex("[&#]"), b";": regex(";")}


def _proof_for_literal(
    text: bytes, lead: bytes, name: bytes, link: re.Match[bytes], value: Value
) -> Proof | None:
    """How much a quoted value must look like a secret here, or None if it cannot be one."""
    match link.lastgroup:
        case "element":
            return Proof.NONE if _NAMED.search(lead) or b"</" in link[0] else None
        case "pair":
            # Two strings side by side are more often items of a list than a name and its value.
            if name.startswith(b"-"):
                return None if text[value.start] == ord("-") else Proof.NONE
            if not lead[:-1].rstrip().endswith((b"(", b"{", b"[")):
                return None
            is_call = text[value.end + 1 : value.end + 2] == b")"
            return Proof.NONE if is_call and name.isupper() else Proof.UNUSUAL
        case "call":
            return Proof.NONE if words(name)[0] in (b"set", b"with") else Proof.UNUSUAL
        case "space" | "prose":
            is_phrase = b"pass" in name.lower() and text[value.end] != ord("`")
            is_sure = is_phrase or not name.isascii() or _is_option(lead, name)
            return Proof.NONE if is_sure else Proof.UNUSUAL
        case "assign" | "wrapped" if _TERNARY.search(lead):
            return Proof.UNUSUAL
    return Proof.NONE


_TERNARY = regex(r"(?:\? ?|\bcase )[\"']\Z")


def _proof_for_word(
    text: bytes, lead: bytes, name: bytes, link: re.Match[bytes], value: Value
) -> Proof | None:
    """The same for a bare word, which may well be code, or the next word of a sentence."""
    word, kind = text[value.start : value.end], link.lastgroup
    if kind in ("code", "pair", "call") or word.startswith((b"=", b":", b"--", b"//")):
        return None
    if name == b"PASS" and b":" in link[0]:
        return None  # A test runner's verdict.
    follower = text[value.end : value.end + 1]
    in_call = follower in (b",", b")") and not lead.endswith((b";", b"&", b"?"))
    is_setting = link[0] in (b"=", b":-") and not in_call
    expression = _EXPRESSION.match(word)
    if expression and _is_code(expression, is_setting, follower):
        return None
    if kind == "block" or (kind == "field" and not in_call):
        return Proof.NONE
    if kind == "wrapped":
        is_alone = _ENDS_LINE.match(text, value.end) and follower != b":" and b"=" not in word[:-2]
        return Proof.UNUSUAL if is_alone else None
    if kind == "space" and _is_option(lead, name):
        return Proof.UNUSUAL if _is_variable(word) or word.isupper() else Proof.NONE
    if kind != "assign":
        is_sure = b"pass" in name.lower() or b"pwd" in name.lower() or not name.isascii()
        return Proof.UNUSUAL if is_sure or kind == "prose" else Proof.RANDOM
    if is_setting and (name.isupper() or not _is_variable(word)):
        return Proof.NONE
    if word.isdigit():
        is_constant = name.isupper() and b"=" in link[0]
        return Proof.NONE if len(word) > 3 and not is_constant else None
    margin = _STARTS_LINE.match(lead)
    is_entry = margin and (b"=" not in link[0] or len(margin[1]) < 2) and not _ROOTS.match(name)
    if is_entry and not _is_variable(word) and not in_call and follower != b";":
        is_phrase = _REST_OF_LINE.match(text, value.start, value.start + 2 * _REACH)
        if _ENDS_LINE.match(text, value.end) or (is_phrase and _is_passphrase(is_phrase[0])):
            return Proof.NONE
    return Proof.UNUSUAL


def _is_option(lead: bytes, name: bytes) -> bool:
    """Whether a space ties this name to a value: a flag, or a directive such as `requirepass`."""
    if name.startswith(b"-") or _DIRECTIVE.search(lead):
        return True
    return name in (b"requirepass", b"masterauth", b"rootpw", b"bindpw", b"auth_pass")


def _is_code(expression: re.Match[bytes], is_setting: bool, follower: bytes) -> bool:
    """Whether a bare word is a call, an attribute or a variable, rather than a password."""
    head, tail = expression["head"], expression["tail"]
    if len(head) > 5 and not head.replace(b".", b"").islower() and is_random(head):
        return False
    if tail.startswith((b"(", b"[", b"<", b"{", b".")):
        return is_wordy(head) or not _DIGIT.search(expression.string)
    if _DIGIT.search(head):
        names_credential = not _VARIABLE_WORDS.isdisjoint(words(head))
        is_path = b"." in head or b"::" in head
        return names_credential and not tail and (follower in (b",", b")") or is_path)
    if tail[:1] in (b"-", b"!") and b"." not in head:
        return False
    if _MEMBER.search(head):
        return not is_setting or _is_variable(head) or bool(_ROOTS.match(head))
    return bool(tail) or (expression.start("head") > 0 and not is_setting)


_DIGIT = regex(r"\d")
_MEMBER = regex(r"\.|->|::")


def _is_variable(word: bytes) -> bool:
    parts = words(word)
    return b"-" not in word and (len(word) < 4 or not _VARIABLE_WORDS.isdisjoint(parts))


def _is_passphrase(phrase: bytes, label: Label | None = None) -> bool:
    spaced = phrase.split()
    plain = len(spaced) > 2 and all(word.rstrip(b"!").isalnum() for word in spaced)
    return plain and _VARIABLE_WORDS.isdisjoint(spaced) and is_secret(phrase)


def _cue(stems: str, kinds: str, value: str) -> str:
    links = "|".join(_LINKS[kind] for kind in kinds.split())
    return rf"(?i)(?:{stems})[\w.-]*(?:{links}){value}"


_LITERAL = LITERAL_PREFIX + OPENING_QUOTE
_ALL_STEMS = f"{STRONG_STEMS}|{WEAK_STEMS}"
# A cue must end on its label's line, so those for links that may leave the line stop early.
_CUES = (
    _cue(STRONG_STEMS, "assign prose space", r"[^\s]"),
    _cue(STRONG_STEMS, "code pair call", _LITERAL),
    _cue(WEAK_STEMS, "assign prose space code pair call", r"[^\s]{8}"),
    rf"(?i)(?:{_ALL_STEMS})[\w.-]*(?:[\"']?(?:,|:? ?\{{)?|{_CLOSE} ?(?::|：|= ?[(\\]?) *(?:[|>][+-]?)?)[ \t]*\r?\n",
    rf"(?i)(?:{_ALL_STEMS})[\w.-]*(?:[\"']|>|</| [\w:]+=\"| ?\{{|: ?\{{|,? *(?:value|default))",
)

MATCHERS = (Matcher(_CUES, find),)
