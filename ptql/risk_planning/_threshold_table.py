"""The actions of a policy that tracks a threshold."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ptql._mdp import outcome_table
from ptql._util import checks
from ptql._util.storage import record
from ptql._util.types import Booleans, Floats, Integers


@record
class ThresholdTable(NamedTuple):
    """For each early step and state, a row of actions indexed by the threshold that is left."""

    start: int  # the first threshold, in cells
    cell: float
    scales: Floats  # cells for a unit of reward, at each step
    floors: Integers  # (T, S): the threshold of a row's first action
    extents: Integers  # (T, S, 2): where in `actions` its first and last are
    actions: NDArray[Any]
    available: Booleans
    discount: float
    reach: int  # the steps whose rewards matter to the distribution; the rows may stop sooner

    def look_up(self, step: int, state: Any, threshold: Any) -> Any:
        first, last = self.extents[step, state].T
        return self.actions[np.clip(threshold - self.floors[step, state] + first, first, last)]

    def intervals(self, step: int) -> tuple[Any, Any, Any, Any]:
        """Return the states, the ends of each interval of the return so far, and its action."""
        first, last = self.extents[step].T
        offsets = outcome_table.offsets_of(last - first + 1)
        state = np.repeat(np.arange(len(first)), last - first + 1)
        place = last[state] - (np.arange(offsets[-1]) - offsets[state])  # as more is earned
        action, opens = self.actions[place], place == last[state]
        starts = np.flatnonzero(opens | (action != np.roll(action, 1)))
        state, place, opens = state[starts], place[starts], opens[starts]
        earned = self.start - (self.floors[step, state] + place - first[state])
        low = np.where(opens, -np.inf, (earned - 0.5) * self.cell)
        return state, low, np.where(np.roll(opens, -1), np.inf, np.roll(low, -1)), action[starts]

    def check(self, states: int) -> None:
        """Refuse a table from a file unless the kernels can follow it."""
        steps = len(checks.finite("scales", self.scales))
        checks.shaped("floors", self.floors, (steps, states), "(steps, states)")
        checks.shaped("extents", self.extents, (steps, states, 2), "(steps, states, 2)")
        if self.actions.ndim != 1 or self.actions.dtype not in (np.uint8, np.int32):
            raise ValueError(f"actions cannot be {self.actions.dtype} in {self.actions.shape}")
        first, last = self.extents[..., 0], self.extents[..., 1]
        if not ((first >= 0) & (first <= last) & (last < len(self.actions))).all():
            raise ValueError("a row lies outside the table of actions")
        if not 0 <= self.actions.min() <= self.actions.max() < self.available.shape[1]:
            raise ValueError("the table holds an action that the MDP lacks")
