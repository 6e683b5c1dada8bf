"""The distinct texts of messages, gathered without walking them in Python."""

from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord

from seamgate.otlp.repeats import WORTH_KEEPING
from seamgate.otlp.text.views import Kind, flat, shallow

_KEY = flat(KeyValue).DESCRIPTOR.fields_by_name["key"]


def collect(kind: Kind, data: bytes) -> tuple[set[bytes], set[bytes]]:
    """The map keys, and all other texts, of one message or of several laid end to end."""
    keys: set[bytes] = set()
    texts: set[bytes] = set()
    merged = [flat(kind).FromString(data)]
    for message in merged:
        for field, value in message.ListFields():
            if field.is_repeated:
                (keys if field is _KEY else texts).update(value[:])
            else:
                merged.append(value)
    return keys, texts


def split_off(kind: Kind, data: bytes) -> tuple[bytes, list[bytes]]:
    """A record without the large pairs on its body's second level, and those pairs."""
    if kind is not LogRecord:
        return data, []
    record, parts = shallow(kind).FromString(data), []
    outer = record.body.kvlist_value.values
    for index, serialized in enumerate(outer):
        if len(serialized) > WORTH_KEEPING:
            pair = shallow(KeyValue).FromString(serialized)
            inner = pair.value.kvlist_value.values
            if large := [each for each in inner if len(each) > WORTH_KEEPING]:
                inner[:] = [each for each in inner if len(each) <= WORTH_KEEPING]
                outer[index] = pair.SerializeToString()
                parts += large
    return record.SerializeToString() if parts else data, parts
