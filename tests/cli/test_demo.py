"""The README's first command shows the phenomenon, whatever the seed."""

import re
from pathlib import Path

import ptql
from ptql import meanfield

ROOT = Path(__file__).parents[2]
DEMO = re.search(r'\ndemo\)\n.*\n +ptql (.*) "\$@"', (ROOT / "run").read_text())[1]


def test_two_starts_give_two_policies_and_the_readme_quotes_them(command):
    text, readme = command.text(DEMO), (ROOT / "README.md").read_text(encoding="utf-8")
    assert f"ptql {DEMO}" in readme
    quoted = re.search(r"```text\n(.*?)```", readme, re.DOTALL)[1]
    for line in quoted.splitlines():
        assert line.startswith("steps per second") or line in text
    assert re.search(r"^steps per second +[1-9][\d,]+", text, re.MULTILINE)
    assert "Note" not in text


def test_the_seed_does_not_matter(command):
    found = command.json(f"{DEMO} --runs 16 --steps 1e6 --seed 1")
    for run in found["runs"]:
        assert run["regret"] > 0.49 if run["q0"] == -1 else run["regret"] < 0.02
    assert [run["q0"] for run in found["runs"]] == [-1] * 16 + [1] * 16


def test_both_runs_rest_at_stable_equilibria(command):
    command.text(f"{DEMO} --steps 2e6 --save runs.npz")
    runs = ptql.Ensemble.load("runs.npz")
    ends = meanfield.minimal(runs.model), meanfield.maximal(runs.model)
    for q, end in zip(runs.q, ends, strict=True):
        assert end.stable
        assert abs(q - end.q).max() < 0.1 * abs(end.q).max()
