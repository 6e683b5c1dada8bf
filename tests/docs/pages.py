"""The manual's pages, and the blocks of code in them."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```")


def blocks(*languages, pages=PAGES):
    """Each as a test's parameter, which is named after its page."""
    return [
        pytest.param(text, id=page.stem)
        for page in pages
        for language, text in BLOCK.findall(page.read_text("utf-8"))
        if language in languages
    ]
