"""Everything that fixes a run's bits, apart from where it starts and how long it goes on."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from ptql import schedules
from ptql._learning.recording import Record
from ptql._mdp import endings
from ptql._mdp.mdp import MDP, once_per_mdp
from ptql._model import invariance
from ptql._model.model import Model
from ptql._model.noise import half_width_of
from ptql._util import checks
from ptql.valuations import Identity, Valuation, as_valuation

MOST_STEPS = 2**42  # the random streams of two slots are this far apart
RESTART_PERIOD = 16
FORMS = {"future": 0, "total": 1, "utility": 2}  # as in rule.h


@dataclass(frozen=True)
class ErrorRule:
    """Move Q by ``utility(TD error) - level``, with the best next value. By default, Q-learning."""

    utility: Valuation = field(default_factory=Identity)
    level: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "utility", as_valuation(self.utility))
        object.__setattr__(self, "level", checks.real("level", self.level))


@dataclass(frozen=True)
class Job:
    """`rule` replaces the model's own update; `restart` is a period, or None for never."""

    model: Model
    schedule: schedules.Schedule
    restart: int | None
    seed: int
    record: Record | None
    rule: ErrorRule | None

    def __post_init__(self) -> None:
        checks.instance("model", self.model, Model)
        learner = self.model.learner
        half_width_of(learner.noise)
        if not (learner.on_policy and learner.choice.monotone):
            raise NotImplementedError(f"the kernel cannot run {learner} yet")
        checks.integer("seed", self.seed, 0, 2**128 - 1)
        object.__setattr__(self, "schedule", schedules.as_schedule(self.schedule))
        if self.restart is not None:
            object.__setattr__(self, "restart", checks.integer("restart", self.restart, 1))

    @property
    def box(self) -> invariance.Box:
        """The interval that the update keeps Q in."""
        if self.rule in (None, ErrorRule()):
            return self.model.box
        return invariance.Box(-math.inf, math.inf)


def make_job(
    model: Model,
    step_size: object,
    restart: int | str | None,
    seed: int,
    record: Record | None,
    rule: ErrorRule | None,
) -> Job:
    """Check the arguments that `learn` and its kin share."""
    mdp, schedule = model.mdp, schedules.as_schedule(step_size)
    endless = mdp.discount == 1 and not (mdp.episodic or endings.over(mdp).any())
    if endless and math.isinf(model.box.high - model.box.low):
        raise ValueError(
            "with discount 1 and no terminated outcome, Q would diverge; lower the discount"
        )
    if isinstance(restart, str):
        checks.choice("restart, unless a number or None,", restart, ("auto",))
        restart = RESTART_PERIOD if schedule.clock == "pair" or _has_trap(mdp) else None
    return Job(model, schedule, restart, seed, record, rule)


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
