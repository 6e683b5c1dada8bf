"""The fields of a JSON document that a text holds. What does not change keeps its spelling."""

from collections.abc import Sequence
from contextlib import suppress

import msgspec

from seamgate.otlp.json.syntax import without_lone_surrogates
from seamgate.otlp.text.fields import Field

_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ARRAY = msgspec.json.Decoder(list[msgspec.Raw])
_STRINGS = msgspec.json.Decoder(list[str])
_MOST_COPIED = 128 << 20
_CONSTANTS = {b"true": True, b"false": False, b"null": None}


def open_document(text: bytes, path: str) -> Field | None:
    """The root of a JSON object or array, standing at `path`. `None` if the text is neither."""
    if text[:64].lstrip()[:1] not in (b"{", b"["):
        return None
    # JavaScript writes lone surrogates, as when a fragment ends inside an emoji.
    if b"\\ud" in text or b"\\uD" in text:
        text = without_lone_surrogates(text)
    try:
        if not text.isascii():
            text.decode()
        root = _Json(None, text.strip())
    except (ValueError, RecursionError):
        return None
    root.path = path
    return root


def is_document(text: bytes) -> bool:
    return open_document(text, "") is not None


class _Json(Field):
    def __init__(self, parent: Field | None, data: bytes, copied: int = 0) -> None:
        super().__init__(parent, data)
        self._copied = copied + len(data)
        self._keys: list[str] = []
        match data[:1]:
            # Each level holds a copy of all below it, so what is both huge and deep stays text.
            case b"{" | b"[" if copied > _MOST_COPIED:
                self.value = data
            case b"{":
                members = _OBJECT.decode(data)
                self._keys, self._parts = list(members), list(map(bytes, members.values()))
            case b"[":
                self.is_list, self._parts = True, list(map(bytes, _ARRAY.decode(data)))
            case b'"':
                self.value = msgspec.json.decode(data).encode()
            case b"t" | b"f" | b"n":
                self.value = _CONSTANTS[data]
            case _:
                self.value = int(data) if data.isdigit() and len(data) < 64 else float(data)

    def texts(self) -> list[bytes]:
        with suppress(msgspec.ValidationError):
            return list(map(str.encode, _STRINGS.decode(self.data)))
        return super().texts()

    def _haystacks(self) -> Sequence[bytes]:
        pairs = zip(self._keys, self._parts, strict=False)
        return [b'"%b":%b' % (key.encode(), part) for key, part in pairs] or self._parts

    def _open(self, index: int) -> Field:
        child = _Json(self, self._parts[index], self._copied)
        if self._keys:
            child.key = self._keys[index].encode()
        return child

    def _encode(self, parts: list[bytes | None]) -> bytes:
        if self.value is not None:
            value = self.value
            return msgspec.json.encode(value.decode() if isinstance(value, bytes) else value)
        if not parts:
            return self.data
        if self.is_list:
            return b"[%b]" % b",".join(part for part in parts if part is not None)
        keys = self._keys.copy()
        for index, child in self._opened.items():
            keys[index] = (child.key or b"").decode()
        return msgspec.json.encode(
            {key: msgspec.Raw(part) for key, part in zip(keys, parts, strict=True) if part}
        )
