"""Findings, and the two tables that show them."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ptql._util.results import Result, Tidy
from ptql._util.storage import Stored

VERDICTS = "holds", "in part", "fails", "inconclusive", "untested"
HOLDS, IN_PART, FAILS, INCONCLUSIVE, UNTESTED = VERDICTS


def observed(cases: ArrayLike) -> str:
    """Judge an observation by whether each case agrees with it."""
    agrees = np.asarray(cases, bool)
    if not agrees.size:
        return UNTESTED
    return HOLDS if agrees.all() else IN_PART if agrees.any() else FAILS


def sampled(cases: Sequence[bool | None]) -> str:
    """Judge an observation whose cases are None where the sample could not decide."""
    decided = observed([case for case in cases if case is not None])
    return INCONCLUSIVE if None in cases and decided != IN_PART else decided


def proved(cases: ArrayLike) -> str:
    """Judge a theorem, which one counterexample refutes."""
    verdict = observed(cases)
    return FAILS if verdict == IN_PART else verdict


@dataclass(frozen=True)
class Finding(Stored):
    """One claim of the slides, beside a measurement.

    Attributes
    ----------
    name : str
        A short key, such as "sizes".
    claim, measured : str
    verdict : {"holds", "in part", "fails", "inconclusive", "untested"}
        Whether all, some or none of the cases agree with the claim, sampling error leaves that
        open, or there was no case. One counterexample within its hypotheses fails a theorem.
    ours : str
        The parameters that the slides leave open, beyond those in `Report.setting`.
    figure : str
        The name of its file in the report's folder.
    """

    name: str
    claim: str
    measured: str
    verdict: str
    ours: str
    figure: str


@dataclass(frozen=True, repr=False)
class Report(Result):
    """The result of `run`. Print it for the table, or index it by the name of a finding.

    Attributes
    ----------
    findings : tuple of Finding
    setting : str
        The parameters that all experiments share, and which of them are ours.
    folder : pathlib.Path
    quick : bool
    """

    findings: tuple[Finding, ...]
    setting: str
    folder: Path
    quick: bool

    @property
    def table(self) -> Path:
        """The Markdown file."""
        return self.folder / "report.md"

    @property
    def figures(self) -> tuple[Path, ...]:
        """The PNG files."""
        return tuple(dict.fromkeys(self.folder / finding.figure for finding in self.findings))

    def __getitem__(self, name: str) -> Finding:
        return {finding.name: finding for finding in self.findings}[name]

    def markdown(self) -> str:
        """Return the text of `table`."""
        rows = [
            ("Claim", "Measured", "Verdict", "Our parameters", "Figure"),
            ("---",) * 5,
            *(
                (*map(_escaped, (f.claim, f.measured, f.verdict, f.ours)), f"[figure]({f.figure})")
                for f in self.findings
            ),
        ]
        parts = [
            f"# The slides' experiments{', quick version' * self.quick}",
            _escaped(self.setting),
            f"{self._tally()}.",
            "\n".join(f"| {' | '.join(row)} |" for row in rows),
            *(f"![{path.stem}]({path.name})" for path in self.figures),
        ]
        return "\n\n".join(parts) + "\n"

    def _tally(self) -> str:
        counts = Counter(finding.verdict for finding in self.findings)
        listed = ", ".join(f"{word}: {counts[word]}" for word in VERDICTS if counts[word])
        return f"{len(self.findings)} claims ({listed})"

    def _tidy(self) -> Tidy:
        names = "claim", "measured", "verdict", "ours", "figure"
        values = {name: [getattr(each, name) for each in self.findings] for name in names}
        return Tidy({"name": [each.name for each in self.findings]}, {**values})

    def __str__(self) -> str:
        lines = [textwrap.fill(self.setting, 100), ""]
        for finding in self.findings:
            for start, text in (
                (finding.verdict.upper(), finding.claim),
                ("  measured", finding.measured),
                ("  ours", finding.ours),
            ):
                lines += textwrap.wrap(
                    text, 100, initial_indent=f"{start:12}", subsequent_indent=" " * 12
                )
            lines.append("")
        return "\n".join([*lines, f"{self._tally()}. Table and figures: {self.table}"])

    def __repr__(self) -> str:
        return f"Report({self._tally()}, folder={str(self.folder)!r})"


def _escaped(text: str) -> str:
    return re.sub(r"([|*_<\\])", r"\\\1", text)
