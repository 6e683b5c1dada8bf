"""Measures seamgate, beside the real Collector where that compares, and prints Markdown tables.

A run fails unless every record arrives and no planted secret does.
"""

import argparse
import sys
from pathlib import Path

from bench.commands import commands, footprint
from bench.delivery import consumers
from bench.heavy import memory, neighbours, signals
from bench.holding import flatness, holding, release
from bench.latency import latency
from bench.options import Options, Row
from bench.review import review
from bench.throughput import efficiency, recorded, traffic, wide

SECTIONS = {
    section.__name__: section
    for group in (
        (traffic, recorded, efficiency, wide),
        (latency, consumers, neighbours, memory, signals, footprint),
        (holding, release, flatness, commands, review),
    )
    for section in group
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)}; by default all")
    add("--capture", type=Path, metavar="FILE", help="replay OTLP JSON Lines (plain, .gz or .xz)")
    add("--scale", type=float, default=1.0, help="multiply every size by this")
    add("--only", default="", metavar="TEXT", help="only the workloads with this in their name")
    add("--alone", action="store_true", help="leave the Collector out")
    add("--pause", type=float, default=0.0, metavar="SECONDS", help="time to attach a profiler")
    add("--set", dest="sets", action="append", default=[], help="as for `seamgate run`")
    arguments = vars(parser.parse_args())
    names = arguments.pop("sections") or list(SECTIONS)
    if unknown := set(names) - set(SECTIONS):
        parser.error(f"no section is called {', '.join(unknown)}")
    for name in names:
        print(f"{name} ...", file=sys.stderr)
        rows = []
        for row in SECTIONS[name](Options(**arguments)):
            print(" ", *row.values(), sep="  ", file=sys.stderr)
            rows.append(row)
        if rows:
            print(f"\n## {name}\n\n{SECTIONS[name].__doc__}\n\n{_table(rows)}\n", flush=True)


def _table(rows: list[Row]) -> str:
    widths = {name: max(len(name), *(len(row[name]) for row in rows)) for name in rows[0]}
    heading = {name: name for name in widths}
    rule = {name: "-" * width for name, width in widths.items()}
    return "\n".join(
        f"| {' | '.join(row[name].ljust(width) for name, width in widths.items())} |"
        for row in (heading, rule, *rows)
    )


if __name__ == "__main__":
    main()
