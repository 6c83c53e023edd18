"""Fit learners to people's choices, and compare them."""

from ptql.fitting._checks import FitWarning
from ptql.fitting._choices import Choices
from ptql.fitting._compare import Comparison, compare
from ptql.fitting._custom import Custom
from ptql.fitting._family import Family, dual_rate, pvl_delta
from ptql.fitting._fit import fit
from ptql.fitting._free import Free
from ptql.fitting._groups import Difference, Group
from ptql.fitting._models import log_likelihood
from ptql.fitting._predictive import PredictiveCheck, predictive_check
from ptql.fitting._prior import Prior
from ptql.fitting._recover import ModelRecovery, Recovery, recover
from ptql.fitting._results import Fit
from ptql.fitting._simulate import simulate
from ptql.fitting._tasks import Task
from ptql.fitting._trials import Trials

__all__ = [
    "Choices",
    "Comparison",
    "Custom",
    "Difference",
    "Family",
    "Fit",
    "FitWarning",
    "Free",
    "Group",
    "ModelRecovery",
    "PredictiveCheck",
    "Prior",
    "Recovery",
    "Task",
    "Trials",
    "compare",
    "dual_rate",
    "fit",
    "log_likelihood",
    "predictive_check",
    "pvl_delta",
    "recover",
    "simulate",
]
