"""Does the iteration converge, and to where the differential equation does?"""

from collections.abc import Iterator

import numpy as np

from ptql import meanfield, plot
from ptql._mdp.mdp import MDP
from ptql._util.types import Booleans
from ptql.reproduce._findings import Finding, observed, proved
from ptql.reproduce._lab import (
    MIDDLE,
    NEAR,
    SLIDES,
    SMALL,
    SMALL_STEPS,
    Lab,
    all_equilibria,
    count,
    gap,
    learned,
    perceived,
    random_model,
)
from ptql.reproduce._sampling import percent, share


def bellman_error(lab: Lab) -> Iterator[Finding]:
    figure, steps, runs = "convergence.png", lab.size(10**7, 10**6), lab.size(32, 4)
    model, large = random_model(), random_model(30, 30)
    ensemble = learned(model, steps, runs, q0="random", record=1000, workers=-1)
    stalled = learned(large, steps, q0="random", record=1000)[0]
    with lab.figure(figure, "4 states, 2 actions", "30 states, 30 actions") as axes:
        plot.errors(ensemble[0], ax=axes[0])
        plot.errors(stalled, ax=axes[1])

    ours = f"{runs} runs of {steps:,} updates from random tables."
    low, high = ensemble.extremes.min(), ensemble.extremes.max()
    yield Finding(
        "boundedness",
        "Lemma 2.1: an iteration that starts in the box from the least reward to K stays there.",
        f"Every value ever held lay in [{low:.4f}, {high:.4f}]. The box is "
        f"[{model.box.low:g}, {model.box.high:g}].",
        proved(ensemble.in_box), ours, figure,
    )  # fmt: skip
    gaps = gap(model, ensemble.q[:, None], all_equilibria(model).q).min(axis=1)
    yield Finding(
        "convergence",
        "The iteration converges to an equilibrium.",
        f"{count(gaps < NEAR)} runs reached one. The farthest ended "
        f"{percent(gaps.max())} of K away.",
        observed(gaps < NEAR), ours, figure,
    )  # fmt: skip
    assert ensemble.history
    assert stalled.history
    early, late = ensemble.history.moving_average[:, [0, -1]].T
    yield Finding(
        "Bellman error",
        "The Bellman error, and its moving average over 1,000 updates, die out (Figure 3).",
        f"The median average fell from {np.median(early):.2g} after 1,000 updates to "
        f"{np.median(late):.2g}. That alone shows no convergence: with 30 states and 30 actions it "
        f"fell to {stalled.history.moving_average[-1]:.2g} while the residual max |F(Q) − Q| was "
        f"still {stalled.residual:.2g}.",
        observed(late < early / 100), f"{ours} To die out is to fall a hundredfold.", figure,
    )  # fmt: skip


def beside_the_flow(lab: Lab) -> Iterator[Finding]:
    figure, steps, runs = "flow.png", 10**5, lab.size(1000, 48)
    model = random_model()
    found = all_equilibria(model)
    starts = np.random.default_rng(0).uniform(*model.box, (runs, 4, 2))
    by_flow = meanfield.basins(model, starts, equilibria=found)
    yield Finding(
        "flow",
        "The differential equation q′ = F(q) − q converges to an equilibrium.",
        f"It did from {count(by_flow.index >= 0)} starts.",
        observed(by_flow.index >= 0), "Random starting tables.", figure,
    )  # fmt: skip

    def agree(**options: object) -> Booleans:
        ensemble = learned(model, steps, runs, q0=starts, **options)
        return np.asarray(
            meanfield.shares(model, ensemble, equilibria=by_flow.equilibria).index == by_flow.index
        )

    same, with_small_steps = agree(), agree(step_size=SMALL_STEPS)
    tilted = perceived(MDP(np.tile([0.8, 0.2], (2, 2, 1)), [2, 2], 0.8), MIDDLE)
    start = np.array([[5.6, 5.6], [10, 10]])
    end = meanfield.flow(tilted, start).q[-1]
    parted = gap(tilted, learned(tilted, steps, runs, q0=start).q, end) >= NEAR
    titles = "Small steps", "The slides' steps", "The slides' steps, near a basin's edge"
    with lab.figure(figure, *titles, columns=3) as axes:
        level = 5 + model.mdp.expected_reward  # no ties, which each run would break its own way
        for ax, schedule in zip(axes, (SMALL_STEPS, SLIDES), strict=False):
            ensemble = learned(model, steps // 4, 3, q0=level, step_size=schedule, record=2)
            plot.runs(ensemble, pairs=[(1, 0), (2, 1)], q0=level, ax=ax)
        ensemble = learned(tilted, steps // 4, 3, q0=start, record=2)
        plot.runs(ensemble, pairs=[(1, 0)], q0=start, ax=axes[2])
    yield Finding(
        "same point",
        "From one start, the iteration and the differential equation reach the same point.",
        f"They did from {share(same)} of the random starts, and from {share(with_small_steps)} "
        f"with small steps. From a start near a basin's edge, {share(parted)} of the runs ended "
        "elsewhere.",
        observed([*same, *~parted]),
        f"{runs:,} runs of {steps:,} updates. {SMALL} Near the "
        "edge: 2 states, rows (0.8, 0.2), reward 2, Lg(10, 2, 6), Q = 5.6 and 10.",
        figure,
    )  # fmt: skip
