"""What the size, the step size, exploration and the discount change."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ptql import meanfield
from ptql.plot import _style
from ptql.reproduce._lab import (
    GENTLE,
    NEAR,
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
    percent,
    random_model,
)
from ptql.reproduce._report import Finding, observed
from ptql.schedules import DEFAULT, Harmonic, Polynomial
from ptql.valuations import Logistic


def sizes(lab: Lab) -> Iterator[Finding]:
    figure, steps = "sizes.png", lab.size(10**7, 10**6)
    shapes = lab.size(
        [(2, 2), (5, 2), (5, 5), (2, 100), (100, 2), (10, 10), (30, 30), (100, 100)],
        [(2, 2), (5, 2), (10, 10)],
    )
    names = [f"{states}×{actions}" for states, actions in shapes]
    gaps, futures = np.empty((2, len(shapes))), np.empty((3, len(shapes)))
    for i, shape in enumerate(shapes):
        model = random_model(*shape)
        ends = meanfield.minimal(model), meanfield.maximal(model)
        for row, schedule in enumerate((SLIDES, DEFAULT)):
            gaps[row, i] = gap(
                model, learned(model, steps, q0=7, step_size=schedule).q[0], ends[1].q
            )
        alone = meanfield.maximal(replace(model, valuation=GENTLE))
        futures[:, i] = [np.mean(each.q - model.mdp.expected_reward) for each in (*ends, alone)]

    with lab.figure(figure, f"After {steps:,} updates from Q = 7", "The equilibria") as axes:
        _style.canvas(axes[0], "states × actions", "distance from the equilibrium / K")
        axes[0].semilogy(names, gaps[0], "o", color=_style.VERMILION, label="the slides' steps")
        axes[0].semilogy(names, gaps[1], "s", color=_style.BLUE, label="ptql's default steps")
        axes[0].axhline(NEAR, color=_style.GREY, ls=":", label="reached")
        _style.canvas(axes[1], "states × actions", "mean of Q − reward")
        kinds = "steep, minimal", "steep, maximal", "gentle"
        for means, kind, marker, colour in zip(futures, kinds, "v^o", _style.COLOURS, strict=False):
            axes[1].plot(names, means, marker, color=colour, label=kind)
        for ax in axes:
            _style.legend(ax)

    reached = gaps < NEAR
    ours = f"States × actions: {', '.join(names)}."
    yield Finding(
        "sizes",
        "The iteration converges with 2 to 100 states and actions, at a rate that depends on them.",
        f"The slides' steps reached the equilibrium at {count(reached[0])} sizes in the time "
        f"given. They starve rarely chosen pairs: at {names[-1]} the run ended "
        f"{percent(gaps[0, -1])} of K away. ptql's default steps reached it at "
        f"{count(reached[1])}.",
        observed(reached[0]), f"{ours} {steps:,} updates from Q = 7.", figure,
    )  # fmt: skip
    spreads = np.ptp(futures, axis=1) / STEEP.height
    yield Finding(
        "size and equilibria",
        "The numbers of states and actions do not observably move the equilibria.",
        f"Over the sizes, the mean of Q − reward varied by {percent(spreads[:2].max())} of K with "
        f"the steep valuation, and by {percent(spreads[2])} with the gentle one.",
        observed([spreads[:2].max() < NEAR, spreads[2] < NEAR]), ours, figure,
    )  # fmt: skip


def steps_and_exploration(lab: Lab) -> Iterator[Finding]:
    figure, steps, model = "steps-and-exploration.png", 10**6, random_model()
    schedules = {
        "1/⌈n/100⌉": SLIDES,
        "1/⌈n/1000⌉": Harmonic(1000),
        "n^−0.6": Polynomial(0.6, 0, "global"),
        "ptql's default": DEFAULT,
    }
    stride = 50
    updates = np.arange(stride, steps + 1, stride)
    target, gaps = meanfield.maximal(model).q, []
    for schedule in schedules.values():
        history = learned(model, steps, q0=7, step_size=schedule, record=stride)[0].history
        assert history
        assert history.q is not None
        gaps.append(gap(model, history.q, target))
    arrivals = [updates[np.argmax(each < NEAR)] for each in gaps if each[-1] < NEAR]

    epsilons = np.linspace(0, 0.2, lab.size(41, 5))
    cases = {
        "steep": model,
        "gentle": replace(model, valuation=GENTLE),
        "fragile": one_state([0.5, 2], Logistic(10, 2, 8)),
    }
    tables = {
        name: np.array([meanfield.maximal(replace(case, epsilon=each)).q for each in epsilons])
        for name, case in cases.items()
    }
    moves = {name: gap(cases[name], q, q[0]).max() for name, q in tables.items()}

    with lab.figure(figure, "Step sizes, from Q = 7", "Exploration") as axes:
        _style.canvas(axes[0], "updates", "distance from the equilibrium / K")
        rows = np.geomspace(1, len(updates), 300).astype(int) - 1
        for name, each, colour in zip(schedules, gaps, _style.COLOURS, strict=False):
            axes[0].loglog(updates[rows], each[rows], color=colour, label=name)
        _style.canvas(axes[1], "ε", "mean Q of the maximal equilibrium")
        for (name, q), marker, colour in zip(tables.items(), "^os", _style.COLOURS, strict=False):
            axes[1].plot(epsilons, q.mean(axis=(1, 2)), marker, ms=4, color=colour, label=name)
        for ax in axes:
            _style.legend(ax)

    reached = [each[-1] < NEAR for each in gaps]
    yield Finding(
        "step sizes",
        "The step size changes the rate of convergence, but not the equilibrium.",
        f"{count(reached)} schedules reached the same equilibrium, after "
        f"{min(arrivals, default=0):,} to {max(arrivals, default=0):,} updates.",
        observed(reached), f"The schedules {', '.join(schedules)}; from Q = 7.", figure,
    )  # fmt: skip
    yield Finding(
        "exploration",
        "ε does not observably move the equilibria.",
        "The update uses the chosen action, so ε is part of F. The maximal equilibrium moved by "
        + ", ".join(f"{percent(move)} of K in the {name} case" for name, move in moves.items())
        + ".",
        observed([move < NEAR for move in moves.values()]),
        "ε from 0 to 0.2. The fragile case: one state, rewards 0.5 and 2, Lg(10, 2, 8).",
        figure,
    )  # fmt: skip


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
