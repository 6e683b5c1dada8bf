"""A processor of one's own: keeps confidential projects local, and tags the rest with a team."""

from pathlib import PureWindowsPath

from seamgate.processors.python.event import Event


class ProjectPolicy:
    def __init__(self, confidential: list[str], team: str) -> None:
        self._confidential = {name.casefold() for name in confidential}
        self._team = team

    def __call__(self, event: Event) -> Event | None:
        # Windows paths accept both kinds of slash, so this reads any sender's.
        folders = PureWindowsPath(str(event.attributes.get("session.cwd", ""))).parts
        if self._confidential.intersection(folder.casefold() for folder in folders):
            return None
        if event.type:
            event.attributes["team"] = self._team
        return event
