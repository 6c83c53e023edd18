"""Q-learning, SARSA and utility Q-learning."""

from __future__ import annotations

from typing import Any, Unpack

from ptql._learning.agents.logs import Reading
from ptql._learning.launch import Options, launch
from ptql._mdp import endings
from ptql._mdp.mdp import MDP, as_mdp
from ptql._model.learner import UNCHANGED, Learner, as_learner
from ptql._model.model import Model
from ptql.td._logs import from_log
from ptql.valuations import Valuation


class _OptionsOrReading(Options, Reading, total=False):
    pass


def q_learning(
    mdp: MDP | Model | Any,
    steps: int | None = None,
    learner: Learner | None = None,
    *,
    epsilon: float | None = None,
    runs: int | None = None,
    discount: float | None = None,
    like: MDP | Model | None = None,
    **options: Unpack[_OptionsOrReading],
) -> Any:
    """Move Q toward ``reward + discount * max Q(next)``. It converges to ``planning.solve(mdp).q``.

    Parameters
    ----------
    mdp : MDP, Model or log
        Of a model, the MDP and the choice rule are used, and its valuation and noise are not.
        A log is what `Agent.replay` takes, with any labels.
    steps : int
        On a log, one pass by default. More go round it again, and converge to the optimum of
        `MDP.from_transitions`.
    learner : Learner, optional
        For another choice rule, or noise.
    epsilon : float, optional
        The chance of another action than the greedy one: the model's, or else 0.05.
    runs : int, optional
        Ask for an ensemble.
    discount, like : optional
        For a log: its discount; and a model that lends its labels, their order and its discount.
    columns, case_sensitive, encoding, decimal : optional
        For a log, as in `MDP.from_table`.
    q0, step_size, restart, seed, record, progress, workers, executor, reduce, sweep : optional
        As in `ptql.learn` and `ptql.learn_many`. A log takes `q0`, `step_size` and `progress`.

    Returns
    -------
    Run
        Or with `runs`, what `ptql.learn_many` returns; or from a log, `ActionValues`.

    Examples
    --------
    >>> import ptql
    >>> q_learning(ptql.mdps.forest(), 100_000, seed=0).policy.tolist()
    [0, 0, 0]
    """
    given: Any = dict(options)
    reading = {name: given.pop(name) for name in Reading.__optional_keys__ & given.keys()}
    if not isinstance(getattr(mdp, "mdp", mdp), MDP):
        used = {name: given.pop(name, None) for name in ("q0", "step_size", "progress")}
        refuse({"learner": learner, "epsilon": epsilon, "runs": runs, **given}, (), "a log")
        return from_log(mdp, steps, discount, reading, like, **used)
    refuse({"discount": discount, "like": like, **reading}, (), "an MDP")
    if steps is None:
        raise TypeError("q_learning on an MDP needs a number of steps")
    return launch(rational(mdp, epsilon, "q_learning", learner), steps, runs, given)


def sarsa(
    mdp: MDP | Model,
    steps: int,
    learner: Learner | None = None,
    *,
    epsilon: float | None = None,
    runs: int | None = None,
    **options: Unpack[Options],
) -> Any:
    """Move Q toward ``reward + discount * Q(next pair)``: `ptql.learn` with no bias or noise.

    The arguments and the result are those of `q_learning` on an MDP.
    """
    return launch(rational(mdp, epsilon, "sarsa", learner), steps, runs, options)


def utility_q_learning(
    mdp: MDP | Model,
    steps: int,
    utility: Learner | Valuation | None = None,
    *,
    level: float = UNCHANGED,
    epsilon: float | None = None,
    runs: int | None = None,
    **options: Unpack[Options],
) -> Any:
    """Move Q by ``utility(TD error) - level``, as Shen et al. (2014) do.

    Their proof of convergence needs the utility's slope to stay away from 0 and from infinity.
    The other arguments and the result are those of `q_learning` on an MDP.

    Parameters
    ----------
    utility : Valuation or Learner
        Of a model, its valuation by default.
    level : float
        The utility of an acceptable error; by default the learner's, which is 0.

    Examples
    --------
    >>> import ptql
    >>> coin = ptql.MDP.from_outcomes([0, 0], [0, 0], [0, 0], [0.5, 0.5], [0, 1], discount=0)
    >>> kink = ptql.TverskyKahneman(loss_aversion=2, gain_exponent=1, loss_exponent=1)
    >>> round(float(utility_q_learning(coin, 10**7, kink, seed=0).q[0, 0]), 2)
    0.33
    """
    if utility is None:
        if not isinstance(mdp, Model):
            raise TypeError("give a utility, or a Model whose valuation serves as one")
        utility = mdp.valuation
        if level is UNCHANGED:
            level = mdp.learner.level
    model = rational(mdp, epsilon, "utility_q_learning", utility, level)
    return launch(model, steps, runs, options)


def rational(
    source: MDP | Model,
    epsilon: float | None,
    rule: str = "sarsa",
    given: Learner | Valuation | None = None,
    level: float = UNCHANGED,
) -> Model:
    """Return the model of a classical rule on the MDP of `source`."""
    if isinstance(given, Learner) and given.rule not in ("prospect", rule):
        raise ValueError(f"this function has the rule {rule!r}, and the learner {given.rule!r}")
    learner = as_learner(
        UNCHANGED if given is None else given,
        Learner(choice=source.choice) if isinstance(source, Model) else None,
        rule=rule,
        epsilon=UNCHANGED if epsilon is None else epsilon,
        level=level,
    )
    return Model(endings.closed(as_mdp(source)), learner)


def refuse(given: dict[str, Any], allowed: tuple[str, ...], where: str) -> None:
    """Refuse the arguments that were given, and would have no effect."""
    for name, value in given.items():
        if value is not None and name not in allowed:
            raise TypeError(f"{name} does not apply to {where}")
