"""Fuzz the configuration loader. Any failure but a `SetupError` is a find.

    python tests/fuzz/config.py -max_total_time=120

Half of the inputs are the example configurations with their bytes mutated. Few of those get past
the YAML parser, so the other half set keys from the schema to awkward values.
"""

import os
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["seamgate", "ruamel"]):
    from seamgate.service.config.load import load, load_processing, locate, shown
    from seamgate.service.config.schema import json_schema
    from seamgate.settings.errors import SetupError

EXAMPLES = sorted(Path(__file__).resolve().parents[2].glob("collector-config/gateway-*.yaml"))
SEEDS = (
    b"- id: a\n  config: {mode: !!js `${process.env.A}`}",
    b"%YAML 1.1\n%TAG !a! b\n---\nmode: !a!c%41 1_0:30.5",
    b'processor: &a {? b : !!int "0o7"}\nexporter: {<<: [*a], url: "\\U0001F600\\x41"}',
    b"mode: |2+\n  ${A:-${file:b}}$$\n...",
)
VALUES = [
    *("", "''", "0", "-1", "1", "1.5", "1e999", ".nan", "9" * 400, "0x" + "f" * 5000, "true"),
    *("[]", "{}", "[[]]", "[~]", "[a, a]", "{a: ~}", "[{name: a, value: b}]", "[{name: {}}]"),
    *("1s", "9" * 400 + "h", "~nobody/x", '"\\0"', '"\\ud800"', '"\\e[0m"', "é", "!!js x", "!x y"),
    *("localhost:0", "'[::1]:1'", "http://a", "http://[", "http://a:b@c/v1/logs?d", "DISABLED"),
    *("${OTLP_TOKEN}", "${UNSET}", "${UNSET:-}", "${UNSET:-[1]}", "${file:.}", "${file:input}"),
]


def keys_under(schema, blocks):
    """The path to every key that `schema` allows."""
    if "$ref" in schema:
        schema = blocks[schema["$ref"].rpartition("/")[2]]
    for choice in schema.get("anyOf", ()):
        yield from keys_under(choice, blocks)
    named = dict(schema.get("properties", {}))
    if isinstance(any_name := schema.get("additionalProperties"), dict):
        named["logs"] = any_name
    if "items" in schema:
        named["-"] = schema["items"]
    for name, value in named.items():
        yield (name,)
        yield from ((name, *rest) for rest in keys_under(value, blocks))


BLOCKS = json_schema()["$defs"]
# A Python processor would import and run whatever the fuzzer names.
KEYS = sorted({key for key in keys_under(BLOCKS["Configuration"], BLOCKS) if "python" not in key})


def assignment(choices):
    key = choices.PickValueInList(KEYS)
    value = choices.PickValueInList(VALUES) if choices.ConsumeIntInRange(0, 7) else None
    value = choices.ConsumeUnicode(12) if value is None else value
    while "-" in key:
        value = f"[{value}]" if key[-1] == "-" else f"{{{key[-1]}: {value}}}"
        key = key[:-1]
    return f"{'.'.join(key)}={value}"


def read(configs, sets=()):
    try:
        shown(load(configs, sets=sets).effective)
        load_processing(configs, sets=sets)
        locate(configs, sets=sets)
    except SetupError as error:
        assert str(error).replace("\n", "").isprintable(), ascii(str(error))


def try_input(data):
    if len(data) % 2:
        if b"python" not in data and b"file:/" not in data:
            Path("input").write_bytes(data)
            read(["input"])
        return
    choices = atheris.FuzzedDataProvider(data)
    example = choices.PickValueInList(EXAMPLES)
    sets = [assignment(choices) for _ in range(choices.ConsumeIntInRange(1, 2))]
    try:
        read([example.name], sets)
    except Exception as error:
        error.add_note(f"{example.name} with {sets!a}")
        raise


def main():
    os.environ["OTLP_TOKEN"] = "token"
    os.chdir(tempfile.mkdtemp(prefix="seamgate-fuzz-"))
    print(f"The corpus and any find are in {Path.cwd()}")
    Path("corpus").mkdir()
    for example in EXAMPLES:
        lines = example.read_bytes().splitlines(keepends=True)
        text = b"".join(line for line in lines if not line.lstrip().startswith(b"#"))
        Path(example.name).write_bytes(text)
        Path("corpus", example.name).write_bytes(text + b"\n" * (1 - len(text) % 2))
    for number, seed in enumerate(SEEDS):
        Path("corpus", str(number)).write_bytes(seed + b"\n" * (1 - len(seed) % 2))
    atheris.Setup([*sys.argv, "-timeout=20", "corpus"], try_input)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
