"""Values that follow a label, tied to it by one of the links in `data/links.toml`."""

from collections.abc import Iterator, Sequence
from functools import partial
from string import ascii_letters, digits
from typing import Any, NamedTuple

from seamgate.detect.labels import LONGEST_NAME, label_of
from seamgate.detect.lexicon import data, end_of, regex
from seamgate.detect.readers.values import ValueSpan, proposals, read_value
from seamgate.detect.signs import TOKEN, Candidate, CandidateReader, Label, is_masked

_NAME_CHARACTERS = f"{ascii_letters}{digits}_.-".encode()
_NAME_END = r"(?<=[\x80-\xff])|(?![a-z]|[A-Z]{5}|--)(?:[\w.-]{1,40}+(?![\w.-]))?"
# In config files a value runs to the end of its line, and in an argument to the closing quote.
_PHRASE = r"""(?:[A-Za-z0-9]++(?: [A-Za-z0-9]++!?){1,23}+|{ideograph}{1,12}+[\w!@#]*\d{3}[\w!@#]*+)
    (?=[ \t]*(?:\r?$| #|["';\xe3\xef]))"""
# Weaker labels are common in code, so their cues go by the value too.
_CUES = (
    r"(?i:{sure_stems}){name_end}[ \t#]",
    r"""{strong}{name_end}(?: *[^\w\s#(),;-]| +[(-]| is | was | string
        | *[(),;][^\n]{0,99}{value_sign})""",
    r"(?:[\w.-]|(?i:user|login)[^\n]{0,50}){strong}{name_end}[ \t]",
    "{foreign}",
    r"{weak}{name_end}[^\w\n][^\n]{0,80}{unusual}{word_end}",
    r"(?i:{key_stems}){name_end}[^\w\n][^\n]{0,80}{generated}{word_end}",
    r"[^A-Z](?i:{other_stems}){name_end}[^\w\n][^\n]{0,80}{generated}{word_end}",
)
_WRAPPING_GROUPS = ("strong_stems", "weak_stems", "key_stems")
_REACH, _LONG = 160, 12

Link = dict[str, Any]


class Choice(NamedTuple):
    """Links of which the first that matches counts, after the labels of some groups."""

    pattern: str
    links: list[Link]
    groups: Sequence[str]

    @classmethod
    def of(cls, links: list[Link], groups: Sequence[str]) -> "Choice":
        choices = (f"(?i:{link['pattern']})(?={link.get('needs', '')})()" for link in links)
        return cls("|".join(choices), links, groups)


def readers() -> list[CandidateReader]:
    links = data("links")["link"]
    wrapping = [link for link in links if link.get("wraps")]
    usual = [link for link in links if not link.get("wraps") and "also_after" not in link]
    others = [Choice.of([link], link["also_after"]) for link in links if "also_after" in link]
    across = "|".join(f"(?i:{link['pattern']}){link.get('needs', '.')}" for link in wrapping)
    # One cue for all three groups would have more words than Hyperscan can look for quickly.
    cues = tuple(f"(?i:{{{group}}}){{name_end}}(?:{across})" for group in _WRAPPING_GROUPS)
    read = partial(_read, [Choice.of(usual, ["stems"]), *others])
    return [
        CandidateReader(_CUES, read, reach=_REACH, ahead=False, yields_to=TOKEN),
        CandidateReader(cues, partial(_read, [Choice.of(wrapping, _WRAPPING_GROUPS)]), lines=5),
    ]


def _read(choices: list[Choice], text: bytes, start: int, end: int) -> Iterator[Candidate]:
    lowered, stems, read_to = text[start:end].lower(), regex("{stems}"), start
    while stem := stems.search(lowered, read_to - start):
        read_to = start + stem.end()
        if not (name := regex(_NAME_END).match(text, read_to)):
            continue
        name_end = read_to = name.end()
        label, origin = _label(text, start + stem.start(), name_end)
        if not label:
            continue
        for pattern, links, groups in choices:
            if label.facts.isdisjoint(groups):
                continue
            if not (tie := regex(pattern).match(text, name_end, name_end + 400)):
                continue
            link = links[(tie.lastindex or 0) - 1]
            if value := _value(text, label, origin, link, tie.end()):
                for candidate in proposals(text, label, value, origin, link["name"]):
                    yield candidate
                    # A long secret is not searched for labels, which keeps this linear.
                    is_long = candidate.end - candidate.start >= _LONG and "also_after" not in link
                    if is_long and is_masked(text, candidate):
                        read_to = max(read_to, candidate.end)
                # What is near the label matters no more once a secret has ended the entry.
                if read_to > name_end and text[read_to : read_to + 1] in b'\r\n"':
                    break


def _label(text: bytes, stem: int, end: int) -> tuple[Label | None, int]:
    """The label whose word starts at `stem`, and where its name starts."""
    low = max(stem - LONGEST_NAME, 0)
    start = low + len(text[low:stem].rstrip(_NAME_CHARACTERS))
    # A line's number is no part of a name, and one dash at its start is a diff's mark.
    if text[start - 1 : start] in b"\n" and b"-" in text[start:stem]:
        start = min(end_of("{margin}", text, start), stem)
    name = text[start:end]
    # In prose, the word before belongs to the name: "cache key", "sudo password".
    if name.isalpha() and text[start - 1 : start] == b" ":
        ahead = text[max(start - 20, 0) : start - 1]
        previous = ahead[len(ahead.rstrip(_NAME_CHARACTERS)) :].lstrip(b"-")
        if regex(r"(?!{log_levels})[A-Za-z]{2,}").fullmatch(previous) and (
            label := label_of(b"%b %b" % (previous, name))
        ):
            return label, start
    return label_of(name), start


def _value(text: bytes, label: Label, origin: int, link: Link, at: int) -> ValueSpan | None:
    if "value" in link:
        delimited = regex(link["value"]).match(text, at)
        return delimited and ValueSpan(*delimited.span(), "quoted")
    if link["name"] == "assignment" and (phrase := regex(_PHRASE).match(text, at, at + 320)):
        candidate = Candidate(label, *phrase.span(), origin, ("bare", "assignment"))
        if is_masked(text, candidate):
            return ValueSpan(*phrase.span(), "bare")
    value = read_value(text, at)
    # In a query or a connection string, the separator before a name also ends its value.
    is_listed = origin > 1 and text[origin - 1] in b"?&;" and text[origin - 2 : origin] != b"\n;"
    if value and is_listed and value.kind == "bare" and text[at - 1] == ord("="):
        stop = text.find(text[origin - 1 : origin].replace(b"?", b"&"), at, value.end)
        return ValueSpan(value.start, stop, "bare") if stop > value.start else value
    return value
