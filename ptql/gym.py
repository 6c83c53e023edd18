"""Train an `Agent` in a Gymnasium environment with discrete spaces.

For an environment with a transition table, `MDP.from_gymnasium` and `learn` are far faster.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ptql._learning.agents.agent import Agent
from ptql._model.learner import Learner
from ptql._util import checks, seeds
from ptql._util.errors import Interrupted
from ptql._util.progress import Progress
from ptql._util.types import Floats, Integers, Seed
from ptql.valuations import Valuation

__all__ = ["Numbering", "Training", "agent_for", "train"]


class Numbering:
    """Numbers the elements of a finite space from 0, with the last component changing fastest.

    Parameters
    ----------
    space : gymnasium.Space
        Discrete, MultiDiscrete, MultiBinary, or a Tuple or Dict of such.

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
        elif isinstance(space, spaces.MultiBinary):
            parts = [spaces.Discrete(2)] * math.prod(space.shape)
        elif isinstance(space, (spaces.Tuple, spaces.Dict)):
            parts = list(space.values() if isinstance(space, Mapping) else space)
        else:
            raise TypeError(
                f"a table needs a finite space, and {space} is not one; use Discrete, "
                "MultiDiscrete, MultiBinary, or a Tuple or Dict of them"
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


@dataclass(frozen=True, eq=False, repr=False)
class Training:
    """The result of `train`.

    Attributes
    ----------
    agent : Agent
        The one that was passed in.
    returns, lengths : ndarray
        The undiscounted reward and the steps of each finished episode.
    seed : int
        The environment's seed.
    """

    agent: Agent
    returns: Floats
    lengths: Integers
    seed: int

    def __repr__(self) -> str:
        return f"Training(episodes={len(self.returns):,}, {self.agent!r})"


def agent_for(env: Any, valuation: Learner | Valuation | None = None, **settings: Any) -> Agent:
    """Return an `Agent` of the right size for `env`. The keywords are those of `Agent`."""
    sizes = Numbering(env.observation_space).size, Numbering(env.action_space).size
    return Agent(*sizes, valuation, **settings)


def train(
    agent: Agent,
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
    agent : Agent
        It is changed in place.
    env : gymnasium.Env
    steps, episodes : int
        At least one of them.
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
    states, actions = Numbering(env.observation_space), Numbering(env.action_space)
    if (checks.instance("agent", agent, Agent).states, agent.actions) != (
        states.size,
        actions.size,
    ):
        raise ValueError(
            f"the environment has {states.size:,} states and {actions.size:,} actions, "
            f"which {agent!r} does not fit; see ptql.gym.agent_for"
        )
    seed, done = seeds.resolve(seed), 0
    finished: list[tuple[float, int]] = []

    def result() -> Training:
        returns, lengths = np.reshape(finished, (-1, 2)).T
        return Training(agent, returns, lengths.astype(np.int64), seed)

    try:
        with Progress(steps, progress) as meter:
            while done < most_steps and len(finished) < most_episodes:
                observation, info = env.reset(seed=None if finished else seed)
                state, total, begun = states.index(observation), 0.0, done
                action: int | None = agent.act(state, info.get("action_mask"))
                while action is not None and done < most_steps:
                    observation, reward, ended, cut, info = env.step(actions.element(action))
                    left, state = state, states.index(observation)
                    mask = info.get("action_mask")
                    action = agent.observe(left, action, reward, state, ended, cut, mask)
                    total, done = total + float(reward), done + 1
                    if done % 256 == 0:
                        meter.add(256)
                if action is None:
                    finished.append((total, done - begun))
            meter.add(done % 256)
    except KeyboardInterrupt:
        raise Interrupted(result()) from None
    return result()
