import dataclasses
import re
import sys
from pathlib import Path

import pytest
from matplotlib.image import imread

import ptql
from ptql import reproduce
from ptql.reproduce import _convergence, _equilibria, _lab, _run
from ptql.reproduce._report import observed, proved

EXCEPTIONS = {
    "same point": "in part",
    "sizes": "in part",
    "size and equilibria": "in part",
    "exploration": "in part",
    "middle equilibria": "in part",
    "wider extremes": "in part",
    "Theorem 4.4": "fails",
    "Theorem 7.2": "in part",
}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return reproduce.run(tmp_path_factory.mktemp("paper") / "new" / "folder", quick=True)


def test_verdicts(report):
    verdicts = {finding.name: finding.verdict for finding in report.findings}
    assert len(verdicts) == len(report.findings) == 27
    assert {name: word for name, word in verdicts.items() if word != "holds"} == EXCEPTIONS


def test_the_manual_gives_the_same_verdicts(report):
    page = (Path(__file__).parents[2] / "docs" / "plots.md").read_text(encoding="utf-8")
    listed = re.findall(r"^\| `(.+?)` \|.*\| (holds|in part|fails) \|", page, re.MULTILINE)
    assert dict(listed) == {finding.name: finding.verdict for finding in report.findings}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("four equilibria", "exhaustive search found 9 equilibria, of which 4 are stable"),
        ("exploration", "78% of K in the fragile case"),
        ("wider extremes", "9.787890, and the original's 9.830386"),
        ("Theorem 4.4", "has 2 stable equilibria above it"),
        ("Theorem 7.2", "6.001 and 9.999"),
    ],
)
def test_known_cases(report, name, words):
    assert words in report[name].measured


def test_files(report):
    assert set(report.folder.iterdir()) == {report.table, *report.figures}
    assert len(report.figures) == len(_run.EXPERIMENTS)
    for path in report.figures:
        assert (imread(path)[..., :3].std(axis=2) > 0.1).any()  # something in colour


def test_markdown(report):
    text = report.table.read_text(encoding="utf-8")
    rows = [re.split(r"(?<!\\)\|", line)[1:-1] for line in text.splitlines() if line[:1] == "|"]
    assert {len(row) for row in rows} == {5}
    assert [row[2].strip() for row in rows[2:]] == [each.verdict for each in report.findings]
    assert set(re.findall(r"\]\((.+?)\)", text)) == {path.name for path in report.figures}


def test_printed_table(report):
    *lines, last = str(report).splitlines()
    assert max(map(len, lines)) <= 100
    assert last.startswith("27 claims (holds: 19, in part: 7, fails: 1)")
    letters = "".join("".join(lines).split())
    for finding in report.findings:
        row = f"{finding.verdict.upper()} {finding.claim} measured {finding.measured} ours"
        assert "".join(f"{row} {finding.ours}".split()) in letters


def test_findings_are_frozen(report):
    with pytest.raises(dataclasses.FrozenInstanceError):
        report.findings[0].verdict = "fails"


def test_verdict_rules():
    cases = [[True, True], [True, False], [False], []]
    assert list(map(observed, cases)) == ["holds", "in part", "fails", "untested"]
    assert list(map(proved, cases)) == ["holds", "fails", "fails", "untested"]


def test_a_learner_that_stalls_fails_the_claims(tmp_path, monkeypatch):
    monkeypatch.setattr(_lab, "SLIDES", ptql.schedules.Constant(1e-9))
    findings = _convergence.bellman_error(_lab.Lab(tmp_path, quick=True))
    assert [finding.verdict for finding in findings] == ["holds", "fails", "fails"]


def test_another_model_fails_the_claim(tmp_path, monkeypatch):
    monkeypatch.setattr(_equilibria, "MIDDLE", ptql.Logistic(10, 2, 4))
    assert next(_equilibria.four(_lab.Lab(tmp_path, quick=True))).verdict == "fails"


@pytest.mark.parametrize("progress", [None, True])
def test_a_second_run_agrees_and_keeps_other_files(progress, report, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(_run, "EXPERIMENTS", [_run._parameters.discounts])
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "report.md").write_text("old")
    again = reproduce.run(str(tmp_path), quick=True, progress=progress)
    assert again.findings == (report["discounts"], report["small discount"])
    assert again.table.read_text(encoding="utf-8") == again.markdown()
    assert (tmp_path / "notes.txt").read_text() == "mine"
    printed = capsys.readouterr()
    assert (printed.out, bool(printed.err)) == ("", bool(progress))


def test_mistakes_are_refused_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setattr(_run, "EXPERIMENTS", [lambda lab: pytest.fail("an experiment ran")])
    (tmp_path / "file").touch()
    with pytest.raises(FileExistsError):
        reproduce.run(tmp_path / "file")
    for name in ("quick", "progress"):
        with pytest.raises(TypeError, match=f"{name} must be True"):
            reproduce.run(tmp_path / "new", **{name: "no"})
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ModuleNotFoundError, match="pip install matplotlib"):
        reproduce.run(tmp_path / "new")
    assert not (tmp_path / "new").exists()
