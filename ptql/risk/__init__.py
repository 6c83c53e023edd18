"""Risk measures of samples, weighted atoms, batches and distributions.

For a loss X, a tail mass δ and an aversion β:

- VaR is the least t with P(X > t) <= δ.
- CVaR is the mean of the worst δ of the mass, the least value of t + E[max(X - t, 0)] / δ.
- The entropic risk is U(β) = ln E[exp(βX)] / β, and the mean at β = 0.
- EVaR is the infimum over β > 0 of U(β) + ln(1 / δ) / β.

The keyword, ``losses=`` or ``rewards=``, says which side is bad. For rewards a measure is
-measure(-X), so the answer is on the input's scale and β > 0 is averse on both sides.
"""

from ptql.risk._distributions import Distribution, Normal
from ptql.risk._measures import cvar, entropic, evar, mean_plus_deviation, var
from ptql.risk._prospect import (
    PrelecWeighting,
    TverskyKahnemanWeighting,
    certainty_equivalent,
    prospect_value,
)

__all__ = [
    "Distribution",
    "Normal",
    "PrelecWeighting",
    "TverskyKahnemanWeighting",
    "certainty_equivalent",
    "cvar",
    "entropic",
    "evar",
    "mean_plus_deviation",
    "prospect_value",
    "var",
]
