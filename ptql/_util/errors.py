"""The ways in which long work stops early."""

from typing import Any


class DivergenceError(FloatingPointError, ValueError):
    """Q grew without bound, or the valuation returned a number that is not finite."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a run or a search.

    Attributes
    ----------
    result
        What the call would have returned, for the work so far. A run can be saved or resumed.
        With ``reduce=`` it covers the runs that were finished, and is None if there are none.
        At a prompt, it is ``sys.last_value.result``.
    """

    def __init__(self, result: Any) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return f"the work so far is in this exception's .result: {self.result!r}"
