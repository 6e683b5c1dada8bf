"""One mention of a label in a text: what value it leads to, and whether that is a secret.

The same word may be a password in one place and a variable in another, so the link and what
stands around it decide how much the value must look like a secret.
"""

import re
from typing import NamedTuple

from seamgate.processors.redaction.detect.finding import regex
from seamgate.processors.redaction.detect.homonyms import is_homonym
from seamgate.processors.redaction.detect.labels import Label, Proof
from seamgate.processors.redaction.detect.literals import (
    Value,
    is_code,
    is_description,
    is_variable,
    read_value,
)
from seamgate.processors.redaction.detect.shapes import is_jumbled, is_wordy
from seamgate.processors.redaction.detect.values import is_joined_passphrase, is_secret

# Commands and directives that take a name, a space and a value.
SETTERS = r"config(?:ure)? set|setx|set -\w+|setenv|ENV"
DIRECTIVES = (b"requirepass", b"masterauth", b"rootpw", b"bindpw", b"auth_pass")

# How far a bare value is read in order to judge it, which keeps `a=a=a=…` linear.
_REACH = 160

# What may precede a label. A margin is line numbers, grep's file names, a diff mark or a comment.
_MARGIN = r"(?:[ \t+]*\S*\d(?:[:|\t-]|→| │) ?){0,2}[+<>#-]?"
_STARTS_LINE = regex(rf"{_MARGIN}([ \t]*)(?:- )?\Z")
# In a tool's arguments or result, a file's first line follows the quote that opens its text.
# In Chinese prose, a pasted line follows a colon.
_OPENS_FILE = regex(r"(?i).*(?:(?:content|text|string|str|command|stdout|output)\": ?\"|：)")
_OPENS_ARGUMENT = regex(r"(?: -[A-Zabd-z]| --?[a-z][\w-]+|Environment)[ =][\"']\Z")
_OPENS_ITEM = regex(rf"{_MARGIN} +(?:- )?\"\Z")
_OWNER = regex(
    rf"(?i)(?:{_MARGIN}|.*\b(?:my|our|sudo|root|admin|wi-?fi|ssh|db|database|login|default) )\Z"
)
_SETTER = regex(rf"\b(?:{SETTERS}|login \S+(?:\s+\d+[:\t])?)\s+\+?\s*\Z")
_USER = regex(
    r"(?i)(?:\b(?:user(?:name)?|login)|user(?:name)?(?=:\w)|账号|帐号|用户名)"
    r"(?:[:=] ?| |：)(?!and |with )`?([\w.@-]{3,}+)`?"
    r"(?:, ?| |，|\r?\n(?: *\d+[:\t]|\+)? *)(?:and |/ )?\Z"
)
_USER_MEMBER = regex(r"\"user(?:name)?\": ?\"[\w.@-]+\", ?\"\Z")
_POSSESSIVE = regex(r"(?i)(?:\b(?:my|our|your) |我的 ?)(?:(?!cache|public|gpg|primary)\w+ )?\Z")
_TAG = regex(r"(?i)(?:<|<\w+:|(?:name|key)=[\"'])\Z")
_SETTING_CALL = regex(r"\.(?:[sS]et\w*|put)\([\"']?\Z")
_ENDS_CALL = regex(r"[\"'] ?\)")
_FIELD_NAME = regex(r"[a-z_]*(?:pass|pwd|token|secret)[A-Za-z_]*\d?\Z")
_GIVEN_WITH = regex(r"\bwith (?:the )?\Z")
_BRANCH = regex(r"(?:\? ?|\bcase )[\"']\Z")

_SETTING_METHOD = regex(r"(?:\A|\.)(?:[sS]et|[wW]ith)\w+\Z|\.password\Z|\APASSWORD\Z")
# The label is one choice of several: "password" | "radio".
_AMONG_LITERALS = regex(r"[\"'`] *(?:\||or )")
_TELLING_LINK = regex(r" (?:is|was)\b|\A(?::| =) |是|为")

