"""Hypothesis strategies for any OTLP message, derived from its descriptor."""

from functools import cache

from google.protobuf.descriptor import FieldDescriptor as Field
from hypothesis import strategies as st

from seamgate.otlp.descriptors import ID_SIZES

_SCALARS = {
    Field.CPPTYPE_BOOL: st.booleans(),
    Field.CPPTYPE_DOUBLE: st.floats(allow_nan=False) | st.just(float("nan")),
    Field.CPPTYPE_ENUM: st.integers(0, 30),
    Field.CPPTYPE_INT32: st.integers(-(2**31), 2**31 - 1),
    Field.CPPTYPE_INT64: st.integers(-(2**63), 2**63 - 1),
    Field.CPPTYPE_UINT32: st.integers(0, 2**32 - 1),
    Field.CPPTYPE_UINT64: st.integers(0, 2**64 - 1),
    Field.CPPTYPE_STRING: st.text(max_size=8),
}


def messages(kind):
    return _arguments(kind.DESCRIPTOR, 3).map(lambda arguments: kind(**arguments))


@cache
def _arguments(descriptor, nesting):
    nesting -= descriptor.name == "AnyValue"
    # Indexes into a table of strings belong to the profiles signal alone.
    usable = [field for field in descriptor.fields if not field.name.endswith("_strindex")]
    usable = [field for field in usable if nesting or not field.message_type]
    choices = [[field] for field in usable if not field.containing_oneof]
    choices += [[field for field in oneof.fields if field in usable] for oneof in descriptor.oneofs]
    members = [
        st.one_of([st.tuples(st.just(field.name), _values(field, nesting)) for field in choice])
        | st.none()
        for choice in choices
    ]
    return st.tuples(*members).map(lambda chosen: dict(filter(None, chosen)))


def _values(field, nesting):
    if field.message_type:
        one = _arguments(field.message_type, nesting)
    elif field.type == Field.TYPE_BYTES:
        size = ID_SIZES.get(field.name)
        one = st.binary(min_size=size or 0, max_size=size or 8)
    else:
        one = _SCALARS[field.cpp_type]
    return st.lists(one, max_size=2) if field.is_repeated else one
