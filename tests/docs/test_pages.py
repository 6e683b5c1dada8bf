"""The manual's links lead somewhere, and its commands take the options that it gives them."""

import re
import shlex

import pytest
import typer

from seamgate.cli.main import app
from tests.docs.pages import BLOCK, PAGES, blocks


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")))
    return {re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text("utf-8")))
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []


COMMANDS = [
    command
    for block in blocks("sh", "console")
    for command in re.findall(
        r"(?m)(?:^|^\$ |\| )(?:\w+=\S* )*(?:\.venv/bin/)?seamgate ([^|<>\n]*)",
        block.values[0].replace("\\\n", ""),
    )
]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_is_accepted_as_printed(command):
    verb, *arguments = shlex.split(command, comments=True)
    typer.main.get_command(app).get_command(None, verb).make_context(verb, arguments)
