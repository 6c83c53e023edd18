"""How long a trap lasts, and how likely a rare fall is.

With a constant step size the learner stays near one stable equilibrium for a time that grows like
exp(barrier / step size), and then jumps to another. These functions simulate the learner's own
step, on one unbroken trajectory unless ``restart=`` is given.
"""

from ptql.escape._chance import Chance, chance
from ptql.escape._fluctuations import Fluctuations, fluctuations
from ptql.escape._long_run import LongRun, long_run
from ptql.escape._mean_time import MeanTime, mean_time
from ptql.escape._passage import Passages, first_passage
from ptql.escape._targets import Above, Below

__all__ = [
    "Above",
    "Below",
    "Chance",
    "Fluctuations",
    "LongRun",
    "MeanTime",
    "Passages",
    "chance",
    "first_passage",
    "fluctuations",
    "long_run",
    "mean_time",
]
