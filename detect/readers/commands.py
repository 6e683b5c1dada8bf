"""Passwords that the tools in `data/tools.toml` take, and credentials that a command prints."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from seamgate.detect.labels import key_label, place
from seamgate.detect.lexicon import any_of, branching, data, end_of, listed, regex
from seamgate.detect.readers.values import ValueSpan, proposals, read_value
from seamgate.detect.signs import Candidate, CandidateReader, Label

# Arguments are apart by spaces, by a continued line, or as the items of a list.
_GAP = r"""(?:(?:[ \t]|\\\r?\n)++|["'], ?["'](?=-)|["'], ?)"""
_WORD = r"""(?:"[^"\n]*"|'[^'\n]*'|[^\s"'|;&>-][^\s"'|;&]*+)"""
# A command ends with its line or at the next one, and sshpass's own arguments end at ssh.
_ARGUMENTS = r"""(?:[^\n\\|;& ]++|\\\r?\n|\\(?!n)|(?<=[:\w])\\(?=n\w+\.\w{3} )
    |[|;&](?![ |&])| (?!{remote_shells} ))*+"""
_AFTER_NAME = r"""(?:\.exe)?(?= |["'], ?["'])"""
_REACH = 1000
# A line that is all of a shell's or a REPL's answer.
_ANSWER = r"""\s*+(?:Out\[\d+\]: |=> |\$\d+ = (?:0x\w+ )?|string\(\d+\) )?
    (?:b?'([^'"\n]++)'|"([^"\\\n]++)"|(?![#$]|\w++@[\w.-]++:[~/])([^\s"'`\\]++))(?=\r?$|"[,}])"""
_INSPECTS = r"""(?:>>>|In \[\d+\]:|\((?:Pdb|gdb|lldb|byebug)\)|ipdb>|(?:irb|pry)\S*>)
    [ ](?:pp? |print[ (])?[\w.\[\]"'(]*?([\w-]++)["'\])]*+|\["(\w+)"\]=>"""


def readers() -> list[CandidateReader]:
    names = [(any_of(listed(tool["names"])), tool) for tool in data("tools")["tool"]]
    cues = tuple(rf"{name}(?:\.exe)?{_cue(tool)}" for name, tool in names)
    continued = rf"{any_of(name.decode() for name in _tools()[1])} [^\n]*\\\r?\n"
    printers = any_of(
        p if p.endswith("=") else f"{p} " for p in data("lexicon")["words"]["printers"]
    )
    questions = (
        rf"{printers}(?:-[\w-]+ |.%s\S* )*\S*{{stem}}[^\n]{{0,200}}\n",
        r"{credential_printers}[^\n]*\n",
    )
    inspections = (
        r"(?:>>>|\]:|db\)|bug\)|[\d)b]>) [^\n]*{stem}[\w.\"'\])-]*\r?\n|\[\"\w*{stem}\w*\"\]=>"
    )
    return [
        CandidateReader(cues, _arguments, "password", reach=_REACH),
        CandidateReader((continued,), _arguments, "password", lines=20),
        CandidateReader((*questions, inspections), _answers, lines=2),
    ]


def _cue(tool: dict[str, Any]) -> str:
    flags = [*listed(tool.get("flags", [])), *listed(tool.get("joined_flags", []))]
    is_flagged = "position" not in tool and "pattern" not in tool
    return rf"""[ "'](?:[^\n|]*[ "'])?{any_of(flags)}""" if is_flagged else r"""[ "']\S"""


@cache
def _tools() -> tuple[str, dict[bytes, list[tuple[str, str]]]]:
    """A pattern for the tools' names, and for each name what precedes and what ends a password."""
    by_name: dict[bytes, list[tuple[str, str]]] = {}
    for tool in data("tools")["tool"]:
        for name in listed(tool["names"]):
            by_name.setdefault(name.encode(), []).append((_lead(tool), tool.get("until", "")))
    return rf"(?<!\w){{no_flag}}({branching(n.decode() for n in by_name)}){_AFTER_NAME}", by_name


def _lead(tool: dict[str, Any]) -> str:
    leads = [tool["pattern"]] if "pattern" in tool else []
    for flag in listed(tool.get("flags", [])):
        # Only a dash and one letter, or a flag that ends in a colon, can run on into its value.
        is_joinable = flag.endswith(":") or (len(flag) == 2 and flag[0] == "-")
        leads.append(
            f"{_GAP}(?!{{dashed_words}}\\b){any_of([flag])}(?:{_GAP}|=){'?' * is_joinable}"
        )
    for flag in listed(tool.get("joined_flags", [])):
        leads.append(rf"""{_GAP}(?!{{dashed_words}}\b){any_of([flag])}(?!["'], ?["'\w])""")
    if "position" in tool:
        skipped = rf"(?:(?: +-\S++)*+ +{_WORD},?){{{tool['position'] - 1}}}"
        leads.append(rf"\A{skipped}(?: +-\S++)*+ +")
    separator = tool.get("after_user")
    user = rf"""["']?[^\s"'{separator}]{{0,100}}+{separator}""" if separator else ""
    return f"(?:{'|'.join(leads)}){user}"


def _arguments(text: bytes, start: int, end: int) -> Iterator[Candidate]:
    names, by_name = _tools()
    read_to: dict[bytes, int] = {}
    for tool in regex(names).finditer(text, start, end):
        # A tool's name can be its own argument, as in `mysql -h mysql`.
        if tool.start() < read_to.get(tool[1], 0):
            continue
        arguments = text[tool.end() : end_of(_ARGUMENTS, text, tool.end(), tool.end() + _REACH)]
        read_to[tool[1]] = tool.end() + min(len(arguments), _REACH // 2)
        description = f"{tool[1].decode()} takes a password there."
        label = place("tool's argument", "password", "sure label", description)
        for pattern, until in by_name[tool[1]]:
            for lead in regex(pattern).finditer(arguments):
                origin, at = tool.end() + lead.start(), tool.end() + lead.end()
                if value := _argument(text, origin, at, until.encode()):
                    yield from proposals(text, label, value, origin, "option")


def _argument(text: bytes, origin: int, at: int, until: bytes) -> ValueSpan | None:
    """The value at `at`, which in `-u 'bob:a b c'` is the rest of a literal."""
    if opened := regex(r"""["'][^\s"',]*[:%]\Z""").search(text, origin, at):
        whole = read_value(text, opened.start())
        if whole and whole.kind == "quoted" and whole.end > at:
            return ValueSpan(at, whole.end, whole.kind)
    value = read_value(text, at)
    stop = text.rfind(until, at, value.end) if value and until else -1
    return ValueSpan(value.start, stop, value.kind) if value and stop > value.start else value


def printed_label(command: bytes) -> Label | None:
    """The label of the credential that a command prints, if it prints one and no more."""
    if regex(r"(?<![\w-]){credential_printers}(?![\w-]){to_terminal}").search(command):
        return key_label(b"password")
    for printer in regex(r"(?<![\w-]){printers}{printed_name}{to_terminal}").finditer(command):
        if label := key_label(printer[1]):
            return label
    return None


def answer(text: bytes, start: int, label: Label, *facts: str) -> Iterator[Candidate]:
    """The candidate on the first line from `start` that is not blank."""
    if line := regex(_ANSWER).match(text, start):
        kind = "bare" if line.lastindex == 3 else "quoted"
        yield Candidate(label, *line.span(line.lastindex or 0), start, (kind, "answer", *facts))


def _answers(text: bytes, start: int, end: int) -> Iterator[Candidate]:
    for line in regex(r"^[^\n]{1,400}+(?=\n)").finditer(text, start, end):
        if label := printed_label(line[0]):
            yield from answer(text, line.end(), label)
        elif shown := regex(rf"(?:{_INSPECTS})\r?\Z").search(line[0]):
            label = key_label(shown[shown.lastindex or 0])
            yield from answer(text, line.end(), label, "inspected") if label else ()
