"""Run every experiment, and write the report."""

from __future__ import annotations

from pathlib import Path

from ptql._util import files
from ptql._util.progress import watched
from ptql.plot import _style
from ptql.reproduce import _convergence, _equilibria, _formulations, _parameters, _theorems
from ptql.reproduce._findings import Report
from ptql.reproduce._lab import SETTING, Lab

EXPERIMENTS = (
    _convergence.bellman_error,
    _convergence.beside_the_flow,
    _parameters.sizes,
    _parameters.steps_and_exploration,
    _parameters.discounts,
    _equilibria.one_and_two,
    _equilibria.four,
    _formulations.side_by_side,
    _theorems.stability,
    _theorems.existence,
)


def run(folder: files.FilePath, *, quick: bool = False, progress: bool | None = None) -> Report:
    """Repeat the slides' experiments, and write their figures and ``report.md`` into a folder.

    Every experiment is seeded, and every verdict is computed from its measurements. The figures
    need Matplotlib.

    Parameters
    ----------
    folder : str or path
        It is created if need be. Files of an earlier report are replaced, and others left alone.
    quick : bool
        Whether to use fewer and smaller models and shorter runs.
    progress : bool, optional
        By default a bar appears on a terminal or in a notebook.

    Returns
    -------
    Report

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     report = run(folder, quick=True)
    >>> report["four equilibria"].verdict
    'holds'
    """
    from tqdm import tqdm

    if quick not in (True, False):
        raise TypeError(f"quick must be True or False, got {quick!r}")
    if progress not in (None, True, False):
        raise TypeError(f"progress must be True, False or None, got {progress!r}")
    _style.require_matplotlib()
    lab = Lab(Path(folder), bool(quick))
    lab.folder.mkdir(parents=True, exist_ok=True)
    hidden = not (watched() if progress is None else progress)
    with tqdm(EXPERIMENTS, unit="experiment", leave=False, disable=hidden) as experiments:
        findings = tuple(finding for experiment in experiments for finding in experiment(lab))
    report = Report(findings, SETTING, lab.folder, lab.quick)
    with files.replacing(report.table) as file:
        file.write(report.markdown().encode())
    return report