# Values that are neither literals nor single words.
_PHRASE = regex(
    r"(?:[A-Za-z0-9]++(?: [A-Za-z0-9]++!?){2,23}+|[a-z]{4,}+ [a-z]{3,}+"
    r"|(?:[\xe4-\xe9][\x80-\xbf]{2}){1,12}+[\w!@#]*\d{3}[\w!@#]*+)"
    r"(?=[ \t]*(?:\r?$| #|[\"'\xe3\xef]))"
)
# In `PGPASSWORD=hunter2 psql shop`, the rest is a command.
_BEFORE_COMMAND = regex(r"(?=\w{6})[A-Za-z]*\d")
_SMALL_WORD = regex(r"(?i)\b(?:the|an?|of|in|on|or|and|it|this|that|you|by|as)\b")
_ELEMENT_CONTENT = regex(
    r"((?<=CDATA\[)[^\"\n]{1,200}?(?=\]\]>)|(?:[^<>\"\n\\]|\\(?!n))*?[^\s<>\"\\])"
    r"(?:\s{1,9}(?:\d+[:\t]|\+)?\s{0,80})?(?:</|\]\]>)"
)
_GO_LIST = regex(r"\[((?=[^\]]{0,200}\d)[\w+/=.-]{8,200}+)\](?![^\s\]])")
_ODBC_BRACES = regex(r"\{([^}\"\n]*[^\w}\"\n][^}\"\n]*)\}")

_UNCLOSED = regex(
    r"\w++(?:\(\w++(?![^\n]{0,160}\))|\[\w++(?![^\n\"]{0,160}\])|<\w++(?![^\n\"]{0,160}>)"
    r"|\{\w++(?![^\n\"]{0,160}\}))(?<=\d)(?![^\s\"\\\xe3\xef])"
)
_CODE_SIGN = regex(r"[.(\[]")
_RECORD = regex(r"[A-Z]\w+[{\[][^()]*\Z")
_NUMBERED = regex(r"[a-z0-9_]*\d\d[a-z_]*\Z")

# What may follow a value.
_ENDS_LINE = regex(r"[ \t]*(?:\r?$|[ \t]#|[\"'`]|\\[rn]|[\xe3\xef])")
_ENDS_SENTENCE = regex(r"[.,]?(?:\r?$|[\"\xe3\xef]|\\[rn])|\. ")
_ENDS_ROW = regex(r" +\|(?:\r?$|\\[rn])")
_CLAUSE = regex(r", [a-z]+ [a-z]")
_ENDS_PARAMETER = regex(r"&|#[a-z/-]*(?![^\s\"'])")
_SEPARATORS = {b"?": _ENDS_PARAMETER, b"&": _ENDS_PARAMETER, b";": regex(";")}


