"""Credentials that follow a label, in config files, code, command lines and prose."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from seamgate.processors.redaction.detect.finding import Finding, Matcher, regex
from seamgate.processors.redaction.detect.labels import (
    CJK_STEMS,
    STRONG_STEMS,
    WEAK_STEMS,
    Label,
    Proof,
    label_of,
)
from seamgate.processors.redaction.detect.lines import before, line_at
from seamgate.processors.redaction.detect.links import LINK, QUOTED_LINKS, any_link
from seamgate.processors.redaction.detect.literals import (
    OPENING,
    Value,
    is_code,
    is_description,
    is_variable,
    read_value,
)
from seamgate.processors.redaction.detect.shapes import is_wordy
from seamgate.processors.redaction.detect.values import NOT_A_WORD, is_secret

# How far a bare value is read in order to judge it, which keeps `a=a=a=…` linear.
_REACH = 160
# How many lines a link may span.
_LINK_LINES = 5

_STEM = regex(rf"(?:{STRONG_STEMS}|{WEAK_STEMS})[\w.-]{{0,40}}+|{CJK_STEMS}")
_NAME_CHARACTERS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-"
_IN_ESCAPE = regex(r"(?<=\\)[nrtux]|(?<=%)[0-7][0-9A-F]|(?<=[\[;])\d+m")

# Line numbers, grep's file names, diff marks and comment signs.
_MARGIN = r"(?:[ \t+]*\S*\d(?:[:|\t-]|→| │) ?){0,2}[+<>#-]?"
_STARTS_LINE = regex(rf"{_MARGIN}([ \t]*)(?:- )?\Z")
_ENDS_LINE = regex(r"[ \t]*(?:\r?$|[ \t]#|\"|\\[rn]|[\xe3\xef])")
_PHRASE = regex(r"[A-Za-z0-9]++(?: [A-Za-z0-9]++!?){2,23}+(?=[ \t]*(?:\r?$| #))")
_SETTER = r"(?:config(?:ure)? set|setx|set -\w+|setenv|ENV|login \S+(?:\s+\d+[:\t])?)"
_AFTER_SETTER = regex(rf"\b{_SETTER}\s+\+?\s*\Z")
_AFTER_USER = regex(
    r"(?i)\b(?:user(?:name)?|login)(?:[:=] ?| )([\w.@-]{3,})(?:, ?| )(?:and |/ )?\Z"
)
_DIRECTIVES = (b"requirepass", b"masterauth", b"rootpw", b"bindpw", b"auth_pass")
_NAMES_ELEMENT = regex(r"(?i)(?:<|<\w+:|(?:name|key)=[\"'])\Z")
_SETS = regex(r"(?:\A|\.)(?:[sS]et|[wW]ith)\w+\Z|\.password\Z|\APASSWORD\Z")
_TELLS = regex(r" (?:is|was)\b|\A: |是|为")
_ENDS_SENTENCE = regex(r"[.,]?(?:\r?$|[\"\xe3\xef]|\\[rn])|\. ")
_OWNER = regex(
    rf"(?i)(?:{_MARGIN}|.*\b(?:my|our|sudo|root|admin|wi-?fi|ssh|db|database|login|default) )\Z"
)
_CHOICE = regex(r"(?:\? ?|\bcase )[\"']\Z")
_CONTENT = regex(
    r"((?<=CDATA\[)[^\"\n]{1,200}?(?=\]\]>)|(?:[^<>\"\n\\]|\\(?!n))*?[^\s<>\"\\])"
    r"(?:\s{1,9}(?:\d+[:\t]|\+)?\s{0,80})?(?:</|\]\]>)"
)
_BRACED = regex(r"\{([^}\"\n]*[^\w}\"\n][^}\"\n]*)\}")
_NEXT_ITEM = regex(r"[\"'],\s{0,80}(?=[\"'])")
_QUERY_END = regex(r"&|#[a-z/-]*(?![^\s\"'])")
_SEPARATORS = {b"?": _QUERY_END, b"&": _QUERY_END, b";": regex(";")}


class _Mention(NamedTuple):
    """A label in a text, with what precedes it on its line and the link that follows it."""

    text: bytes
    lead: bytes
    name: bytes
    label: Label
    link: re.Match[bytes]

    def secret(self) -> Value | None:
        if not (value := self._read(_REACH)):
            return None
        word = self.text[value.start : value.end]
        # Masks and chains of labels are common enough to turn away early.
        if not word.strip(b"*") or (not value.quoted and word.count(b"=") + word.count(b":") > 6):
            return None
        if not value.quoted and (phrase := self._passphrase(value)):
            return phrase
        proof = self._proof_for_literal(value) if value.quoted else self._proof_for_word(value)
        label = self.label
        if proof == Proof.NONE and self._is_surer_here(word, value):
            label = label._replace(proof=Proof.RANDOM if self.name == b"KEY" else Proof.NONE)
        if proof is None or not is_secret(word, label, proof):
            return None
        return value if value.end - value.start < _REACH // 2 else self._read(len(self.text))

    def _read(self, reach: int) -> Value | None:
        text, start = self.text, self.link.end()
        limit = start + reach
        if self.link.lastgroup == "element":
            content = _CONTENT.match(text, start)
            return content and Value(*content.span(1), quoted=True)
        if self.link[0] == b"=" and (separator := _SEPARATORS.get(self.lead[-1:])):
            if braced := _BRACED.match(text, start, start + _REACH):
                return Value(*braced.span(1), quoted=True)
            value = read_value(text, start, limit)
            if value and not value.quoted and (stop := separator.search(text, start, value.end)):
                return value._replace(end=stop.start())
        return read_value(text, start, limit)

    def _passphrase(self, value: Value) -> Value | None:
        """In YAML, INI and properties files, a value runs to the end of its line."""
        if self.link.lastgroup == "assign" and self.label.proof == Proof.NONE:
            phrase = _PHRASE.match(self.text, value.start, value.start + 2 * _REACH)
            if phrase and self._is_entry() and not any(map(_is_long_variable, phrase[0].split())):
                return Value(*phrase.span(), quoted=False) if is_secret(phrase[0]) else None
        return None

    def _proof_for_literal(self, value: Value) -> Proof | None:
        """How much a quoted value must look like a secret here, or None if it cannot be one."""
        name, is_sure = self.name, self.label.proof == Proof.NONE
        match self.link.lastgroup:
            case "element":
                is_named = _NAMES_ELEMENT.search(self.lead) or b"</" in self.link[0]
                if self.link[0].endswith(b"td>"):
                    return Proof.UNUSUAL
                return Proof.NONE if is_named else None
            case "pair" if name.startswith(b"-"):
                return None if self.text[value.start] == ord("-") else Proof.NONE
            case "pair":
                # Two strings side by side are more often items of a list than a name and a value.
                if not self.lead[:-1].rstrip().endswith((b"(", b"{", b"[")):
                    return None
                if name.isupper() and self.text.startswith(b")", value.end + 1):
                    return Proof.NONE
                return Proof.UNUSUAL if is_sure else Proof.RANDOM
            case "call" if _SETS.search(name):
                return Proof.NONE
            case "list":
                return Proof.UNUSUAL
            case "assign" if self.link[0] == b"=" and self.text[value.end] == ord("`"):
                return Proof.UNUSUAL  # The shell runs what stands between backquotes.
            case "call":
                return Proof.UNUSUAL if is_sure else Proof.RANDOM
            case "space" | "prose" | "glued" if not self._is_option():
                if self.label.rule == "password" and is_sure:
                    return Proof.UNUSUAL if self.text[value.end] == ord("`") else Proof.NONE
                return Proof.UNUSUAL if is_sure or self.link.lastgroup == "prose" else Proof.RANDOM
            case "assign" | "wrapped" if _CHOICE.search(self.lead) or b" for " in self.link[0]:
                return Proof.UNUSUAL
        return Proof.NONE

    def _proof_for_word(self, value: Value) -> Proof | None:
        """The same for a bare word, which may well be code, or the next word of a sentence."""
        text, name, kind, link = self.text, self.name, self.link.lastgroup, self.link[0]
        word = text[value.start : value.end]
        if word.startswith((b"=", b":", b"--", b"//")) or (name == b"PASS" and link != b"="):
            return None
        follower = text[value.end : value.end + 1]
        in_call = follower in (b",", b")") and self.lead[-1:] not in _SEPARATORS
        is_setting = link in (b"=", b":-") and not in_call
        if is_code(word, is_setting=is_setting, in_call=in_call):
            return None
        if name == b"passwd" and self.lead.endswith(b"/"):
            return None
        if name == b"PWD" and not self.lead.endswith(b";"):
            return Proof.UNUSUAL  # Outside a connection string, it is the working directory.
        if kind == "block" or (kind == "field" and not in_call):
            return Proof.NONE
        if kind == "wrapped":
            is_alone = _ENDS_LINE.match(text, value.end) and follower != b":"
            return Proof.UNUSUAL if is_alone and b"=" not in word[:-2] else None
        if kind == "space" and self._is_option():
            return Proof.UNUSUAL if is_variable(word) or word.isupper() else Proof.NONE
        if self._is_told(word, value):
            return Proof.NONE
        if kind != "assign":
            return self._proof_in_prose(word)
        if is_setting and (name.isupper() or not is_variable(word)):
            return Proof.NONE
        if word.isdigit():
            return None if len(word) < 4 or (name.isupper() and b"=" in link) else Proof.NONE
        if is_variable(word.rstrip(b"!")) or (name.lower() == b"secret" and b"-" in word):
            return Proof.UNUSUAL if word.rstrip(b"!") == word or not word[:-1].isalpha() else None
        is_entry = _ENDS_LINE.match(text, value.end) and self._is_entry()
        return Proof.NONE if is_entry or self._follows_user() else Proof.UNUSUAL

    def _is_told(self, word: bytes, value: Value) -> bool:
        """Whether a sentence ends by giving a plain word: "the wifi password is sunshine"."""
        return bool(
            self.label.rule == "password"
            and len(word) >= 5
            and _TELLS.search(self.link[0])
            and _ENDS_SENTENCE.match(self.text, value.end)
            and (not self.link[0].startswith(b":") or _OWNER.match(self.lead))
            and not is_description(word)
        )

    def _proof_in_prose(self, word: bytes) -> Proof | None:
        label = self.label
        if word.rstrip(b"!?*").replace(b"-", b"").isalpha() and is_wordy(word):
            return None
        if b"|" in self.link[0] and not self.lead.rstrip(b" *`").endswith(b"|"):
            return None
        if b"=" in word[:-2] or (b"_" in word and is_variable(word)):
            return None
        if self.link.lastgroup == "prose" and label.words != (b"pass",):
            return Proof.UNUSUAL
        is_sure = label.proof == Proof.NONE and (
            label.rule == "password" or not label.words or self.link[0].strip().isdigit()
        )
        return Proof.UNUSUAL if is_sure or self._follows_user() else Proof.RANDOM

    def _is_surer_here(self, word: bytes, value: Value) -> bool:
        """Whether a vague label is plain in its place: `PASS=…`, `VAULT_TOKEN=…`, `pass: "…"`."""
        if len(word) < 5 or word.lower().startswith(b"pass"):
            return False
        if self.link.lastgroup != "assign":
            return self.name in (b"--pass", b"-pass", b"-pw")
        if self.name.isupper() and self.link[0] == b"=":
            return self.name in (b"PASS", b"PW", b"KEY") or (
                self.name.endswith(b"_TOKEN") and self.label.proof == Proof.UNUSUAL
            )
        return self.name in (b"pass", b"pw") and (value.quoted or self._follows_user())

    def _follows_user(self) -> bool:
        """Whether a user's name stands just before, and not a variable that holds one."""
        user = _AFTER_USER.search(self.lead)
        return user is not None and not _is_long_variable(user[1])

    def _is_entry(self) -> bool:
        """Whether the label starts a line of config. Code that assigns with `=` is indented."""
        if not self.name.isascii():
            return True
        margin = _STARTS_LINE.match(self.lead)
        return margin is not None and (b"=" not in self.link[0] or len(margin[1]) < 2)

    def _is_option(self) -> bool:
        """Whether a space ties the label to a value, as it does for a flag or in `.netrc`."""
        if self.name.startswith(b"-") or self.name in _DIRECTIVES:
            return True
        start = self.link.start() - len(self.name)
        return _AFTER_SETTER.search(self.text, max(start - 80, 0), start) is not None


