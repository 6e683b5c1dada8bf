"""The distinct texts of messages, gathered without walking them in Python."""

from opentelemetry.proto.common.v1.common_pb2 import KeyValue

from seamgate.otlp.text.views import Kind, flat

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
