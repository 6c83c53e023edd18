"""What the size, the step size, exploration and the discount change."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from ptql import meanfield
from ptql._model.model import Model
from ptql._util.types import Floats
from ptql.plot import _style
from ptql.reproduce._findings import Finding, observed, sampled
from ptql.reproduce._lab import (
    GENTLE,
    NEAR,
    RESTARTING,
    SLIDES,
    STEEP,
    STRETCHED,
    Lab,
    at_discount,
    both_ends,
    count,
    gap,
    learned,
    one_state,
    random_model,
)
from ptql.reproduce._sampling import Estimate, mean, means, median_and_range, percent, spread
from ptql.schedules import DEFAULT, Harmonic, Polynomial
from ptql.valuations import Logistic


def sizes(lab: Lab) -> Iterator[Finding]:
    figure, steps, runs = "sizes.png", lab.size(10**7, 10**6), lab.size(5, 3)
    shapes = lab.size(
        [(2, 2), (5, 2), (5, 5), (2, 100), (100, 2), (10, 10), (30, 30), (100, 100)],
        [(2, 2), (5, 2), (10, 10)],
    )
    names = [f"{states}×{actions}" for states, actions in shapes]
    gaps = np.empty((2, runs, len(shapes)))
    for seed, (i, shape) in product(range(runs), enumerate(shapes)):
        model = random_model(*shape, seed=seed)
        target = meanfield.maximal(model).q
        for row, schedule in enumerate((SLIDES, DEFAULT)):
            table = learned(model, steps, q0=10, step_size=schedule, seed=seed).q[0]
            gaps[row, seed, i] = gap(model, table, target)
    # Models with few pairs differ the most, and cost the least.
    models = [int(np.clip(lab.size(4000, 400) // math.prod(shape), 8, 400)) for shape in shapes]
    samples = [
        np.array([_prospects(random_model(*shape, seed=seed)) for seed in range(number)])
        for shape, number in zip(shapes, models, strict=True)
    ]
    kinds = "steep, minimal", "steep, maximal", "gentle"
    levels = [means([sample[:, kind] for sample in samples]) for kind in range(len(kinds))]

    titles = f"After {steps:,} updates: median and range", "The equilibria, with 95% intervals"
    with lab.figure(figure, *titles) as axes:
        _style.canvas(axes[0], "states × actions", "distance from the equilibrium / K")
        axes[0].set_yscale("log")
        for sample, marker, colour, name in (
            (gaps[0], "o", _style.VERMILION, "the slides' steps"),
            (gaps[1], "s", _style.BLUE, "ptql's default steps, with restarts"),
        ):
            median_and_range(sample).draw(axes[0], names, marker, color=colour, label=name)
        axes[0].axhline(NEAR, color=_style.GREY, ls=":", label="reached")
        _style.canvas(axes[1], "states × actions", "mean of Q − reward, over K")
        for level, kind, marker, colour in zip(levels, kinds, "v^o", _style.COLOURS, strict=False):
            level.draw(axes[1], names, marker, color=colour, label=kind)
        for ax in axes:
            _style.legend(ax)

    reached = gaps < NEAR
    ours = f"States × actions: {', '.join(names)}."
    yield Finding(
        "sizes",
        "The iteration converges with 2 to 100 states and actions, at a rate that depends on them.",
        f"The slides' steps reached the equilibrium in {count(reached[0])} runs in the time "
        f"given. They starve rarely chosen pairs: at {names[-1]} the median run ended "
        f"{percent(np.median(gaps[0, :, -1]))} of K away. ptql's default steps reached it in "
        f"{count(reached[1])}.",
        observed(reached[0]),
        f"{ours} {runs} models of each; {steps:,} updates from Q = K. The default steps come "
        f"{RESTARTING}.",
        figure,
    )  # fmt: skip
    spreads = [spread(level) for level in levels]
    yield Finding(
        "size and equilibria",
        "The numbers of states and actions do not observably move the equilibria.",
        "The mean of Q − reward over random models differed between sizes by "
        f"{max(spreads[:2])} of K with the steep valuation, and by {spreads[2]} with the gentle "
        "one. Models of the smallest size differ among themselves by a standard deviation of "
        f"{percent(samples[0][:, 2].std(ddof=1))} with the gentle one.",
        sampled([each.is_below(NEAR) for each in spreads]),
        f"{ours} {min(models)} to {max(models)} models of each.", figure,
    )  # fmt: skip


def _prospects(model: Model) -> list[float]:
    """Return the mean of Q - reward, over K, at the two extremes and under the gentle valuation."""
    gentle = model.replace(valuation=GENTLE)
    ends = meanfield.minimal(model), meanfield.maximal(model), meanfield.maximal(gentle)
    return [np.mean(each.q - model.mdp.expected_reward) / STEEP.height for each in ends]


def steps_and_exploration(lab: Lab) -> Iterator[Finding]:
    figure, steps, model = "steps-and-exploration.png", lab.size(4 * 10**6, 10**6), random_model()
    schedules = {
        "1/⌈n/100⌉": SLIDES,
        "1/⌈n/1000⌉": Harmonic(1000),
        "n^−0.6": Polynomial(0.6, 0, "global"),
        "ptql's default": DEFAULT,
    }
    stride, runs = 50, lab.size(16, 3)
    updates = np.arange(stride, steps + 1, stride)
    target, gaps = meanfield.maximal(model).q, []
    for schedule in schedules.values():
        history = learned(model, steps, runs, q0=7, step_size=schedule, record=stride).history
        assert history
        assert history.q is not None
        gaps.append(gap(model, history.q, target))
    reached = np.array(gaps)[..., -1] < NEAR
    arrivals = [
        int(np.median(updates[np.argmax(each[ok] < NEAR, axis=1)]))
        for each, ok in zip(gaps, reached, strict=True)
        if ok.any()
    ]

    epsilons, seeds = np.linspace(0, 0.2, lab.size(11, 3)), range(lab.size(100, 8))
    cases = {
        "steep": [random_model(seed=seed) for seed in seeds],
        "gentle": [random_model(valuation=GENTLE, seed=seed) for seed in seeds],
    }
    shifts = {
        name: mean([_shifts(each, epsilons) for each in models]) for name, models in cases.items()
    }
    moves = {name: Estimate(*np.array(shift)[:, -1]) for name, shift in shifts.items()}
    fragile = _shifts(one_state([0.5, 2], Logistic(10, 2, 8)), epsilons)

    titles = "Step sizes, from Q = 7: median and range", "Exploration, with 95% intervals"
    with lab.figure(figure, *titles) as axes:
        _style.canvas(axes[0], "updates", "distance from the equilibrium / K")
        rows = np.geomspace(1, len(updates), 300).astype(int) - 1
        for name, each, colour in zip(schedules, gaps, _style.COLOURS, strict=False):
            median, *band = median_and_range(each[:, rows])
            axes[0].loglog(updates[rows], median, color=colour, label=name)
            axes[0].fill_between(updates[rows], *band, color=colour, alpha=0.15, lw=0)
        _style.canvas(axes[1], "ε", "move of the maximal equilibrium / K")
        axes[1].set_yscale("symlog", linthresh=NEAR)
        for (name, shift), marker, colour in zip(
            shifts.items(), "^o", _style.COLOURS, strict=False
        ):
            shift.draw(axes[1], epsilons, marker, color=colour, label=name)
        axes[1].plot(epsilons, fragile, "s", ms=4, color=_style.GREEN, label="fragile")
        axes[1].axhline(NEAR, color=_style.GREY, ls=":", label="observable")
        for ax in axes:
            _style.legend(ax)

    yield Finding(
        "step sizes",
        "The step size changes the rate of convergence, but not the equilibrium.",
        f"{count(reached)} runs reached the same equilibrium. The schedules' median runs took "
        f"{min(arrivals, default=0):,} to {max(arrivals, default=0):,} updates.",
        observed(reached),
        f"{runs} runs from Q = 7 under each of {', '.join(schedules)}; the last {RESTARTING}.",
        figure,
    )  # fmt: skip
    yield Finding(
        "exploration",
        "ε does not observably move the equilibria.",
        "The update uses the chosen action, so ε is part of F. The maximal equilibrium moved on "
        f"average by {moves['steep']} of K with the steep valuation and {moves['gentle']} with the "
        f"gentle one, and by {percent(fragile[-1])} of K in the fragile case.",
        sampled([*(move.is_below(NEAR) for move in moves.values()), bool(fragile[-1] < NEAR)]),
        f"ε from 0 to 0.2, on {len(seeds)} models. The fragile case: one state, rewards 0.5 and 2, "
        "Lg(10, 2, 8).",
        figure,
    )  # fmt: skip


def _shifts(model: Model, epsilons: Floats) -> Floats:
    """Return how far the maximal equilibrium is, at each ε, from where it is at the first."""
    tables = np.array([meanfield.maximal(model.replace(epsilon=each)).q for each in epsilons])
    return gap(model, tables, tables[0])


def discounts(lab: Lab) -> Iterator[Finding]:
    figure, steps = "discounts.png", lab.size(10**6, 3 * 10**5)
    values = np.array(lab.size([0.01, *np.arange(1, 20) / 20, 0.99], [0.01, 0.15, 0.8, 0.99]))
    models = [at_discount(value) for value in values]
    extremes, gaps = map(np.array, zip(*(both_ends(model, steps) for model in models), strict=True))
    tops = np.array([model.box.high for model in models])
    single = np.array(
        [gap(model, *ends) < 1e-6 for model, ends in zip(models, extremes, strict=True)]
    )
    flat = np.array([meanfield.regions(model).a is None for model in models])

    with lab.figure(figure, "The extreme equilibria", "Runs from the ends of the box") as axes:
        _style.canvas(axes[0], "discount α", "mean Q / K")
        _style.canvas(axes[1], "discount α", "distance from the equilibrium / K")
        for i, (name, marker) in enumerate((("minimal", "v"), ("maximal", "^"))):
            style: dict[str, Any] = {"color": _style.COLOURS[i], "label": name}
            axes[0].plot(values, extremes[:, i].mean(axis=(1, 2)) / tops, marker, **style)
            axes[1].semilogy(values, gaps[:, i], marker, **style)
        axes[0].axvspan(
            0, values[flat].max(), color=_style.GREY, alpha=0.15, lw=0, label="u′ < 1/α"
        )
        axes[1].axhline(NEAR, color=_style.GREY, ls=":", label="reached")
        for ax in axes:
            _style.legend(ax)

    ours = f"{len(values)} discounts, with {STRETCHED}."
    yield Finding(
        "discounts",
        "The iteration converges for discounts from 0.01 to 0.99.",
        f"{count(gaps < NEAR)} runs from an end of the box reached the extreme equilibrium on that "
        f"side. The farthest ended {percent(gaps.max())} of K away.",
        observed(gaps < NEAR), f"{ours} {steps:,} updates.", figure,
    )  # fmt: skip
    yield Finding(
        "small discount",
        "If α is so small that u′ < 1/α everywhere, there is one equilibrium.",
        f"The minimal and the maximal one coincided at {count(single[flat])} such discounts. They "
        f"first differed at α = {values[~single].min(initial=1):g}.",
        observed(single[flat]), ours, figure,
    )  # fmt: skip
