"""Streams a session's held records from the admin API, a short connection at a time."""

from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from seamgate.cli.access import Access
from seamgate.cli.terminal import by_name, counted
from seamgate.otlp.batch import Record, Signal
from seamgate.processors.gate.history import START
from seamgate.service.admin import release_preview
from seamgate.service.admin.listing import StoredSession
from seamgate.service.admin.release_preview import Approval, Copy, Spot, Spots

# The first page is small, so that it shows at once.
_FIRST_PAGE, _PAGE_RECORDS, _PAGE_BYTES = 512, 2048, 4 << 20
_GAP = "later records never arrived, and may have begun a new run"


class Held(Struct, gc=False):
    number: str
    seq: int | None
    time: int
    signal: Signal
    covered: bool
    """Whether feedback would release it."""
    forms: list[tuple[list[str], Record]]
    """What each exporter would get. There is one form, unless pipelines redact differently."""


class Transcript:
    """What a session held when it was opened. The counts and `approval` grow as it is read."""

    def __init__(self, access: Access, session: StoredSession, *, confirming: bool = False) -> None:
        """If `confirming`, it covers what doubt kept back, where there is any."""
        self._access = access
        with access.admin() as admin:
            self.outlook, [self.session] = admin.outlook(session.key), admin.describe([session])
        reach = self.outlook.reach
        self._confirms = confirming and bool(session.kept_back) and self.outlook.is_sending
        self._covers = reach.may_confirm if self._confirms else reach.would_release
        self.refusal = "" if self._confirms else self.outlook.refusal
        """Why a person cannot share it, if they cannot."""
        self._rules = access.own_rules(beside_gateway=not self.refusal)
        self.approval = Approval()
        self.covered = self.local = self.behind_gap = self.withheld = 0
        self.findings: Counter[str] = Counter()

    @property
    def would_release(self) -> int:
        return self.covered if self.outlook.is_sending else 0

    def records(self, *, local_too: bool = False) -> Iterator[Held]:
        page: list[Spot] = []
        size, most, reach = 0, _FIRST_PAGE, self.outlook.reach
        for spot in self._spots():
            if not (covered := self._covers(at := spot.at)):
                self.local += 1
                self.behind_gap += reach.is_behind_gap(at) and not reach.is_kept_back(at)
            if covered or local_too:
                page.append(spot)
                size += spot.size
            if len(page) >= most or size >= _PAGE_BYTES:
                yield from self._read(page)
                page, size, most = [], 0, _PAGE_RECORDS
        yield from self._read(page) if page else ()

    def headline(self) -> str:
        if self._confirms:
            return f"Confirming would release {counted(self.would_release)}."
        return f"Feedback now would release {counted(self.would_release)}."

    def notes(self, hint: str = "") -> Iterator[str]:
        """`hint` says how to see the records that would stay."""
        session, outlook = self.session, self.outlook
        if not outlook.is_sending:
            yield outlook.refusal
        if self.findings:
            yield f"Redacted in them: {by_name(self.findings)}."
        if self.local:
            which = "besides" if self._confirms or session.kept_back else "of earlier runs"
            yield f"{counted(self.local)} {which} would stay local.{hint}"
        if session.kept_back and not self._confirms:
            yield (
                f"Doubt has kept back {counted(session.kept_back)} from feedback that was given: "
                f"{_GAP}. `seamgate feedback` shows them, and asks whether to send them."
            )
        if self.behind_gap:
            yield f"Doubt would keep back {counted(self.behind_gap)} from feedback now: {_GAP}."
        if self.withheld:
            yield f"Today's rules would withhold {counted(self.withheld)} more."
        if waiting := session.queued + session.set_aside:
            yield f"Not shown: {counted(waiting)} queued or set aside, which need no more feedback."

    def _spots(self) -> Iterator[Spot]:
        key, through_chunk = self.session.key, self.outlook.through_chunk
        from_seq: int | None = START.seq
        while from_seq is not None:
            with self._access.admin() as admin:
                step, from_seq = admin.next_spots(key, through_chunk, from_seq)
            yield from step

    def _read(self, page: list[Spot]) -> Iterator[Held]:
        has_seqs, for_approval = self.session.has_seqs, not self.refusal
        with self._access.admin() as admin:
            found = admin.read(Spots(page), for_approval=for_approval)
        if self._rules:
            release_preview.refresh(found, self._rules, for_approval=for_approval)
        for spot, copies in zip(page, found, strict=True):
            forms, covered = _forms_of(copies), self._covers(spot.at)
            if covered and copies:
                self.covered += bool(forms)
                self.withheld += not forms
                for rule, count in ((forms and forms[0][1].findings) or {}).items():
                    self.findings[rule] += count
                if for_approval:
                    self.approval.add(spot, copies)
            if forms:
                number, seq = spot.number(has_seqs=has_seqs), spot.at.seq if has_seqs else None
                yield Held(number, seq, spot.at.time, spot.signal, covered, forms)


def _forms_of(copies: list[Copy]) -> list[tuple[list[str], Record]]:
    forms: list[tuple[list[str], Record]] = []
    for copy in copies:
        if (record := copy.record).withheld:
            continue
        for exporters, other in forms:
            if other.data == record.data and other.envelope == record.envelope:
                exporters.append(copy.exporter)
                break
        else:
            forms.append(([copy.exporter], record))
    return forms
