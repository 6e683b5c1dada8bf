"""A pipeline's processors, in order."""

import hmac
import json
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from importlib.metadata import version
from operator import attrgetter

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from pydantic import SecretStr

from seamgate.otlp.batch import Batch, Envelope, Record, Secret, Signal
from seamgate.otlp.identity import Role
from seamgate.processors.attributes.config import AttributesConfig, ResourceConfig
from seamgate.processors.attributes.processor import AttributesProcessor, written_by
from seamgate.processors.collector.config import CollectorRedactionConfig
from seamgate.processors.collector.redactor import CollectorRedactor
from seamgate.processors.config import ProcessorConfig
from seamgate.processors.layout import Layouts, keep_gate_fields
from seamgate.processors.metadata_only import Stripper
from seamgate.processors.processor import RULE_ERROR, Context, Processor
from seamgate.processors.python.adapter import PythonProcessor
from seamgate.processors.python.config import PythonConfig
from seamgate.processors.redaction.config import RedactionConfig
from seamgate.processors.redaction.edit_plan import FindIn
from seamgate.processors.redaction.mask import IDENTITY, METADATA_ONLY, hashed
from seamgate.processors.redaction.masker import Masker
from seamgate.processors.redaction.redactor import Redactor
from seamgate.processors.redaction.rules import Rules
from seamgate.settings.errors import SetupError

__all__ = ["Chain", "Context"]

_READ_BY_THE_NEXT_GATE = Role.CONSENT, Role.RUN_START, Role.SHUTDOWN
_WITHHELD = attrgetter("withheld")


class Chain:
    def __init__(self, configs: Mapping[str, ProcessorConfig], context: Context) -> None:
        self._context, self._layouts = context, Layouts(context)
        self._written = written_by(
            it for it in configs.values() if isinstance(it, AttributesConfig | ResourceConfig)
        )
        self._processors: list[Processor] = []
        later = list(configs.values())
        for name, config in configs.items():
            later.pop(0)
            try:
                self._add(name, config, any(isinstance(it, RedactionConfig) for it in later))
            except ValueError as error:
                raise SetupError(f"processors.{name}: {error}") from None
        self.redactors = [it for it in self._processors if isinstance(it, Redactor)]
        self._own_redactions = [
            it for it in self._processors if isinstance(it, Redactor | Stripper)
        ]
        self._redactions = [
            it for it in self._processors if isinstance(it, Redactor | Stripper | CollectorRedactor)
        ]
        self._rules = (
            self.redactors[-1].rules
            if self.redactors
            else Rules(RedactionConfig(), context.hash_key)
        )
        self._masker = Masker(context, self._rules)

        rules = [
            version("seamgate"),
            [
                it.model_dump()
                for it in configs.values()
                if isinstance(it, RedactionConfig | CollectorRedactionConfig)
            ],
            [(each.detector.version, each.known) for each in self.redactors],
            {
                name: [it.session.model_dump(), it.content.model_dump()]
                for name, it in context.profiles.items()
            },
        ]
        spelled = json.dumps(rules, default=SecretStr.get_secret_value).encode()
        self.fingerprint = hmac.digest(context.hash_key, spelled, "sha256")[:8].hex()
        """Changes when the rules do. It is keyed, so it gives away no known value."""

    def _add(self, name: str, config: ProcessorConfig, is_redacted_later: bool) -> None:
        add = self._processors.append
        if isinstance(config, RedactionConfig):
            add(redactor := Redactor(name, config, self._context))
            if config.preset == METADATA_ONLY:
                add(Stripper(name, redactor.rules, self._context, self._written))
        elif isinstance(config, CollectorRedactionConfig):
            add(CollectorRedactor(name, config, self._context))
        elif isinstance(config, PythonConfig):
            add(PythonProcessor(name, config))
        else:
            add(AttributesProcessor(name, config, self._redact_alone, not is_redacted_later))

    def process(self, batch: Batch) -> None:
        self._run([it.process for it in self._processors], batch)

    def redact(self, batch: Batch) -> None:
        """The redactions alone. The other processors see each record only once."""
        self._run([it.process for it in self._redactions], batch)

    def _run(self, steps: Iterable[Callable[[Batch], None]], batch: Batch) -> None:
        earlier = set(map(id, filter(_WITHHELD, batch.records)))
        for step in steps:
            step(batch)
        for record in filter(_WITHHELD, batch.records):
            role = record.identity and record.identity.role
            if role in _READ_BY_THE_NEXT_GATE and id(record) not in earlier:
                self._keep_for_the_next_gate(record, batch.signal)

    def _keep_for_the_next_gate(self, record: Record, signal: Signal) -> None:
        """Without it, that gate would miss a consent, or release the run before a boundary."""
        layout = self._layouts.of(record.profile, signal)
        keep_gate_fields(record, signal, layout)
        findings = record.findings
        for processor in self._redactions:
            record.withheld = None
            processor.process(Batch(signal, [record]))
            if record.withheld == RULE_ERROR:
                return
        keep_gate_fields(record, signal, layout)
        record.withheld, record.findings = None, findings

    def _redact_alone(self, batch: Batch) -> None:
        for processor in self._own_redactions:
            processor.process(batch)

    def mask(self, batch: Batch, search: FindIn) -> None:
        """Redact whatever `search` finds in any text of these records, as its rule says."""
        self._run([partial(self._masker.mask, search=search)], batch)

    def mask_output(self, batch: Batch, command: Secret) -> None:
        """Redact what a command printed, if these records hold the result of its call."""
        for redactor in self.redactors:
            redactor.mask_output(batch, command)

    def joined(self, batch: Batch) -> None:
        """Set `joined` on records that come from the spool."""
        self._masker.joined(batch)

    def strip(self, batch: Batch) -> None:
        """Leave of redacted records, and of their resources, only what `metadata_only` leaves."""
        self._stripper.process(batch)

    @cached_property
    def _stripper(self) -> Stripper:
        return Stripper(METADATA_ONLY, self._rules, self._context, self._written)

    def redact_identity(self, value: str, profile: str = "") -> str:
        """What a session's id becomes."""
        key = self._layouts.of(profile, Signal.LOGS).profile.session.id[0]
        data = LogRecord(attributes=[KeyValue(key=key, value=AnyValue(string_value=value))])
        record = Record(Envelope(b"", b""), data.SerializeToString(), profile=profile)
        self.redact(Batch(Signal.LOGS, [record]))
        if record.withheld:
            return hashed(IDENTITY, value.encode(), self._context.hash_key).decode()
        attributes = LogRecord.FromString(record.data).attributes
        return next(each.value.string_value for each in attributes if each.key == key)

    def redact_text(self, text: str) -> str:
        """A text that is in no record, such as an upstream's error, with every finding masked."""
        data = text.encode(errors="replace")
        for redactor in self.redactors:
            data = redactor.redact_text(data)
        return data.decode(errors="replace")

    def learn(self, secrets: Iterable[str], forget: Iterable[str] = ()) -> None:
        """Redact these values too, from now on, and no longer those to `forget`."""
        learned, forgotten = list(secrets), list(forget)
        for redactor in self.redactors:
            redactor.learn(learned, forgotten)
        for processor in self._processors:
            if isinstance(processor, AttributesProcessor):
                processor.forget()
