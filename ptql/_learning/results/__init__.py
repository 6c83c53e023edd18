"""What `learn` and `learn_many` return."""

from ptql._learning.results.convergence import residuals
from ptql._learning.results.run import Ensemble, Run, check_mean_field
from ptql._learning.results.summary import Summary
from ptql._learning.results.sweep import Sweep

__all__ = ["Ensemble", "Run", "Summary", "Sweep", "check_mean_field", "residuals"]
