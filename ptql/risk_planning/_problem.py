"""An MDP with a horizon: its outcomes as the kernels read them, and bounds on its return."""

import bisect
import math
from functools import cached_property

import numpy as np

from ptql._mdp import endings
from ptql._mdp.mdp import MDP, HasMDP, as_mdp
from ptql._util import checks
from ptql._util.types import Booleans

LONGEST_HORIZON = 2**62
MOST_CELLS = 2.0**50  # up to which float64 counts cells exactly, with room for sums


def checked_horizon(horizon: object) -> int | None:
    return None if horizon is None else checks.integer("horizon", horizon, 1, LONGEST_HORIZON)


class Problem:
    """Terminated outcomes lead to an added state S, which stays put with no reward.

    So two pairs follow the MDP's own: action 0 of state S, and one whose outcomes are the start.
    `used` marks the pairs that a policy takes, in an MDP that is already `closed`.
    """

    def __init__(self, mdp: MDP | HasMDP, horizon: object, used: Booleans | None = None) -> None:
        self.mdp = mdp = endings.closed(as_mdp(mdp)) if used is None else as_mdp(mdp)
        self.used = mdp.available if used is None else used
        starts = np.flatnonzero(mdp.initial)
        outcomes = len(mdp.probability)
        self.offsets = np.append(mdp.offsets, [outcomes + 1, outcomes + 1 + len(starts)])
        self.next_state = np.concatenate([mdp.next_state, [mdp.states], starts], dtype=np.int32)
        self.next_state[:outcomes][mdp.terminated] = mdp.states
        self.probability = np.concatenate([mdp.probability, [1], mdp.initial[starts]])
        self.reward = np.concatenate([mdp.reward, np.zeros(1 + len(starts))])
        self.horizon = checked_horizon(horizon)
        if horizon is None and mdp.discount == 1:
            self.horizon = self._longest_episode()
        self.length = math.inf if self.horizon is None else self.horizon
        largest = max(map(abs, mdp.reward_range)) * self._weight(self.length)
        if not largest < 1e150:
            raise ValueError(f"returns must stay below 1e150 in size, and may reach {largest:g}")
        self.magnitude = max(largest, 1e-150)

    def _taken(self) -> Booleans:
        """Return which outcomes can happen."""
        return np.repeat(self.used.ravel(), np.diff(self.mdp.offsets))

    def _longest_episode(self) -> int:
        mdp = self.mdp
        going_on = self._taken() & ~mdp.terminated
        lasts, steps = np.ones(mdp.states, bool), 0
        while mdp.initial[lasts].any():
            longer = np.logical_or.reduceat(
                going_on & lasts[mdp.next_state], mdp.offsets[: -1 : mdp.actions]
            )
            if np.array_equal(longer, lasts):
                state = mdp.state_labels[int(np.argmax(lasts & (mdp.initial > 0)))]
                raise ValueError(
                    f"horizon must be given at discount 1, because an episode from state "
                    f"{state!r} can last any number of steps"
                )
            lasts, steps = longer, steps + 1
        return steps

    def _weight(self, steps: float) -> float:
        """Return 1 + γ + … over this many steps."""
        discount = self.mdp.discount
        if discount in (0, 1):
            return steps if discount else min(steps, 1)
        return -math.expm1(steps * math.log(discount)) / (1 - discount)

    @cached_property
    def _extreme_rewards(self) -> list[list[float]]:
        """The least and greatest reward, if any, of outcomes that go on and of those that end."""
        taken, ends = self._taken(), self.mdp.terminated
        kinds = self.mdp.reward[taken & ~ends], self.mdp.reward[taken & ends]
        return [[float(kind.min()), float(kind.max())] if len(kind) else [] for kind in kinds]

    def remainder(self, steps: int) -> tuple[float, float]:
        """Return bounds on what the rewards after this many steps add to the return."""
        left, discount = self.length - steps, self.mdp.discount
        if left <= 0:
            return 0.0, 0.0
        going_on, ending = self._extreme_rewards
        # The sum is monotone in the length of the episode, so the shortest and longest suffice.
        sums = [reward * self._weight(left) for reward in going_on] + ending
        for reward, last in zip(going_on, ending, strict=False):
            sums.append(reward * self._weight(left - 1) + discount ** (left - 1) * last)
        return discount**steps * min(sums), discount**steps * max(sums)

    def ceiling(self, steps: int) -> float:
        """Return a bound on the whole return of an episode that outlasts this many steps."""
        going_on = self._extreme_rewards[0]
        return (
            going_on[1] * self._weight(steps) + self.remainder(steps)[1] if going_on else math.inf
        )

    def spread(self, steps: int = 0) -> float:
        """Return the width of `remainder`."""
        low, high = self.remainder(steps)
        return high - low

    @cached_property
    def scale(self) -> float:
        """A positive size for differences between returns."""
        return self.spread() or self.magnitude

    @cached_property
    def least_tol(self) -> float:
        """A tolerance that float64 can still guarantee on a grid."""
        finest = self.magnitude / MOST_CELLS
        return 64 * finest * self.steps_within(finest)

    @property
    def least_entropic_tol(self) -> float:
        """The same for entropic backups, whose rounding errors are discounted."""
        return 2.0**-48 * self.magnitude * (self._weight(self.length) + 4)

    def inside(self, tol: float) -> float:
        """Return a width that stays within `tol` after a bracket's two ends are rounded."""
        return tol - (tol + self.magnitude) * 2.0**-50

    @cached_property
    def deterministic(self) -> bool:
        """Whether only the start is left to chance."""
        return len(self.mdp.probability) == np.count_nonzero(self.mdp.available)

    def steps_within(self, width: float) -> int:
        """Return a number of steps, at least 1, after which the return is known to this width."""
        if self.mdp.discount == 1:
            return int(self.length)
        stop = 1
        while self.spread(stop) > width:
            stop *= 2
        return bisect.bisect(range(stop), False, 1, key=lambda steps: self.spread(steps) <= width)
