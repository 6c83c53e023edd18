"""Train an `Agent` in a Gymnasium environment with discrete spaces.

For an environment with a transition table, `MDP.from_gymnasium` and `learn` are far faster.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ptql._learning.agents.agent import Agent
from ptql._learning.agents.population import Population
from ptql._util import checks, seeds
from ptql._util.errors import Interrupted
from ptql._util.progress import Progress
from ptql._util.results import Result, Tidy
from ptql._util.types import Floats, Integers, Seed

__all__ = ["Numbering", "Training", "agent_for", "train"]


class Numbering:
    """Numbers the elements of a finite space from 0, with the last component changing fastest.

    Parameters
    ----------
    space : gymnasium.Space
        Discrete, MultiDiscrete, MultiBinary, a Box of integers, or a Tuple or Dict of such.

    Attributes
    ----------
    size : int
    """

    def __init__(self, space: Any) -> None:
        from gymnasium import spaces

        self._space = space
        self._parts: list[Numbering] | None = None
        self._start = 0
        if isinstance(space, spaces.Discrete):
            self.size, self._start = int(space.n), int(space.start)
            return
        parts: list[Any]
        if isinstance(space, spaces.MultiDiscrete):
            ranges = zip(space.nvec.flat, space.start.flat, strict=True)
            parts = [spaces.Discrete(int(size), start=int(start)) for size, start in ranges]
        elif isinstance(space, spaces.Box) and space.dtype.kind in "biu" and space.is_bounded():
            bounds = zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
            parts = [spaces.Discrete(high - low + 1, start=int(low)) for low, high in bounds]
        elif isinstance(space, spaces.MultiBinary):
            parts = [spaces.Discrete(2)] * math.prod(space.shape)
        elif isinstance(space, (spaces.Tuple, spaces.Dict)):
            parts = list(space.values() if isinstance(space, Mapping) else space)
        else:
            raise TypeError(
                f"a table needs a finite space, and {space} is not one; use Discrete, "
                "MultiDiscrete, MultiBinary, a bounded Box of integers, or a Tuple or Dict of them"
            )
        self._parts = [Numbering(part) for part in parts]
        self._keys = list(space) if isinstance(space, Mapping) else None
        self.size = math.prod(part.size for part in self._parts)

    def index(self, element: Any) -> int:
        """Return the number of an observation or an action."""
        if self._parts is None:
            number = int(element) - self._start
            if not 0 <= number < self.size:
                raise ValueError(f"{element!r} is outside the space {self._space}")
            return number
        if self._keys is not None:
            element = [element[key] for key in self._keys]
        elif self._space.shape is not None:
            element = np.ravel(element)
        number = 0
        for part, component in zip(self._parts, element, strict=True):
            number = number * part.size + part.index(component)
        return number

    def element(self, index: int) -> Any:
        """Return the observation or action with this number."""
        if not 0 <= index < self.size:
            raise ValueError(f"index must be from 0 to {self.size - 1:,}, got {index}")
        if self._parts is None:
            return index + self._start
        components: list[Any] = []
        for part in reversed(self._parts):
            index, digit = divmod(index, part.size)
            components.insert(0, part.element(digit))
        if self._keys is not None:
            return dict(zip(self._keys, components, strict=True))
        if self._space.shape is None:
            return tuple(components)
        return np.array(components, self._space.dtype).reshape(self._space.shape)

    def mask(self, given: Any) -> Any:
        """Return a flag for each number, given those or a mask as the space's `sample` takes it."""
        if self._parts is None or given is None:
            return given
        from gymnasium import spaces

        if isinstance(given, Mapping):
            given = [given[key] for key in self._keys or ()]
        elif len(given) == self.size and all(np.isscalar(flag) for flag in given):
            return given
        elif isinstance(self._space, spaces.MultiBinary):  # 0 and 1 fix a bit, and 2 leaves it free
            given = [[bit != 1, bit != 0] for bit in np.ravel(given)]
        else:
            for _ in (self._space.shape or ())[1:]:
                given = [inner for outer in given for inner in outer]
        if len(given) != len(self._parts):
            raise ValueError(
                f"a mask for {self._space} must have one part for each of its {len(self._parts)} "
                f"components, or {self.size} flags; got {len(given)}"
            )
        allowed = np.ones(1, bool)
        for part, own in zip(self._parts, given, strict=True):
            flags = (
                np.ones(part.size, bool) if own is None else checks.booleans("mask", part.mask(own))
            )
            allowed = np.outer(allowed, checks.shaped("mask", flags, (part.size,), "(n,)")).ravel()
        return allowed


@dataclass(frozen=True, eq=False, repr=False)
class Training(Result):
    """The result of `train`.

    Attributes
    ----------
    agent : Agent or Population
        The one that was passed in.
    returns, lengths : ndarray
        The undiscounted reward and the steps of each episode, in the order of their ends.
    seed : int
        The environment's seed.
    """

    agent: Agent | Population
    returns: Floats
    lengths: Integers
    seed: int

    def _tidy(self) -> Tidy:
        values = {"return": self.returns, "length": self.lengths}
        return Tidy({"episode": range(len(self.returns))}, {**values})

    def __repr__(self) -> str:
        return f"Training(episodes={len(self.returns):,}, {self.agent!r})"


def agent_for(env: Any, valuation: Any = None, **settings: Any) -> Any:
    """Return an `Agent` of the right size for `env`, or for a vector environment a `Population`.

    The other arguments are theirs.
    """
    states, actions = (numbering.size for numbering in _numberings(env))
    if _is_vector(env):
        return Population(env.num_envs, states, actions, valuation, **settings)
    return Agent(states, actions, valuation, **settings)


