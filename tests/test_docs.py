"""Run every code block of the README and the manual, page by page, in an empty folder."""

import re
import shlex
from pathlib import Path

import pytest
from matplotlib import pyplot

from ptql import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def run_commands(block):
    """Other lines install, test or time the project, which CI does through ./run."""
    for line in block.replace("\\\n", " ").splitlines():
        if line.startswith("ptql "):
            words = shlex.split(line, comments=True)[1:]
            assert not cli.main(words), line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_blocks(page, tmp_path, monkeypatch):
    pyplot.close("all")
    pyplot.switch_backend("Agg")
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(encoding="utf-8"), {"__name__": "page"}
    for match in BLOCK.finditer(text):
        language, block = match.groups()
        assert language in ("python", "sh", "text"), "this test cannot run such a block"
        if language == "python":
            lines_before = "\n" * text.count("\n", 0, match.start(2))
            exec(compile(lines_before + block, str(page), "exec"), names)
        elif language == "sh":
            run_commands(block)
    pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
        assert (page.parent / target).exists(), target
