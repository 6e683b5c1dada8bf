"""`seamgate exposures`."""

from seamgate.cli.access import Access
from seamgate.cli.options import AsJson, Configs, Sets
from seamgate.cli.terminal import Paint, counted, moment, one_line, painter, print_json
from seamgate.spool.exposures import Exposure

_MOST_SESSIONS = 3


def command(configs: Configs = None, sets: Sets = None, as_json: AsJson = False) -> None:
    """List each distinct credential that an agent has seen, so that you know what to rotate.

    No value is stored or shown. The list also covers sessions that have left.
    """
    with Access(configs, sets).admin() as admin:
        listed = admin.exposures()
    if as_json:
        print_json(listed)
    elif not listed:
        print("No credential has been found in any session.")
    else:
        paint = painter()
        print(*(_described(each, paint) for each in listed), sep="\n")
        print(
            f"\nAgents saw {counted(len(listed), 'distinct credential')}. Redaction does not keep "
            "a credential from an agent's model, so consider rotating each."
        )


def _described(exposure: Exposure, paint: Paint) -> str:
    name = f"{exposure.label} ({exposure.rule})" if exposure.label else exposure.rule
    first, last = moment(exposure.first), moment(exposure.last)
    sessions, others = exposure.sessions[-_MOST_SESSIONS:], len(exposure.sessions) - _MOST_SESSIONS
    details = {
        "from": exposure.source,
        "seen": first if first == last else f"{first} to {last}",
        "sessions": ", ".join(sessions) + (f" and {others:,} more" if others > 0 else ""),
    }
    lines = [f"{paint(one_line(name), 'bold')}  {paint(exposure.fingerprint, 'dim')}"]
    lines += [f"  {what:<9}{one_line(text)}" for what, text in details.items() if text]
    return "\n".join(lines)
