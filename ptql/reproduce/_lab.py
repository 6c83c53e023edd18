"""What the experiments share: their models, the learner's settings, and the figures."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ptql import mdps, meanfield
from ptql._learning.launch import learn_many
from ptql._learning.results import Ensemble
from ptql._mdp.mdp import MDP
from ptql._model.model import Model
from ptql._model.noise import CosineNoise
from ptql._util import files
from ptql._util.types import Floats
from ptql.reproduce._sampling import CONFIDENCE
from ptql.schedules import Harmonic, Polynomial
from ptql.valuations import Logistic, Valuation

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_T = TypeVar("_T")

SLIDES = Harmonic()
SMALL_STEPS = Polynomial(0.6, 2000)
STEEP, GENTLE, MIDDLE = Logistic(10, 2, 5.5), Logistic(10, 0.4, 5), Logistic(10, 2, 6)
NEAR = 0.01
RESTART = 16  # updates between restarts, under the step sizes that are ours
RESTARTING = f"with a restart at a random pair every {RESTART} updates"
SMALL = f"Small steps are (N + 2000)^−0.6, N the pair's own visits, {RESTARTING}."

SETTING = (
    "From the slides: a logistic valuation Lg(L, γ, x₀), random rewards and transitions, cosine "
    "noise with c = 0.01, ε = 0.05, and the step size 1/⌈n/100⌉ on one unbroken trajectory. Ours, "
    "unless a row says otherwise: 4 states and 2 actions, rewards in [1, 2], α = 0.8 (so K = 10), "
    'the "steep" valuation Lg(10, 2, 5.5), the "gentle" one Lg(10, 0.4, 5), and every seed, start '
    f"and run length. A table has reached an equilibrium if every entry is within {NEAR:.0%} of K "
    "of it, and a smaller change is not observable. Runs with small steps or with ptql's default "
    f"steps are not unbroken: they count each pair's own visits, {RESTARTING}. Brackets give "
    f"{CONFIDENCE:.0%} confidence intervals, and a measurement is compared with a limit by its "
    "whole interval. What was true in all of n random cases may still fail in up to about 3 of n."
)


def perceived(mdp: MDP, valuation: Valuation, **settings: Any) -> Model:
    """Return a model with the slides' noise."""
    return Model(mdp, valuation, noise=CosineNoise(0.01), **settings)


def random_model(
    states: int = 4, actions: int = 2, valuation: Valuation = STEEP, seed: int = 0
) -> Model:
    return perceived(mdps.random(states, actions, rewards=(1, 2), seed=seed), valuation)


def at_discount(discount: float, distort: str = "future") -> Model:
    """Return the usual model, with the steep valuation stretched to this discount's K."""
    mdp = mdps.random(4, 2, discount, rewards=(1, 2), seed=0)
    top = 2 / (1 - discount)
    return perceived(mdp, Logistic(top, 20 / top, 0.55 * top), distort=distort)


STRETCHED = "Lg(K, 20/K, 0.55 K), which is the steep valuation at α = 0.8"


def one_state(rewards: list[float], valuation: Valuation) -> Model:
    return perceived(MDP(np.ones((1, len(rewards), 1)), [rewards], 0.8), valuation)


def gap(model: Model, first: ArrayLike, second: ArrayLike) -> Floats:
    """Return the largest difference of two tables, or of each two, as a share of K."""
    return np.asarray(np.abs(np.subtract(first, second)).max(axis=(-2, -1)) / model.box.high)


def all_equilibria(model: Model) -> meanfield.Equilibria:
    """Return the equilibria of a small model, with time enough that a busy machine agrees."""
    return meanfield.equilibria(model, time_limit=60)


def learned(model: Model, steps: int, runs: int = 1, **options: Any) -> Ensemble:
    """Run the slides' iteration, unless the options say otherwise."""
    settings: dict[str, Any] = {"step_size": SLIDES, "seed": 1, "progress": False} | options
    restart = RESTART if settings["step_size"].clock == "pair" else None
    ensemble: Ensemble = learn_many(model, steps, runs, restart=restart, **settings)
    return ensemble


def both_ends(model: Model, steps: int) -> tuple[Floats, Floats]:
    """Return the two extreme equilibria, and the gaps that runs from the box's ends leave."""
    extremes = np.array([meanfield.minimal(model).q, meanfield.maximal(model).q])
    return extremes, gap(model, learned(model, steps, 2, q0=model.box).q, extremes)


def count(cases: ArrayLike) -> str:
    return f"{np.count_nonzero(cases):,} of {np.size(cases):,}"


@dataclass(frozen=True)
class Lab:
    """Where the figures go, and how large the experiments are."""

    folder: Path
    quick: bool

    def size(self, full: _T, quick: _T) -> _T:
        return quick if self.quick else full

    @contextmanager
    def figure(self, name: str, *titles: str, columns: int = 2) -> Iterator[list[Axes]]:
        """Give Axes with these titles, and then save their figure. It never touches pyplot."""
        from matplotlib.figure import Figure

        rows = -(-len(titles) // columns)
        figure = Figure((6 * columns, 4.8 * rows), layout="constrained")
        axes = [figure.add_subplot(rows, columns, i + 1, title=t) for i, t in enumerate(titles)]
        yield axes
        for ax in axes:
            ax.minorticks_off()  # laying them out would be much of a quick run
        with files.replacing(self.folder / name) as file:
            figure.savefig(file, format="png", dpi=self.size(130, 60))
