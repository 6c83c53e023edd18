"""Q-learning, SARSA and utility Q-learning."""

from __future__ import annotations

from typing import Any, Unpack

from ptql._learning.job import ErrorRule
from ptql._learning.launch import Options, launch
from ptql._mdp import endings
from ptql._mdp.mdp import MDP, once_per_mdp
from ptql._model.invariance import Box
from ptql._model.model import Model
from ptql._util import checks
from ptql.valuations import Identity, Valuation


def q_learning(
    mdp: MDP | Model,
    steps: int,
    *,
    epsilon: float | None = None,
    runs: int | None = None,
    **options: Unpack[Options],
) -> Any:
    """Move Q toward ``reward + discount * max Q(next)``. It converges to ``planning.solve(mdp).q``.

    Parameters
    ----------
    mdp : MDP or Model
        Of a model, the MDP and epsilon are used, and its valuation and noise are not.
    steps : int
    epsilon : float, optional
        The chance of another action than the greedy one: the model's, or else 0.05.
    runs : int, optional
        Ask for an ensemble.
    q0, step_size, restart, seed, record, progress, workers, executor, reduce : optional
        As in `ptql.learn` and `ptql.learn_many`.

    Returns
    -------
    Run
        Or with `runs`, what `ptql.learn_many` returns.

    Examples
    --------
    >>> import ptql
    >>> q_learning(ptql.mdps.forest(), 100_000, seed=0).policy.tolist()
    [0, 0, 0]
    """
    return launch(rational(mdp, epsilon), steps, runs, ErrorRule(), options)


def sarsa(
    mdp: MDP | Model,
    steps: int,
    *,
    epsilon: float | None = None,
    runs: int | None = None,
    **options: Unpack[Options],
) -> Any:
    """Move Q toward ``reward + discount * Q(next pair)``: `ptql.learn` with no bias or noise.

    The arguments and the result are those of `q_learning`.
    """
    return launch(rational(mdp, epsilon), steps, runs, None, options)


def utility_q_learning(
    mdp: MDP | Model,
    steps: int,
    utility: Valuation | None = None,
    *,
    level: float = 0.0,
    epsilon: float | None = None,
    runs: int | None = None,
    **options: Unpack[Options],
) -> Any:
    """Move Q by ``utility(TD error) - level``, as Shen et al. (2014) do.

    Their proof of convergence needs the utility's slope to stay away from 0 and from infinity.
    The other arguments and the result are those of `q_learning`.

    Parameters
    ----------
    utility : Valuation
        Of a model, its valuation by default.
    level : float
        The utility of an acceptable error.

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
    return launch(rational(mdp, epsilon), steps, runs, ErrorRule(utility, level), options)


def rational(source: MDP | Model, epsilon: float | None) -> Model:
    """Return the model with no bias and no noise on the MDP of `source`."""
    if isinstance(source, Model):
        return rational(source.mdp, source.epsilon if epsilon is None else epsilon)
    mdp = endings.closed(checks.instance("mdp", source, MDP))
    model = Model(mdp, Identity(), epsilon=0.05 if epsilon is None else epsilon)
    vars(model)["box"] = _rational_box(mdp)
    return model


@once_per_mdp
def _rational_box(mdp: MDP) -> Box:
    """The box does not depend on epsilon, and finding it costs more than a short run."""
    return Model(mdp, Identity()).box
