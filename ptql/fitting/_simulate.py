"""Choices that a model makes on a task."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ptql._kernels.fitting.likelihood import DECISION, SCORED, TEACHES, TERMINATED
from ptql._learning import Population
from ptql._util import checks, seeds
from ptql._util.types import Floats, Integers, Seed
from ptql.fitting import _offers
from ptql.fitting._choices import Choices
from ptql.fitting._family import Family
from ptql.fitting._models import ChoiceModel, check_model, in_lanes
from ptql.fitting._results import Fit
from ptql.fitting._tasks import Stage, as_stage, subjects_in


def simulate(
    family: ChoiceModel | Fit,
    task: Any,
    /,
    *,
    trials: int | None = None,
    subjects: int | None = None,
    blocks: int = 1,
    seed: Seed = None,
    **parameters: ArrayLike,
) -> Choices:
    """Let subjects with known parameters do a task.

    Parameters
    ----------
    family : Family, Custom or Fit
        A fit brings its subjects' estimates, and `parameters` then replace some.
    task : MDP, Task, or array_like
        An array holds what each action would pay, with the shape (trials, actions) or
        (subjects, trials, actions). The discount is the family's, never the MDP's.
    trials : int
        Decisions in each block; by default all those of an array.
    subjects : int, optional
        Needed only if neither a parameter nor the task has one entry for each.
    blocks : int
        The values start afresh in each.
    seed : optional
    **parameters
        Each a number, or one for each subject.
    """
    if isinstance(family, Fit):
        parameters = {**family.parameters, **parameters}
        family = family.family
    check_model(family)
    sizes = subjects_in(task, parameters)
    count = checks.integer("subjects", [*sizes, 1][0] if subjects is None else subjects, 1)
    stage = as_stage(task, count)
    points = family._table(parameters, range(count))
    rng = np.random.default_rng(seeds.resolve(seed))
    return play(
        family, stage, points, length_of(stage, trials), checks.integer("blocks", blocks, 1), rng
    )


def length_of(stage: Stage, trials: int | None) -> int:
    """Return the number of decisions in a block."""
    if trials is None and stage.trials is None:
        raise TypeError("this task has no length of its own, so it needs trials=")
    return checks.integer(
        "trials", stage.trials if trials is None else trials, 1, stage.trials or 2**31
    )


def play(
    family: ChoiceModel,
    stage: Stage,
    points: Floats,
    trials: int,
    blocks: int,
    rng: np.random.Generator,
) -> Choices:
    """Return the choices of subjects with these parameters, of shape (subjects, parameters)."""
    count = len(points)
    checks.fits(80 * count * blocks * trials, f"{count * blocks * trials:,} decisions")
    decisions = np.zeros((count, blocks, trials), DECISION)
    for block in decisions.swapaxes(0, 1):
        state, population = stage.start(count, rng), _population(family, stage, points, rng)
        for trial, now in enumerate(block.T):
            now["state"] = state
            if population is None:
                now["action"] = stage.available[state].argmax(axis=1)
                action = _act_by_replay(family, stage, points, block[:, : trial + 1], rng)
            else:
                action = population.act(state)
            reward, following, ended = stage.answer(trial, state, action, rng)
            now["action"], now["reward"], now["flags"] = action, reward, TERMINATED * ended
            if population is not None:
                population.observe(state, action, reward, following, ended)
            state = following
    return _as_choices(decisions, stage)


def _population(
    family: ChoiceModel, stage: Stage, points: Floats, rng: np.random.Generator
) -> Population | None:
    if not isinstance(family, Family):
        return None
    settings = family._known(dict(zip(family.ranges, points.T, strict=True)))
    if family._start is not None:
        settings["q0"] = family._start_table(stage.states, stage.actions)
    return Population(
        len(points), *stage.available.shape, available=stage.available, seed=rng, **settings
    )


def _act_by_replay(
    family: ChoiceModel,
    stage: Stage,
    points: Floats,
    so_far: NDArray[Any],
    rng: np.random.Generator,
) -> Integers:
    """A custom model shows no state, so it is run from the block's start for each decision."""
    likelihood = family._bind(_as_choices(so_far[:, None].copy(), stage))
    chances = likelihood.trace(np.arange(len(points)), in_lanes(points))["chances"]
    return draw_actions(chances.reshape(*so_far.shape, -1)[:, -1], rng)


def draw_actions(chances: Floats, rng: np.random.Generator) -> Integers:
    """Return an action for each row of chances."""
    edges = np.cumsum(chances, axis=1)
    checks.every("the model's chances", edges, np.isfinite(edges), "finite")
    return np.asarray((edges <= rng.random((len(edges), 1)) * edges[:, -1:]).sum(axis=1))


def _as_choices(decisions: NDArray[Any], stage: Stage) -> Choices:
    """Complete decisions of shape (subjects, blocks, trials), whose flags say only what ended."""
    count, blocks, trials = decisions.shape
    menus, menu = _offers.distinct(stage.available)
    decisions["menu"], flags = menu[decisions["state"]], decisions["flags"]
    flags[..., -1] |= TEACHES * (flags[..., -1] == TERMINATED)
    flags[..., :-1] |= TEACHES
    flags |= SCORED * (menus.sum(axis=1) > 1)[decisions["menu"]]
    fields = {
        "subjects": tuple(range(count)),
        "states": tuple(stage.states),
        "actions": tuple(stage.actions),
        "groups": (),
        "group": np.zeros(count, np.int64),
        "row": np.arange(decisions.size),
        "notes": (),
        "_decisions": decisions.ravel(),
        "_first_decision": np.arange(count * blocks + 1) * trials,
        "_first_block": np.arange(count + 1) * blocks,
        "_menus": menus,
    }
    return Choices.__new__(Choices)._adopt(fields)
