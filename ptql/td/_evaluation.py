"""Estimate a policy's values from samples: TD(0) and Monte Carlo."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike

from ptql._kernels.mdp import alias_tables
from ptql._kernels.risk_planning import rollouts
from ptql._learning.agents.agent import Agent
from ptql._learning.agents.logs import Log
from ptql._learning.launch import Options, launch
from ptql._learning.results import Ensemble, Run
from ptql._learning.runs.recording import History
from ptql._mdp import endings, labels, outcome_table, policies
from ptql._mdp.mdp import MDP, as_mdp
from ptql._model.model import Model
from ptql._util import checks, frames, seeds
from ptql._util.results import Result, Tidy
from ptql._util.types import Floats, Integers, Seed
from ptql.td._control import rational, refuse

_EPISODES_AT_ONCE = 2**20


class Transitions(NamedTuple):
    """Recorded steps, as parallel arrays in order. Only `q_learning` needs the actions."""

    state: ArrayLike
    reward: ArrayLike
    next_state: ArrayLike
    terminated: ArrayLike | None = None
    action: ArrayLike | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Result):
    """A policy's values, estimated from samples.

    Attributes
    ----------
    values : ndarray of shape (S,)
    standard_error : ndarray of shape (S,), or None
        From the spread of the episodes or of the runs; None where there is only one. It does not
        cover the bias of a TD run that has not converged.
    visits : ndarray of shape (S,)
        The updates or episodes behind each value. A state with none still holds `q0`.
    seed : int or None
    run : Run, Ensemble or None
        The TD(0) runs on the policy's own chain, with their history and residual.
    """

    values: Floats
    standard_error: Floats | None
    visits: Integers
    seed: int | None
    run: Run | Ensemble | None = None

    @property
    def unvisited(self) -> int:
        """The number of states with no sample."""
        return int(np.count_nonzero(self.visits == 0))

    def _tidy(self) -> Tidy:
        values = {"value": self.values, "standard_error": self.standard_error}
        return Tidy({"state": self._states(len(self.values))}, {**values, "visits": self.visits})

    def __repr__(self) -> str:
        values = np.array2string(self.values, precision=4, threshold=6)
        return f"Estimate(values={values}, unvisited={self.unvisited})"


def td0(
    source: MDP | Model | Transitions | History,
    policy: policies.Policy | None = None,
    steps: int | None = None,
    *,
    runs: int | None = None,
    discount: float | None = None,
    states: int | None = None,
    **options: Unpack[Options],
) -> Estimate:
    """Move V toward ``reward + discount * V(next)``, along a policy or recorded transitions.

    Parameters
    ----------
    source : MDP, Model, Transitions or History
    policy : array_like of shape (S,) or (S, A), or a result with a ``.policy``
        For an MDP, as are `steps` and `runs`.
    steps : int
    runs : int, optional
        Average this many runs, and give standard errors.
    discount, states
        For recorded transitions. By default there are as many states as they mention.
    q0 : float or array_like of shape (S,), optional
    step_size, restart, seed, record, progress, workers, executor : optional
        As in `ptql.learn_many`. Recorded transitions take `step_size` alone.

    Examples
    --------
    >>> import ptql
    >>> td0(ptql.mdps.forest(), [0, 0, 0], 10**7, runs=8, seed=0).values.round().tolist()
    [75.0, 78.0, 82.0]
    >>> td0(Transitions([0], [4.0], [0], [True]), discount=0.9, step_size=0.5).values.tolist()
    [2.0]
    """
    q0: Any = options.get("q0")
    if isinstance(source, (MDP, Model)):
        q0 = labels.align("q0", q0, as_mdp(source).state_labels)
    elif frames.is_pandas(q0):
        q0 = labels.align("q0", q0, range(len(q0)))
    if q0 is not None and not isinstance(q0, str) and np.ndim(q0):
        options["q0"] = checks.floats("q0", q0)[..., None]
    if isinstance(source, (Transitions, History)):
        extra = {"policy": policy, "steps": steps, "runs": runs, **options}
        refuse(extra, ("q0", "step_size"), "recorded transitions")
        if isinstance(source, History) and source._labels and states is None:
            return _replay(source, discount, len(source._labels[0]), options)._labelled(source)
        return _replay(source, discount, states, options)
    refuse({"discount": discount, "states": states}, (), "an MDP")
    refuse({name: options.get(name) for name in ("reduce", "sweep")}, (), "td0")
    if policy is None or steps is None:
        raise TypeError("td0 on an MDP needs a policy and a number of steps")
    run = launch(rational(_followed(source, policy), 0), steps, runs, options)
    values, visits = (array.reshape(runs or 1, -1) for array in (run.q, run.visits))
    error = values.std(axis=0, ddof=1) / math.sqrt(len(values)) if len(values) > 1 else None
    return Estimate(values.mean(axis=0), error, visits.sum(axis=0), run.seed, run)._labelled(
        run.model.mdp
    )


def _followed(source: MDP | Model, policy: policies.Policy) -> MDP:
    mdp = endings.closed(as_mdp(source))
    if mdp.discount == 1:
        from ptql.planning._episodic import check_ending

        check_ending(mdp, policies.choices(mdp, policy))
    return policies.follow(mdp, policy)


def _replay(
    steps: Transitions | History, discount: Any, states: int | None, options: Options
) -> Estimate:
    most = outcome_table.MOST_ENTRIES if states is None else checks.integer("states", states, 1)
    given: dict[str, Any] = {
        name: frames.in_order_of(steps.state, name, getattr(steps, name), strict=False)
        for name in Transitions._fields
    }
    steps = Transitions(**given)
    state = checks.indices("state", steps.state, most)
    if state.ndim != 1 or not len(state):
        raise ValueError(f"state must be a 1-D array of transitions, got shape {state.shape}")
    ended = np.zeros(len(state), bool) if steps.terminated is None else steps.terminated
    columns: dict[str, Any] = {
        "reward": checks.finite("reward", steps.reward),
        "next_state": checks.indices("next_state", steps.next_state, most),
        "terminated": checks.booleans("terminated", ended),
    }
    for name, column in columns.items():
        checks.shaped(name, column, state.shape, "(transitions,)")
    states = states or int(max(state.max(), columns["next_state"].max())) + 1
    q0: Any = options.get("q0")
    step_size = options.get("step_size")
    agent = Agent(states, 1, discount=discount, q0=0 if q0 is None else q0, step_size=step_size)
    reward, target, ends = columns.values()
    log = Log(state, np.zeros_like(state), reward, target, ends, range(states), range(1))
    agent._learn_from(log, None, False)
    return Estimate(agent.q.flatten(), None, agent.visits.flatten(), None)


def monte_carlo(
    mdp: MDP | Model,
    policy: policies.Policy,
    episodes: int,
    *,
    method: str = "truncation",
    tol: float = 1e-6,
    seed: Seed = None,
) -> Estimate:
    """Average the returns of independent episodes from every state.

    Parameters
    ----------
    mdp : MDP or Model
    policy : array_like of shape (S,) or (S, A), or a result with a ``.policy``
    episodes : int
        From each state.
    method : {"truncation", "geometric"}
        Sum discounted rewards until the rest cannot matter, or sum plain rewards and stop after
        each step with probability 1 - discount. The second has no bias and shorter episodes, but
        a larger variance.
    tol : float
        The most that truncation may change a return.
    seed : optional
        Anything that `numpy.random.default_rng` takes.

    Examples
    --------
    >>> import ptql
    >>> monte_carlo(ptql.mdps.forest(), [0, 0, 0], 50_000, seed=0).values.round().tolist()
    [75.0, 78.0, 82.0]
    """
    episodes, tol = checks.integer("episodes", episodes, 1, 2**40), checks.positive("tol", tol)
    method = checks.choice("method", method, ("truncation", "geometric"))
    chain, seed = _followed(mdp, policy), seeds.resolve(seed)
    if method == "geometric":
        chain = _stopping_at_random(chain)
    runner = rollouts.Runner(np.zeros((1, chain.states), np.int32))
    steps, total = _steps_within(chain, tol), episodes * chain.states
    rounds = max(1, _EPISODES_AT_ONCE // chain.states)
    sums, squares, shift = np.zeros((3, chain.states))
    for first in range(0, total, rounds * chain.states):
        returns = np.empty(min(rounds * chain.states, total - first))
        runner.simulate(
            alias_tables.of(chain),
            chain.discount,
            steps,
            0,
            seeds.halves(seed),
            returns,
            first,
            True,
        )
        by_state = returns.reshape(-1, chain.states)
        shift = shift if first else by_state.mean(axis=0)  # keeps the squares small
        by_state -= shift
        sums += by_state.sum(axis=0)
        squares += np.einsum("ij,ij->j", by_state, by_state)
    spread = np.maximum(squares - sums**2 / episodes, 0)
    error = np.sqrt(spread / (episodes * (episodes - 1.0))) if episodes > 1 else None
    return Estimate(
        sums / episodes + shift, error, np.full(chain.states, episodes), seed
    )._labelled(chain)


def _steps_within(chain: MDP, tol: float) -> int:
    """Return the steps after which the rest of a return is at most `tol`."""
    if chain.discount == 1:
        return 2**62
    whole = max(map(abs, chain.reward_range)) / (1 - chain.discount)
    if chain.discount == 0 or whole <= tol:
        return 1
    return math.ceil((math.log(tol) - math.log(whole)) / math.log(chain.discount))


def _stopping_at_random(chain: MDP) -> MDP:
    """Return the undiscounted chain in which each step is the last with chance 1 - discount."""
    state = np.repeat(np.arange(chain.states), np.diff(chain.offsets))
    return MDP.from_outcomes(
        np.tile(state, 2),
        np.zeros(2 * len(state), int),
        np.tile(chain.next_state, 2),
        np.outer([chain.discount, 1 - chain.discount], chain.probability).ravel(),
        np.tile(chain.reward, 2),
        discount=1,
        terminated=np.append(chain.terminated, np.ones(len(state), bool)),
    )