def _is_vector(env: Any) -> bool:
    from gymnasium.vector import VectorEnv

    return isinstance(env, VectorEnv)


def _numberings(env: Any) -> tuple[Numbering, Numbering]:
    if _is_vector(env):
        return Numbering(env.single_observation_space), Numbering(env.single_action_space)
    return Numbering(env.observation_space), Numbering(env.action_space)


def train(
    agent: Agent | Population,
    env: Any,
    steps: int | None = None,
    *,
    episodes: int | None = None,
    seed: Seed = None,
    progress: bool | None = None,
) -> Training:
    """Let `agent` learn in `env`, until a number of steps or of episodes is reached.

    States and actions are numbered by `Numbering`. An ``info["action_mask"]`` is obeyed.

    Parameters
    ----------
    agent : Agent or Population
        It is changed in place.
    env : gymnasium.Env, or gymnasium.vector.VectorEnv for a population
        Each agent of a population learns in its own copy.
    steps, episodes : int
        At least one of them. They count the calls of ``env.step``, and all agents' episodes.
    seed : optional
        For the environment's first reset.
    progress : bool, optional
        As in `learn`.

    Examples
    --------
    >>> import gymnasium
    >>> env = gymnasium.make("Blackjack-v1")
    >>> len(train(agent_for(env, discount=1, seed=0), env, episodes=100, seed=0).returns)
    100
    """
    if steps is None and episodes is None:
        raise TypeError("give steps or episodes")
    most_steps = math.inf if steps is None else checks.integer("steps", steps)
    most_episodes = math.inf if episodes is None else checks.integer("episodes", episodes)
    states, actions = _numberings(env)
    kind, copies = (Population, env.num_envs) if _is_vector(env) else (Agent, 1)
    checks.instance("agent", agent, kind)
    if (agent.size, agent.states, agent.actions) != (copies, states.size, actions.size):
        raise ValueError(
            f"the environment has {states.size:,} states and {actions.size:,} actions"
            f"{f' in {copies:,} copies' * (kind is Population)}, "
            f"which {agent!r} does not fit; see ptql.gym.agent_for"
        )
    seed, done = seeds.resolve(seed), 0
    finished: list[tuple[float, int]] = []
    loop = _steps_of_many if kind is Population else _steps_of_one
    stepper = loop(agent, env, seed, states, actions, finished)

    def result() -> Training:
        returns, lengths = np.reshape(finished, (-1, 2)).T
        return Training(agent, returns, lengths.astype(np.int64), seed)

    try:
        with Progress(steps, progress) as meter:
            while done < most_steps and len(finished) < most_episodes:
                next(stepper)
                if (done := done + 1) % 256 == 0:
                    meter.add(256)
            meter.add(done % 256)
    except KeyboardInterrupt:
        raise Interrupted(result()) from None
    return result()


def _steps_of_one(
    agent: Any, env: Any, seed: int, states: Numbering, actions: Numbering, finished: list[Any]
) -> Iterator[None]:
    while True:
        observation, info = env.reset(seed=None if finished else seed)
        state, total, length = states.index(observation), 0.0, 0
        action = agent.act(state, actions.mask(info.get("action_mask")))
        while action is not None:
            observation, reward, ended, cut, info = env.step(actions.element(action))
            left, state = state, states.index(observation)
            mask = actions.mask(info.get("action_mask"))
            action = agent.observe(left, action, reward, state, ended, cut, mask)
            total, length = total + float(reward), length + 1
            if action is None:
                finished.append((total, length))
            yield


def _steps_of_many(
    agents: Any, env: Any, seed: int, states: Numbering, actions: Numbering, finished: list[Any]
) -> Iterator[None]:
    """A copy whose episode has ended spends its next step on a reset, and its agent sits it out."""
    from gymnasium.vector import utils

    mode = env.metadata.get("autoreset_mode", "NextStep")
    if getattr(mode, "value", mode) != "NextStep":
        raise ValueError(f"the vector environment must reset on the next step, not with {mode}")

    def read(observations: Any, info: Any) -> tuple[Integers, Any]:
        state = np.array([*map(states.index, utils.iterate(env.observation_space, observations))])
        if (given := info.get("action_mask")) is None:
            return state, None
        masks = np.ones((len(state), actions.size), bool)
        for copy in np.flatnonzero(info.get("_action_mask", np.ones(len(state)))):
            masks[copy] = actions.mask(_of_copy(given, int(copy)))
        return state, masks

    state, masks = read(*env.reset(seed=seed))
    action, totals, lengths = agents.act(state, masks), np.zeros(len(state)), 0 * state
    while True:
        going, resetting = np.flatnonzero(action >= 0), np.flatnonzero(action < 0)
        moves = [actions.element(max(each, 0)) for each in action.tolist()]
        room: Any = utils.create_empty_array(env.single_action_space, len(moves))
        observations, *outcome, info = env.step(
            utils.concatenate(env.single_action_space, moves, room)
        )
        left, (state, masks) = state, read(observations, info)
        reward, ended, cut = (np.asarray(each)[going] for each in outcome)
        action[going] = agents.observe(
            left[going], action[going], reward, state[going], ended, cut,
            masks if masks is None else masks[going], agents=going,
        )  # fmt: skip
        mask = masks if masks is None else masks[resetting]
        action[resetting] = agents.act(state[resetting], mask, agents=resetting)
        totals[going] += reward
        lengths[going] += 1
        finished.extend(zip(totals[action < 0], lengths[action < 0], strict=True))
        totals[action < 0] = lengths[action < 0] = 0
        yield


def _of_copy(batch: Any, copy: int) -> Any:
    if isinstance(batch, Mapping):
        return {key: _of_copy(part, copy) for key, part in batch.items()}
    return batch[copy]
