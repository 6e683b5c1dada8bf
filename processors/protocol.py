"""What a pipeline asks of each of its processors."""

from typing import Protocol

from seamgate.otlp.batch import Batch


class Processor(Protocol):
    def process(self, batch: Batch) -> None:
        """Change the batch's records in place, never adding, removing or reordering one.

        To drop a record, set its `withheld` to the reason: the gate must still see its identity.
        Records that are already withheld are passed over. Several threads may call this at once.
        """
