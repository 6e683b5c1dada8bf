"""The processors that a pipeline may name before its gate."""

from seamgate.processors.collector.config import CollectorRedactionConfig
from seamgate.processors.python.config import PythonConfig
from seamgate.processors.redaction.config import RedactionConfig

ProcessorConfig = RedactionConfig | CollectorRedactionConfig | PythonConfig
"""Each has `check()`, which raises `ValueError` on what only loading can tell, and `describe()`."""

PROCESSOR_TYPES: dict[str, type[ProcessorConfig]] = {
    "seam_redaction": RedactionConfig,
    "redaction": CollectorRedactionConfig,
    "python": PythonConfig,
}
