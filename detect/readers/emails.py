"""Email addresses. A text can hold thousands, so the plain ones are reported without weighing."""

from collections.abc import Iterator
from functools import lru_cache
from string import ascii_letters, digits

from seamgate.detect.finding import Finding
from seamgate.detect.labels import place
from seamgate.detect.lexicon import regex, terms
from seamgate.detect.signs import Candidate, CandidateReader

_DOMAIN = r"@(?:[A-Za-z0-9\x80-\xd3-]{1,63}+\.){1,8}([A-Za-z]{2,24}+)(?![\w(]|-\w)(:?)"
# An escape before an address is not part of it.
_LOCAL_PART = r"""(?:\\(?:[nrtbf]|u\w{4})|%[0-9A-F]{2}|%[sdv]|[._+'-])*+
    (?<!.%)({letter}(?:{letter}|[._+-]|%(?![0-9A-F]{2})|'(?=[a-z]))*+) ?\Z"""
_PLAIN = f"{ascii_letters}{digits}._+-".encode()


def readers() -> list[CandidateReader]:
    return [CandidateReader((r"@[A-Za-z0-9\x80-\xd3.-]+\.[A-Za-z]{2}",), _read, "email")]


@lru_cache(maxsize=256)
def _is_top_level(domain: bytes) -> bool:
    domain = domain.lower()
    return domain in terms("top_level") or (len(domain) == 2 and domain not in terms("file_types"))


def _read(text: bytes, start: int, end: int) -> Iterator[Candidate | Finding]:
    around = text[max(start - 200, 0) : end].lower()
    is_plain = not any(word in around for word in terms("remote_shells", "nobody"))
    new = tuple.__new__
    for domain in regex(_DOMAIN).finditer(text, start, end):
        at, last = domain.span()
        word = text[at - 64 if at > 64 else 0 : at]
        lead = word.rstrip(_PLAIN)
        first = at - len(word) + len(lead)
        if lead[-1:] not in b' \n\t"<,=(' or not text[first : first + 1].isalnum():
            if not (local := regex(_LOCAL_PART).search(word)):
                continue
            first = at - len(word) + local.start(1)
        elif is_plain and not domain[2] and _is_top_level(domain[1]):
            yield new(Finding, (first, last, "email"))
            continue
        label = place("address", "email", "certain", "It has the form of an email address.")
        facts = () if _is_top_level(domain[1]) else ("rare domain",)
        yield Candidate(label, first, domain.end(1), first, facts)
