"""The theorems as the slides state them, tried on models whose equilibria are all known."""

from collections.abc import Iterator

import numpy as np

from ptql import plot
from ptql._mdp.mdp import MDP
from ptql.plot import _style
from ptql.reproduce._findings import Finding, observed, proved
from ptql.reproduce._lab import NEAR, RESTARTING, Lab, count, gap, learned, one_state, perceived
from ptql.reproduce._survey import DESCRIPTION, Case, inside, survey
from ptql.schedules import DEFAULT
from ptql.valuations import Logistic, Table


def _cases(lab: Lab) -> tuple[tuple[Case, ...], str]:
    cases = survey(lab.size(300, 24))
    return cases, f"{len(cases)} {DESCRIPTION}."


def stability(lab: Lab) -> Iterator[Finding]:
    figure, (cases, ours) = "stability.png", _cases(lab)
    rows = [[[0, 1], [1, 0]], [[0.05, 0.95]] * 2]
    odd = Case.of(perceived(MDP(rows, [[0.8, 3.1], [5, 5]], 0.8), Logistic(10, 1, 8)))
    ordered, between, extreme, repelling = [], [], [], []
    roots: dict[str, list[tuple[float, float]]] = {"stable": [], "unstable": [], "no": []}
    for _, regions, found in cases:
        ordered.append(
            (found[0].q <= found.q + 1e-9).all() and (found.q <= found[-1].q + 1e-9).all()
        )
        if len(found) > 1 and found[0].stable and found[-1].stable:
            between.append(len(found) > 2)
        for each in found:
            kind = "no"
            for region, end in ((regions.lower, found[0]), (regions.upper, found[-1])):
                if inside(each, region):
                    kind = "stable"
                    extreme.append(each.stable and each is end)
            if inside(each, regions.unstable):
                kind = "unstable"
                repelling.append(not each.stable)
            roots[kind].append((each.q.mean(), each.perron_root))

    with lab.figure(figure, "The equilibria of the random models", columns=1) as (ax,):
        _style.canvas(ax, "mean Q", "Perron root of the Jacobian")
        colours = _style.BLUE, _style.VERMILION, _style.GREY
        for (kind, points), marker, colour in zip(roots.items(), "o^x", colours, strict=True):
            name = "in neither" if kind == "no" else f"in the {kind} region"
            ax.plot(*np.reshape(points, (-1, 2)).T, marker, ms=3, color=colour, label=name)
        ax.axhline(1, color=_style.INK, lw=0.8)
        _style.legend(ax)

    yield Finding(
        "extreme equilibria",
        "Theorem 3.2 and Corollary 3.3.1: there are a minimal and a maximal equilibrium, and "
        "another between them if they differ and are stable.",
        f"{count(ordered)} models had both extremes. {count(between)} with two stable extremes had "
        "a third equilibrium.",
        proved(ordered + between), ours, figure,
    )  # fmt: skip
    yield Finding(
        "Theorem 4.2",
        "Theorem 4.2: an equilibrium in a stable region is stable, and is the extreme one.",
        f"True of {count(extreme)} such equilibria.", proved(extreme), ours, figure,
    )  # fmt: skip
    yield Finding(
        "Theorem 4.3",
        "Theorem 4.3: an equilibrium between d + c and e − c is unstable.",
        f"True of {count(repelling)} such equilibria.", proved(repelling), ours, figure,
    )  # fmt: skip
    lone = [max(_stable_by_side(case)) <= 1 for case in cases]
    yield Finding(
        "Theorem 4.4",
        "Theorem 4.4: at most one stable equilibrium lies on each side of the inflection point.",
        f"True in {count(lone)} random models. A constructed one has {_stable_by_side(odd)[1]} "
        "stable equilibria above it, since the maximum over actions is not concave.",
        proved([*lone, max(_stable_by_side(odd)) <= 1]),
        f"{ours} Constructed: Lg(10, 1, 8); state 0 moves to state 1 for 0.8 or stays for 3.1; "
        "state 1 earns 5 and returns with chance 0.05.",
        figure,
    )  # fmt: skip


def _stable_by_side(case: Case) -> list[int]:
    """Count the stable equilibria below m1 - c, and above m1 + c."""
    m1, c = case.regions.m1, case.model.half_width
    sides = (-np.inf, m1 - c), (m1 + c, np.inf)
    return [sum(inside(each, side) for each in case.found.stable) for side in sides]


def _walls(case: Case) -> tuple[float, float, float]:
    """Return a - c, a + c and b + c."""
    a, b, c = case.regions.a, case.regions.b, case.model.half_width
    assert a is not None
    assert b is not None
    return a - c, a + c, b + c