def _is_long_variable(word: bytes) -> bool:
    return len(word) > 3 and is_variable(word)


def _on_line(text: bytes, start: int, end: int) -> Iterator[Finding]:
    covered = start
    for stem in _STEM.finditer(text[start:end].lower()):
        first, last = start + stem.start(), start + stem.end()
        link = LINK.match(text, last, last + 400)
        if first < covered or not link or (link.lastgroup == "glued" and text[last - 1] < 0x80):
            continue
        ahead = before(text, first, 80)
        lead = ahead.rstrip(_NAME_CHARACTERS)
        name_start = first - len(ahead) + len(lead)
        name = text[name_start:last]
        label = label_of(name)
        # A name that begins with the end of an escape is read once the text is decoded.
        if not label or (name_start < first and _IN_ESCAPE.match(text, name_start)):
            continue
        if value := _Mention(text, lead, name, label, link).secret():
            while value:
                covered = value.end
                yield Finding(value.start, value.end, label.rule)
                value = _next_item(text, value, label) if link.lastgroup == "list" else None


def _next_item(text: bytes, previous: Value, label: Label) -> Value | None:
    comma = _NEXT_ITEM.match(text, previous.end)
    value = comma and read_value(text, comma.end(), comma.end())
    return (
        value if value and is_secret(text[value.start : value.end], label, Proof.UNUSUAL) else None
    )