class Mention(NamedTuple):
    text: bytes
    lead: bytes
    """What precedes the name on its line."""
    name: bytes
    label: Label
    link: re.Match[bytes]

    def secret(self) -> Value | None:
        value, rest = self._value(), self.link.start()
        if not value or is_jumbled(self.text[value.start : min(value.end, value.start + _REACH)]):
            return value
        return None if is_homonym(self.lead, self.name, self.text[rest : rest + _REACH]) else value

    def _value(self) -> Value | None:
        if not (value := self._read(_REACH)):
            return self._passphrase()
        word = self.text[value.start : value.end]
        if self.lead.endswith(b"://") and b"@" in word:
            return None  # A user's name in a URL, whose own rule knows where the password ends.
        if value.quoted:
            proof = self._proof_for_literal(word, value)
        elif word.count(b"=") + word.count(b":") > 6:
            return None  # A chain of labels, each of which is read in its turn.
        elif phrase := self._passphrase():
            return phrase
        else:
            proof = self._proof_for_word(word, value)
        if proof is None or not is_secret(word, self._label_here(word, value), proof):
            return None
        return value if len(word) < _REACH // 2 else self._read(len(self.text))

    def _read(self, reach: int) -> Value | None:
        text, start = self.text, self.link.end()
        if self.link.lastgroup == "element":
            content = _ELEMENT_CONTENT.match(text, start)
            return content and Value(*content.span(1), quoted=True)
        if self.link[0] == b":" and (listed := _GO_LIST.match(text, start)):
            return Value(*listed.span(1), quoted=True)
        value = read_value(text, start, start + reach)
        if self.link[0] == b"=" and (separator := _SEPARATORS.get(self.lead[-1:])):
            if braced := _ODBC_BRACES.match(text, start, start + _REACH):
                return Value(*braced.span(1), quoted=True)
            if value and not value.quoted and (stop := separator.search(text, start, value.end)):
                return value._replace(end=stop.start())
        return value

    def _passphrase(self) -> Value | None:
        """In YAML, INI and properties files, a value runs to the end of its line.

        In a quoted argument, it runs to the closing quote.
        """
        if self.link.lastgroup != "assign" or self.label.proof != Proof.NONE:
            return None
        phrase = _PHRASE.match(self.text, self.link.end(), self.link.end() + 2 * _REACH)
        if not phrase or _SMALL_WORD.search(phrase[0]):
            return None
        is_quoted = _OPENS_ARGUMENT.search(self.lead) or _OPENS_ITEM.match(self.lead)
        is_argument = is_quoted and self.link[0] == b"="
        if not (is_argument or (self._is_entry() and not self.text.startswith(b"'", phrase.end()))):
            return None
        is_command = self.link[0] == b"=" and _BEFORE_COMMAND.match(phrase[0])
        parts = phrase[0].split()
        if is_command or any(map(_is_long_variable, parts)):
            return None
        if len(parts) == 2 and self.link[0] != b"=":
            return None  # More often a remark: "password: case sensitive".
        return Value(*phrase.span(), quoted=False) if is_secret(phrase[0], self.label) else None

    def _label_here(self, word: bytes, value: Value) -> Label:
        """A vague label can be plain in its place: `PASS=…`, `VAULT_TOKEN=…`, `pass: "…"`."""
        name, label = self.name, self.label
        if label.proof == Proof.NONE or len(word) < 5 or word.lower().startswith(b"pass"):
            return label
        if label.proof == Proof.NOT_AN_ID and (
            _POSSESSIVE.search(self.lead) or _USER_MEMBER.search(self.lead)
        ):
            return label._replace(proof=Proof.RANDOM)
        if self.link.lastgroup != "assign":
            is_flag = name in (b"--pass", b"-pass", b"-pw")
            is_plain = is_flag or (name in (b"pass", b"pw") and self._follows_user())
        elif name.isupper() and self.link[0] == b"=":
            if name == b"KEY":
                return label._replace(proof=Proof.RANDOM)
            is_token = name.endswith(b"_TOKEN") and label.proof == Proof.UNUSUAL
            is_plain = is_token or name in (b"PASS", b"PW")
        else:
            is_plain = name in (b"pass", b"pw") and (value.quoted or self._follows_user())
        return label._replace(proof=Proof.NONE) if is_plain else label

    def _proof_for_literal(self, word: bytes, value: Value) -> Proof | None:
        """How much a quoted value must look like a secret here, or None if it cannot be one."""
        name, link, is_sure = self.name, self.link[0], self.label.proof == Proof.NONE
        doubt = Proof.UNUSUAL if is_sure else Proof.RANDOM
        # The shell runs what stands between backquotes, and Markdown shows it as code.
        is_backquoted = self.text[value.end] == ord("`")
        match self.link.lastgroup:
            case "element" if link.endswith(b"td>"):
                return Proof.UNUSUAL
            case "element":
                return Proof.NONE if _TAG.search(self.lead) or b"</" in link else None
            case "pair" if link.startswith(b","):
                # A constant that is set names a setting. Any other is a password already.
                is_constant = name.rpartition(b".")[2].isupper()
                return Proof.NONE if is_constant and _SETTING_CALL.search(self.lead) else None
            case "pair" if name.startswith(b"-"):
                return None if self.text[value.start] == ord("-") else Proof.NONE
            case "pair":
                # Two strings side by side are more often items of a list than a name and a value.
                if not self.lead[:-1].rstrip(b" \tbu").endswith((b"(", b"{", b"[")):
                    return None
                is_set = name.isupper() or _SETTING_CALL.search(self.lead)
                if is_set and _ENDS_CALL.match(self.text, value.end):
                    return Proof.NONE
                return None if _FIELD_NAME.match(word) else doubt
            case "call" if _SETTING_METHOD.search(name):
                return Proof.NONE
            case "call":
                return None if _FIELD_NAME.match(word) else doubt
            case "code" | "prose" if _AMONG_LITERALS.match(link):
                return Proof.UNUSUAL
            case "list":
                return Proof.UNUSUAL
            case "space" | "prose" | "glued" if not self._is_option():
                is_told = bool(_TELLING_LINK.search(link) or _GIVEN_WITH.search(self.lead))
                is_given, joined = is_told or self._follows_user(), word.replace(b" ", b"")
                if is_given and self.label.rule == "password" and not is_description(joined):
                    return Proof.NONE
                if self.label.rule == "password" and is_sure and not is_backquoted:
                    return Proof.NONE
                return Proof.UNUSUAL if self.link.lastgroup == "prose" else doubt
            case "assign" | "wrapped":
                if (
                    (link == b"=" and is_backquoted)
                    or b" for " in link
                    or _BRANCH.search(self.lead)
                ):
                    return Proof.UNUSUAL
        return Proof.NONE

    def _proof_for_word(self, word: bytes, value: Value) -> Proof | None:
        """The same for a bare word, which may well be code, or the next word of a sentence."""
        follower = self.text[value.end : value.end + 1]
        in_call = follower in (b",", b")") and not self._is_outside_code(value)
        is_setting = (self.link[0] in (b"=", b":-") or self._is_default(word)) and not in_call
        if word.startswith(b"=") and self.name.isupper() and is_setting and self._is_entry():
            return Proof.UNUSUAL  # No comparison starts a line.
        if word.startswith((b"=", b":", b"--", b"//", b"AWS4-")):
            return None
        # An argument of a command is no expression either.
        is_argument = self.link.lastgroup == "space" and self._is_option()
        is_literal = is_argument and not word.startswith(b"-")
        # Code closes its brackets, and a Chinese label leads to code only with a call or a member.
        is_text = _UNCLOSED.match(self.text, value.start) or not (
            self.name.isascii() or _CODE_SIGN.search(word)
        )
        if not is_text and is_code(word, is_setting=is_setting or is_literal, in_call=in_call):
            return None
        match self.link.lastgroup:
            case "block":
                return Proof.NONE
            case "field" if not in_call:
                return Proof.NONE
            case "wrapped":
                end = (self._read(len(self.text)) or value).end  # It may run past `_REACH`.
                is_alone = _ENDS_LINE.match(self.text, end) and follower != b":"
                return Proof.UNUSUAL if is_alone and b"=" not in word[:-2] else None
            case "space" if is_argument:
                return Proof.UNUSUAL if is_variable(word) or word.isupper() else Proof.NONE
            case _ if self._is_told(word, value):
                return Proof.NONE
            case "assign":
                return self._proof_when_assigned(word, value, is_setting=is_setting)
        return self._proof_in_prose(word, value)

    def _proof_when_assigned(self, word: bytes, value: Value, *, is_setting: bool) -> Proof | None:
        name = self.name
        if name == b"PWD" and not self.lead.endswith(b";"):
            return Proof.UNUSUAL  # Outside a connection string, it is the working directory.
        if is_setting and (name.isupper() or not is_variable(word)):
            return Proof.NONE
        if word.isdigit():
            is_constant = name.isupper() and b"=" in self.link[0]
            return None if is_constant or len(word) < 4 else Proof.NONE
        if word.endswith(b"!") and word[:-1].isalpha() and is_variable(word):
            return None  # A type that is never null.
        if is_variable(word) or (name.lower() == b"secret" and b"-" in word):
            return Proof.UNUSUAL
        is_entry = _ENDS_LINE.match(self.text, value.end) and self._is_entry()
        return Proof.NONE if is_entry or self._follows_user() else Proof.UNUSUAL

    def _proof_in_prose(self, word: bytes, value: Value) -> Proof | None:
        label, link = self.label, self.link[0]
        is_word = word.lstrip(b"*").rstrip(b"!?*").replace(b"-", b"").isalpha() and is_wordy(word)
        is_name = b"=" in word[:-2] or (b"_" in word and is_variable(word))
        is_pipe = b"|" in link and not self.lead.rstrip(b" *`").endswith(b"|")
        is_last = _ENDS_LINE.match(self.text, value.end) and label.rule == "password"
        if is_last and len(word) > 4 and not is_description(word) and self._follows_user():
            return Proof.NONE
        if is_last and not label.words and is_joined_passphrase(word.replace(b"_", b"-")):
            return Proof.NONE
        is_cell = b"|" in link and not is_pipe and _ENDS_ROW.match(self.text, value.end)
        if is_cell and len(word) > 5 and word.islower() and not is_description(word):
            return Proof.NONE
        if (is_word and not is_joined_passphrase(word)) or is_name or is_pipe:
            return None
        if self.link.lastgroup == "prose" and label.words != (b"pass",):
            return Proof.UNUSUAL
        # A space alone is a link after "password", a Chinese label, or a router's `secret 0`.
        is_linked = label.rule == "password" or not label.words or link.strip().isdigit()
        if (is_linked and label.proof == Proof.NONE) or self._follows_user():
            return Proof.UNUSUAL
        return Proof.RANDOM

    def _is_outside_code(self, value: Value) -> bool:
        """Whether a comma after a value belongs to a URL, to a list of options or to a sentence."""
        if self.lead[-1:] in _SEPARATORS:
            return True
        is_option = self.lead.endswith(b",") or b" --set" in self.lead or _RECORD.search(self.lead)
        is_cited = self.name.isupper() and _CLAUSE.match(self.text, value.end) is not None
        return b"(" not in self.lead and bool(is_option or is_cited)

    def _is_default(self, word: bytes) -> bool:
        """Whether the word is a variable's default, as in `${DB_PASSWORD:=hunter}`."""
        is_slot = self.lead.endswith(b"${") and (self.name.isupper() or b"." in self.name)
        return is_slot and self.link[0] in (b":", b":=") and word[:1].isalpha()

    def _is_told(self, word: bytes, value: Value) -> bool:
        """Whether a sentence ends by giving a plain word: "the wifi password is sunshine"."""
        return bool(
            self.label.rule == "password"
            and len(word) >= 4
            and _TELLING_LINK.search(self.link[0])
            and _ENDS_SENTENCE.match(self.text, value.end)
            and (not self.link[0].startswith((b":", b" =")) or _OWNER.match(self.lead))
            and (_NUMBERED.match(word) or (len(word) >= 5 and not is_description(word)))
        )

    def _is_entry(self) -> bool:
        """Whether the label starts a line of config. Code that assigns with `=` is indented."""
        if not self.name.isascii():
            return True
        opening = _OPENS_FILE.match(self.lead)
        margin = _STARTS_LINE.match(self.lead, opening.end() if opening else 0)
        return margin is not None and (b"=" not in self.link[0] or len(margin[1]) < 2)

    def _is_option(self) -> bool:
        """Whether a space ties the label to a value, as it does for a flag or in `.netrc`."""
        # One dash at the start of a line is a diff's mark.
        margin = _STARTS_LINE.match(self.lead)
        if self.name.startswith(b"--" if margin and not margin[1] else b"-"):
            return True
        if self.name in DIRECTIVES:
            return True
        start = self.link.start() - len(self.name)
        return _SETTER.search(self.text, max(start - 80, 0), start) is not None

    def _follows_user(self) -> bool:
        """Whether a user's name stands just before, and not a variable that holds one."""
        start = self.link.start() - len(self.name)
        user = _USER.search(self.text, max(start - 80, 0), start)
        return user is not None and not _is_long_variable(user[1])


def _is_long_variable(word: bytes) -> bool:
    return len(word) > 3 and is_variable(word)