def _meets(case: Case, theorem: str) -> bool:
    """Return whether the hypothesis holds, as the slides state it."""
    (below_a, above_a, above_b), regions = _walls(case), case.regions
    hypotheses = {
        "7.1": regions.u1(above_b) >= above_b,
        "7.2": regions.u1(above_a) > above_a,
        "7.3": regions.u2(below_a) <= below_a,
    }
    return bool(hypotheses[theorem])


def _attracts(case: Case, end: int, steps: int) -> bool:
    """Return whether an extreme equilibrium is stable, in its region, and reached from all over."""
    region, equilibrium = (case.regions.lower, case.regions.upper)[end], case.found[end]
    if region is None or not (equilibrium.stable and inside(equilibrium, region)):
        return False
    starts = np.random.default_rng(0).uniform(*region, (8, *equilibrium.q.shape))
    starts[0], starts[1] = region
    tables = learned(case.model, steps, len(starts), q0=starts, step_size=DEFAULT).q
    return bool(gap(case.model, tables, equilibrium.q).max() < NEAR)


def _alone_above(case: Case) -> bool:
    return len(case.found) == 1 and inside(case.found[0], case.regions.upper)


def existence(lab: Lab) -> Iterator[Finding]:
    figure, steps, (cases, ours) = "existence.png", 2 * 10**4, _cases(lab)
    meeting = {
        name: [each for each in cases if _meets(each, name)] for name in ("7.1", "7.2", "7.3")
    }
    spare = [
        case
        for case in cases
        if not _meets(case, "7.1") and inside(case.found[-1], case.regions.upper)
    ]
    first, second = Logistic(5, 4, 2), Logistic(5, 4, 8)
    x = np.linspace(-1, 12, 1301)
    stairs = Case.of(one_state([2], Table(x, first(x) + second(x))))

    shown = {
        "Theorems 7.1 and 7.3 apply": [each for each in meeting["7.1"] if _meets(each, "7.3")],
        "7.1 does not, yet there is an upper equilibrium": spare,
        "Theorem 7.2 applies": [each for each in meeting["7.2"] if each.regions.lower]
        or meeting["7.2"],
        "7.2's hypothesis with two steep parts": [stairs],
    }
    with lab.figure(figure, *shown) as axes:
        for ax, examples in zip(axes, shown.values(), strict=True):
            for case in examples[:1]:
                plot.valuation(case.model, ax=ax)
                means = [each.q.mean() for each in case.found.stable]
                ax.plot(means, means, "o", color=_style.INK, label="stable mean Q")
                _style.legend(ax)

    tried = f"{ours} 8 runs of {steps:,} updates in each: ptql's default steps, {RESTARTING}."
    upper = [_attracts(case, -1, steps) for case in meeting["7.1"]]
    yield Finding(
        "Theorem 7.1",
        "Theorem 7.1: if u₁(b + c) ≥ b + c, a stable maximal equilibrium lies in the upper region "
        "and attracts every run that starts there.",
        f"True in {count(upper)} models that meet the condition.", proved(upper), tried, figure,
    )  # fmt: skip
    yield Finding(
        "only sufficient",
        "That condition is not necessary (Figure 6).",
        f"Of {len(cases) - len(upper)} models that do not meet it, {len(spare)} had an equilibrium "
        "in the upper region.",
        observed([bool(spare)]), ours, figure,
    )  # fmt: skip
    alone = [_alone_above(case) for case in meeting["7.2"]]
    levels = " and ".join(f"{each.q.item():.3f}" for each in stairs.found.stable)
    yield Finding(
        "Theorem 7.2",
        "Theorem 7.2: if u₁(a + c) > a + c, there is only one equilibrium, in the upper region.",
        f"True in {count(alone)} logistic models that meet the condition. It needs a single S, "
        f"with u′ ≥ 1/α on all of [a, b]: two steep parts give stable equilibria at {levels}.",
        observed(alone + [_alone_above(stairs)] * _meets(stairs, "7.2")),
        f"{ours} Two steep parts: one state, reward 2, Lg(5, 4, 2) + Lg(5, 4, 8).", figure,
    )  # fmt: skip
    lower = [_attracts(case, 0, steps) for case in meeting["7.3"]]
    several = sum(len(case.found) > 1 for case in meeting["7.3"])
    yield Finding(
        "Theorem 7.3",
        "Theorem 7.3: if u₂(a − c) ≤ a − c, a stable minimal equilibrium lies in the lower region "
        "and attracts every run that starts there.",
        f'True in {count(lower)} models that meet the condition. The slides print "maximal", but '
        f"{several} of them had a higher equilibrium.",
        proved(lower), tried, figure,
    )  # fmt: skip
