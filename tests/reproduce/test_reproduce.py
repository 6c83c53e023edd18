import dataclasses
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread

import ptql
from ptql import reproduce
from ptql.reproduce import _convergence, _equilibria, _lab, _parameters, _run, _sampling
from ptql.reproduce._findings import observed, proved, sampled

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


def test_a_sample_that_cannot_tell_gives_no_verdict():
    cases = [[True, None], [False, None], [True, False, None], [True], [False], []]
    verdicts = ["inconclusive", "inconclusive", "in part", "holds", "fails", "untested"]
    assert list(map(sampled, cases)) == verdicts
    shares = [_sampling.share(np.arange(n) < k) for k, n in ((0, 32), (0, 600), (20, 600))]
    assert [each.is_below(0.01) for each in shares] == [None, True, False]


def test_the_interval_of_a_spread_covers_the_truth():
    generator, covered = np.random.default_rng(0), []
    for truth in np.tile([0, 1], 150):
        groups = [generator.normal(truth * (n == 8), 1, n) for n in (8, 8, 20, 100)]
        spread = _sampling.spread(_sampling.means(groups))
        covered.append(spread.low <= truth <= spread.high)
    assert np.mean(covered) >= 0.95


def test_chance_alone_does_not_pass_for_an_effect_of_size(tmp_path, monkeypatch):
    seeds = iter(range(10**6))
    monkeypatch.setattr(
        _parameters, "random_model", lambda *_, seed: _lab.random_model(2, 2, seed=next(seeds))
    )
    finding = list(_parameters.sizes(_lab.Lab(tmp_path, quick=True)))[1]
    assert finding.verdict == "inconclusive"
    assert "(0% to" in finding.measured


@pytest.fixture(scope="module")
def drawn_and_learned(tmp_path_factory):
    """The figures of the experiments that compare schedules, and the restarts of their runs."""
    figures, restarts, learn_many = [], set(), _lab.learn_many

    def spy(*arguments, **options):
        result = learn_many(*arguments, **options)
        restarts.add((result.step_size.clock, result.restart))
        return result

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_lab, "learn_many", spy)
        patch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
        lab = _lab.Lab(tmp_path_factory.mktemp("spied"), quick=True)
        for experiment in (_parameters.sizes, _parameters.steps_and_exploration):
            list(experiment(lab))
    return figures, restarts


def test_sampled_figures_show_intervals(drawn_and_learned):
    axes = [ax for figure in drawn_and_learned[0] for ax in figure.axes]
    assert [len(ax.collections) for ax in axes] == [2, 3, 4, 2]  # bars or a band for each series


def test_restarts_are_admitted(report, drawn_and_learned):
    assert drawn_and_learned[1] == {("global", None), ("pair", 16)}
    words = "restart at a random pair every 16 updates"
    assert words in report.setting
    for finding in report.findings:
        if re.search("small steps|default", f"{finding.measured} {finding.ours}"):
            assert words in finding.ours, finding.name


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
