"""Inputs that are hard for the theory and the planners, each beside a related easy job."""

from functools import partial

import numpy as np

import ptql
from bench.time_meanfield import random_model
from bench.timing import best_seconds, print_table
from ptql import mdps, meanfield, planning, risk_planning

POWER = ptql.TverskyKahneman()


def row(name, job, other_name, other):
    ours, theirs = best_seconds(job, 2, 0.5), best_seconds(other, 5, 0.5)
    return [name, ours, other_name, theirs, ours / theirs]


def kinked_operators():
    model = ptql.Model(mdps.random(100, 100, seed=0), POWER, noise=ptql.CosineNoise(0.05))
    draws = np.random.default_rng(0).uniform(-1, 1, (100, 100))
    tables = {"values": draws, "best values": draws - 1.5, "100 contenders": draws / 25 - 0.5}
    for name, q in tables.items():
        total = partial(meanfield.operator, model.replace(distort="total"), q)
        future = partial(meanfield.operator, model, q)
        yield row(f'operator, "total", {name} around the kink', total, '"future"', future)


def extremes():
    grid = mdps.gridworld(50, 50)
    for extreme in meanfield.minimal, meanfield.maximal:
        job = partial(extreme, ptql.Model(grid, POWER))
        yield row(f"{extreme.__name__}, 50 × 50 grid", job, "solve", partial(planning.solve, grid))
    large, small = (ptql.Model(mdp, POWER) for mdp in (mdps.gridworld(158, 158), grid))
    large, small = (partial(meanfield.maximal, model) for model in (large, small))
    yield row("maximal, a grid of ten times the states", large, "50 × 50", small)
    large, small = (partial(meanfield.maximal, random_model(n, 4, 5)) for n in (200_000, 20_000))
    yield row("maximal, 200,000 sparse states", large, "20,000", small)


def stability():
    learn = partial(ptql.learn_many, random_model(10, 4), 20_000, 1000, q0="high", seed=0)
    yield row("1,000 runs, and their .unstable", lambda: learn().unstable, "the runs", learn)


def distributions():
    best_cvar = partial(risk_planning.optimize, measure="cvar", tail=0.1)
    for name, mdp, plan in (
        ("dense 200 × 4 at 0.99, best mean", mdps.random(200, 4, 0.99, seed=0), planning.solve),
        ("RiverSwim, best mean", mdps.riverswim(), planning.solve),
        ("RiverSwim, best CVaR", mdps.riverswim(), best_cvar),
        ("dense 30 × 5 at 0.97, best CVaR", mdps.random(30, 5, 0.97, seed=0), best_cvar),
    ):
        job = partial(risk_planning.return_distribution, mdp, plan(mdp))
        found = job()
        errors = found.error_at(0.1), found.error_bound
        yield [name, best_seconds(job, 1), *(100 * error / found.std for error in errors)]


def refuse_entropic(mdp):
    try:
        risk_planning.entropic(mdp, 1)
    except ptql.TooLargeError:
        return
    raise AssertionError("the plan was not refused")


def main():
    header = ["Job", "Seconds", "Beside", "Seconds", "Ratio"]
    print_table("Hard cases", header, [*kinked_operators(), *extremes(), *stability()])
    header = ["Model and policy", "Seconds", "error_at(0.1), %", "error_bound, %"]
    title = "return_distribution, with its error bounds beside the return's standard deviation"
    print_table(title, header, distributions())
    refusal = best_seconds(partial(refuse_entropic, mdps.gridworld(100, 100, 0.9999)))
    print(f"\nentropic refuses a 100 × 100 grid at discount 0.9999 in {1e3 * refusal:.1f} ms.")
