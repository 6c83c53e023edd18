"""The numerical experiments of the slides "Prospect Theoretic Q-Learning" (Chandak, 2020).

`run` repeats them, draws their figures, and judges each claim by what it measures.
"""

from ptql.reproduce._findings import Finding, Report
from ptql.reproduce._run import run

__all__ = ["Finding", "Report", "run"]
