"""Everything that fixes a run's bits, apart from where it starts and how long it goes on."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ptql import schedules
from ptql._learning.runs.recording import Record
from ptql._mdp import endings
from ptql._mdp.mdp import MDP, once_per_mdp
from ptql._model.invariance import Box
from ptql._model.model import Model
from ptql._util import checks
from ptql._util.storage import Stored

MOST_STEPS = 2**42  # the random streams of two slots are this far apart
RESTART_PERIOD = 16


@dataclass(frozen=True)
class Job(Stored):
    """`restart` is a period, or None for never. With `outer`, q0 was a side of the outer box."""

    model: Model
    schedule: schedules.Schedule
    restart: int | None
    seed: int
    record: Record | None
    outer: bool = False

    def __post_init__(self) -> None:
        checks.instance("model", self.model, Model)
        checks.integer("seed", self.seed, 0, 2**128 - 1)
        object.__setattr__(self, "schedule", schedules.as_schedule(self.schedule))
        self.schedule._numbers("a run")
        if self.restart is not None:
            object.__setattr__(self, "restart", checks.integer("restart", self.restart, 1))

    @property
    def box(self) -> Box:
        """The interval that the update keeps Q in."""
        return self.model.outer_box if self.outer else self.model.box


def runnable(model: Model) -> Model:
    """Return the model as runs see it. For a classical rule an episode ends where rewards do."""
    if model.learner.rule != "prospect" and (closed := endings.closed(model.mdp)) is not model.mdp:
        model = model.replace(mdp=closed)
    mdp = model.mdp
    endless = mdp.discount == 1 and not (mdp.episodic or endings.over(mdp).any())
    if endless and math.isinf(model.box.high - model.box.low):
        raise ValueError(
            "with discount 1 and no terminated outcome, Q would diverge; lower the discount"
        )
    return model


def restart_period(restart: int | str | None, mdp: MDP, schedule: schedules.Schedule) -> int | None:
    """Return the period that the `restart` argument stands for."""
    if not isinstance(restart, str):
        return restart
    checks.choice("restart, unless a number or None,", restart, ("auto",))
    return RESTART_PERIOD if schedule.clock == "pair" or _has_trap(mdp) else None


@once_per_mdp
def _has_trap(mdp: MDP) -> bool:
    """Whether a trajectory can leave some state for good, or miss one that another would visit."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order, connected_components

    # One more node stands for the start of an episode.
    hub, starts = mdp.states, np.flatnonzero(mdp.initial)
    targets = np.concatenate([np.where(mdp.terminated, hub, mdp.next_state), starts])
    offsets = np.append(mdp.offsets[:: mdp.actions], len(targets))
    graph = csr_array(
        (np.ones(len(targets)), targets.astype(np.int32), offsets.astype(np.int32)),
        (hub + 1, hub + 1),
    )
    graph.sum_duplicates()
    classes = connected_components(graph, connection="strong")[1]
    reached = classes[breadth_first_order(graph, hub)[0][1:]]
    return bool((reached != reached[0]).any())
