"""One equilibrium, two, and four; and how rarely runs reach the middle ones."""

from collections.abc import Iterator

import numpy as np

from ptql import mdps, meanfield, plot
from ptql._util.types import Booleans
from ptql.reproduce._findings import Finding, observed, sampled
from ptql.reproduce._lab import (
    GENTLE,
    MIDDLE,
    NEAR,
    SLIDES,
    SMALL,
    SMALL_STEPS,
    STEEP,
    Lab,
    all_equilibria,
    count,
    gap,
    learned,
    perceived,
    random_model,
)
from ptql.reproduce._sampling import share
from ptql.reproduce._survey import inside

_RARE = 0.01


def one_and_two(lab: Lab) -> Iterator[Finding]:
    figure, steps, seeds = "one-and-two.png", 10**5, range(lab.size(20, 2))
    starts = np.linspace(1, 10, 16)
    one, two, ends = [], [], []
    for seed in seeds:
        model = random_model(valuation=GENTLE, seed=seed)
        found = all_equilibria(model)
        one.append(found.complete and len(found) == 1)
        model = random_model(seed=seed)
        found, regions = all_equilibria(model), meanfield.regions(model)
        gaps = gap(
            model, learned(model, steps, len(starts), q0=starts).q[:, None], found.q[[0, -1]]
        )
        ends.append(gaps < NEAR)
        apart = inside(found[0], regions.lower) and inside(found[-1], regions.upper)
        two.append(apart and bool(ends[-1].any(axis=0).all()))

    titles = "Gentle valuation", "Steep valuation", "One equilibrium", "Two stable equilibria"
    with lab.figure(figure, *titles) as axes:
        for i, valuation in enumerate((GENTLE, STEEP)):
            model = random_model(valuation=valuation)
            plot.valuation(model, ax=axes[i])
            ensemble = learned(model, 10**4, len(starts), q0=starts, record=1)
            plot.runs(
                ensemble, pairs=[(0, ensemble.policy[0, 0])], flow=False, most=16, ax=axes[2 + i]
            )

    yield Finding(
        "one equilibrium",
        "A valuation that rises gradually gives one equilibrium (Figure 4a).",
        f"An exhaustive search found exactly one in {count(one)} models.",
        observed(one), "The gentle valuation.", figure,
    )  # fmt: skip
    low, high = np.sum(ends, axis=(0, 1))
    yield Finding(
        "two equilibria",
        "A steep valuation leads to one of two equilibria, one in each stable region, depending "
        "on the start (Figure 4b).",
        f"In {count(two)} models each region held an equilibrium that runs reached. Of "
        f"{len(seeds) * len(starts)} runs, {low} reached the lower and {high} the upper.",
        observed(two), f"{len(starts)} constant starts from 1 to 10; {steps:,} updates.", figure,
    )  # fmt: skip


def four(lab: Lab) -> Iterator[Finding]:
    figure, steps, runs = "four-equilibria.png", 2 * 10**4, lab.size(2000, 64)
    model = perceived(mdps.four_equilibria(), MIDDLE)
    found = all_equilibria(model)
    with lab.figure(figure, "Equilibria and basins", "As the reference point moves") as axes:
        plot.portrait(model, equilibria=found, resolution=lab.size(256, 16), ax=axes[0])
        family = meanfield.branches(
            model, "midpoint", 3, 9, step=lab.size(0.03, 0.1), time_limit=60
        )
        plot.bifurcation(family, state=0, ax=axes[1])
    ours = "The transitions of ptql.mdps.four_equilibria, and Lg(10, 2, 6)."
    yield Finding(
        "four equilibria",
        "A system with 4 states, 2 identical actions and reward 2 has four stable equilibria "
        "(Figure 5).",
        f"{'An exhaustive' if found.complete else 'A partial'} search found {len(found)} "
        f"equilibria, of which {len(found.stable)} are stable.",
        observed([found.complete and len(found.stable) == 4]), ours, figure,
    )  # fmt: skip

    middle = np.array([each.q for each in found[1:-1] if each.stable])
    targets = middle[np.arange(runs) % len(middle)]
    starts = targets + np.random.default_rng(0).uniform(-0.1, 0.1, targets.shape)
    stayed = []
    for schedule in (SLIDES, SMALL_STEPS):
        ensemble = learned(model, steps, runs, q0=starts, step_size=schedule)
        reached = meanfield.shares(model, ensemble, equilibria=found)
        stayed.append(gap(model, reached.equilibria.q[reached.index], targets) < NEAR)
    yield Finding(
        "middle equilibria",
        "The iteration converges to the two middle ones when it starts close to them.",
        f"{share(stayed[0])} of the runs stayed in their basin with the slides' steps, whose first "
        f"100 have size 1, and {share(stayed[1])} with small steps.",
        observed(stayed[0]),
        f"{ours} Starts within 0.1; {runs:,} runs of {steps:,} updates. {SMALL}",
        figure,
    )  # fmt: skip

    constructed = _in_middle(
        meanfield.shares(model, learned(model, steps, runs, q0="random"), equilibria=found)
    )
    rich, elsewhere, models = 0, [], lab.size(400, 30)
    for seed in range(models):
        other = random_model(2 + seed % 3, seed=seed)
        if len((known := all_equilibria(other)).stable) > 2:
            rich += 1
            ensemble = learned(other, steps, lab.size(5000, 600), q0="random", seed=seed)
            elsewhere += list(_in_middle(meanfield.shares(other, ensemble, equilibria=known)))
    rarely = share(elsewhere) if rich else None
    yield Finding(
        "rarely reached",
        "Other systems can have three or more stable equilibria, but their middle ones are very "
        "rarely reached.",
        f"{rich} of {models} random systems had three or more, and on those {rarely or 'none'} "
        f"of {len(elsewhere):,} runs ended at a middle one. On the constructed system "
        f"{share(constructed)} did.",
        sampled([rarely.is_below(_RARE)] if rarely else []),
        f"2 to 4 states; {steps:,} updates from random tables. Rare is below {_RARE:.0%}.",
        figure,
    )  # fmt: skip


def _in_middle(shares: meanfield.Shares) -> Booleans:
    """Return whether each run ended at an equilibrium other than the minimal and the maximal."""
    return (shares.index > 0) & (shares.index < len(shares.equilibria) - 1)