def _on_lines_up_to(text: bytes, start: int, end: int) -> Iterator[Finding]:
    """For links that span lines, whose cue ends below their label."""
    for _ in range(_LINK_LINES + 1):
        yield from _on_line(text, start, end)
        if not start:
            return
        start, end = line_at(text, start - 1)


_STRONG = rf"(?i)(?:(?:{STRONG_STEMS})[\w.-]*|{CJK_STEMS})"
_WEAK = rf"(?i)(?:{WEAK_STEMS})s?(?:(?-i:[A-Z0-9_.-])[\w.-]*)?"
_SPACED = rf"(?:{STRONG_STEMS})[\w.-]*{any_link('space')}\S"
_PROVEN = f"(?:{OPENING})?{NOT_A_WORD}"

MATCHERS = (
    Matcher(
        (
            rf"{_STRONG}{any_link('assign')}\S",
            rf"{_STRONG}{any_link(*QUOTED_LINKS, 'prose', 'space')}{OPENING}",
            rf"{_STRONG}{any_link('prose', 'space')}{NOT_A_WORD}",
            rf"(?:{CJK_STEMS})(?:{OPENING}|{NOT_A_WORD})",
            rf"{_WEAK}{any_link('assign', 'prose', 'space')}{_PROVEN}",
            rf"{_WEAK}{any_link(*QUOTED_LINKS)}{OPENING}{NOT_A_WORD}",
            r"_TOKEN=\S",
            rf"{_STRONG}{any_link('prose')}[A-Za-z]{{5,}}(?:[.,\"\r\n\xe3\xef]|\\)",
            rf"(?i)\W-[\w.-]*{_SPACED}",
            rf"(?i)\W(?:config(?:ure)? set|setx|set -\w+|setenv|ENV)\s+[\w.-]*{_SPACED}",
            rf"(?i)login \S+\s+(?:\d+[:\t]\s*|\+\s*)?[\w.-]*{_SPACED}",
            f"(?:{b'|'.join(_DIRECTIVES).decode()}){any_link('space')}",
        ),
        _on_line,
    ),
    Matcher(
        (
            rf"{_STRONG}{any_link('field', 'element', 'block', 'list')}\S",
            rf"{_STRONG}{any_link('wrapped')}(?:{OPENING}|{NOT_A_WORD})",
            rf"{_WEAK}{any_link('field', 'element', 'block', 'list', 'wrapped')}{_PROVEN}",
        ),
        _on_lines_up_to,
    ),
)
