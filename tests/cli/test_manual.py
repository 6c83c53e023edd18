"""The output that the manual quotes is the output of its code."""

import re
from pathlib import Path

from matplotlib import pyplot

DOCS = Path(__file__).parents[2] / "docs"


def test_the_tutorial_prints_what_it_says(command, capsys):
    pyplot.switch_backend("Agg")
    page, names = (DOCS / "tutorial.md").read_text(encoding="utf-8"), {}
    pairs = re.findall(r"```python\n(.*?)```\n\n```text\n(.*?)```", page, re.DOTALL)
    assert len(pairs) == page.count("```python")
    for code, quoted in pairs:
        exec(code, names)
        assert capsys.readouterr().out == quoted
    pyplot.close("all")


def test_the_quoted_equilibria(command):
    page = (DOCS / "command-line.md").read_text(encoding="utf-8")
    assert command.text("equilibria shop.csv --steepness 0.1") in page
