"""Read as much of a configuration as a command needs, or raise a `SetupError` that says why not."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from seamgate.processors.gate.config import GateConfig, Mode
from seamgate.service.config import short
from seamgate.service.config.components import TYPES
from seamgate.service.config.pipelines import (
    ProcessingPlan,
    build_pipelines,
    read_gate,
    read_processors,
    read_service,
)
from seamgate.service.config.policy import Policy
from seamgate.service.config.ports import check_ports
from seamgate.service.config.problems import MAX_REPORTED, Key, Problems, problem, suggestion
from seamgate.service.config.resolve import read_storage, resolve
from seamgate.service.config.sources import Sources, depth_in, report
from seamgate.service.config.tree import Tree
from seamgate.service.plan import Plan
from seamgate.spool.directory import SpoolConfig

_SECTIONS = (*TYPES, "service")


def load(
    configs: Sequence[str] | None,
    *,
    sets: Sequence[str] | None = (),
    mode: str | None = None,
    upstream: str | None = None,
    check: Callable[[Plan], None] = lambda plan: None,
    policy: Policy | None = None,
) -> Plan:
    """Everything that a gateway is built from, under the `policy` that is in force by default.

    `check` may find more `Problems` in it.
    """
    policy = policy or Policy.read()
    with _reading(configs, sets, upstream) as (sources, tree):
        gate = read_gate(tree, mode, policy)
        default_listeners = _is_short(tree) and not tree.mapping("receivers")
        if _is_short(tree):
            _expand_short(tree, None if gate.mode is Mode.DISABLED else gate.mode)
        plan = resolve(tree, gate, policy)
        for each in (check_ports, policy.check, check):
            with tree.gathering():
                each(plan)
        notes = tuple(_line(sources, *note) for note in tree.notes)
        return replace(plan, notes=notes, default_listeners=default_listeners)


def load_processing(
    configs: Sequence[str] | None, *, sets: Sequence[str] | None = ()
) -> ProcessingPlan:
    """The gate and the pipelines' processors. With no configuration, the defaults."""
    policy = Policy.read()
    with _reading(configs, sets) as (_, tree):
        gate = read_gate(tree, None, policy)
        if _is_short(tree):
            _expand_short(tree, None)
        processors = read_processors(tree)
        pipelines = build_pipelines(tree, read_service(tree), processors, gate, policy)
        return ProcessingPlan(gate, pipelines)


def load_gate(configs: Sequence[str] | None, *, sets: Sequence[str] | None = ()) -> GateConfig:
    """The gate alone."""
    with _reading(configs, sets) as (_, tree):
        return read_gate(tree, None, Policy.read())


def locate(configs: Sequence[str] | None, *, sets: Sequence[str] | None = ()) -> SpoolConfig:
    """The spool alone. With no configuration, the default one."""
    with _reading(configs, sets) as (_, tree):
        return read_storage(tree)[1].spool()


@contextmanager
def _reading(
    configs: Sequence[str] | None, sets: Sequence[str] | None, upstream: str | None = None
) -> Iterator[tuple[Sources, Tree]]:
    sources = Sources(configs or (), sets or (), upstream)
    tree = Tree(sources.merged)
    tree.expander.variables += sources.variables
    with tree.gathering():
        _check_top_level(tree, upstream)
    if not tree.problems:
        with tree.gathering():
            yield sources, tree
    if tree.problems:
        raise report(_line(sources, *found) for found in tree.problems) from None


def _line(sources: Sources, key: Key, cause: str) -> str:
    """Name `key` as it was written, which in the short form is not as it was expanded."""
    for native, written in short.WRITTEN_AS.items():
        if key[: len(native)] == native and written[0] in sources.merged:
            as_short = (*written, *key[len(native) :])
            missing = [len(it) - depth_in(sources.merged, it) for it in (as_short, key)]
            key = as_short if missing[0] < missing[1] or missing[1] == len(key) else key
    return sources.line(key, cause)


def _is_short(tree: Tree) -> bool:
    if "pipelines" in tree.mapping("service"):
        return False
    # With neither pipelines nor a short key, exporters mark a native form that is incomplete.
    return "exporters" not in tree.root or any(key in tree.root for key in short.KEYS)


def _check_top_level(tree: Tree, upstream: str | None) -> None:
    known = (*_SECTIONS, *short.KEYS)
    if unknown := [key for key in tree.root if key not in known][:MAX_REPORTED]:
        raise Problems(*(((k,), f"is not a known key.{suggestion(k, known)}") for k in unknown))
    if _is_short(tree):
        return
    for key, native in short.KEYS.items():
        if key in tree.root:
            if key == "exporter" and upstream is not None:
                native = "--set exporters.NAME.endpoint=URL"
            cause = f"belongs to the short form, which has no service.pipelines. Use {native}"
            raise problem((key,), cause)


def _expand_short(tree: Tree, uploading: Mode | None) -> None:
    """Rewrite `tree` in the native form. Its upstream is read only when `uploading`."""
    wanted = ("shutdownTimeoutMillis", *(("exporter", "processor") if uploading else ()))
    if uploading and tree.mapping("exporter").get("url") is None:
        raise problem(
            ("exporter", "url"),
            f"is required in {uploading}. Give the full logs endpoint, such as "
            f"https://collector.example.com/v1/logs{'' if tree.root else ', with --upstream'}",
        )
    form = tree.block(short.ShortForm, only=wanted)
    if form.exporter and form.exporter.lacks_path:
        tree.notes.append((("exporter", "url"), "is used as it is. Does it lack /v1/logs?"))
    read = [name for name in _SECTIONS if name in tree.root and (uploading or name != "exporters")]
    sections = {name: tree.mapping(name) for name in read}
    if form.exporter and tree.at("exporters", form.exporter.name, "endpoint") is not None:
        cause = "would lose to exporter.url, which says where records go. Change that"
        raise problem(("exporters", form.exporter.name, "endpoint"), cause)
    tree.root = short.to_native(form, tree.mapping("redaction"), sections)
