"""A job for each kernel, as built, beside a build by Clang. $CLANG may name the compiler."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import ptql
from bench.time_fitting import FAMILY, simulated
from bench.timing import best_seconds, print_table
from ptql import escape, fitting, mdps, meanfield, planning, risk, risk_planning

ROOT = Path(__file__).parents[1]


def jobs():
    rng, curve, noise = np.random.default_rng(0), ptql.Logistic(10, 2, 5.5), ptql.CosineNoise(0.05)
    small, dense = mdps.random(10, 4, rewards=(1, 2), seed=0), mdps.random(100, 20, 0.95, seed=0)
    sparse = mdps.random(5000, 4, 0.95, successors=5, seed=0)
    model = ptql.Model(small, curve, noise=noise)
    softmax = ptql.Model(small, ptql.Learner(curve, choice=ptql.Softmax(3)))
    many = partial(ptql.learn_many, steps=20_000, runs=64, q0=9, seed=0)
    agents, states = ptql.Population(5000, 10, 4, curve, discount=0.8), rng.integers(10, size=5000)
    kinked = ptql.Model(dense, ptql.TverskyKahneman(), noise=noise)
    values, samples = rng.uniform(-0.1, 0.1, (100, 20)), rng.normal(size=200_000)
    wells = ptql.Model(mdps.random(8, 2, rewards=(0, 4), seed=0), ptql.Logistic(10, 1, 7.8))
    _, truth, choices = simulated(100, 100)
    return {
        "learn": partial(ptql.learn, model, 500_000, q0=9, seed=0),
        "learn_many": partial(many, model),
        "learn_many, softmax": partial(many, softmax),
        "learn_many, a sweep": partial(many, model, runs=1, sweep={"epsilon": rng.random(32) / 9}),
        "first_passage": partial(
            escape.first_passage, model, 9, escape.Above(20), runs=64, step_size=0.1, max_steps=9999
        ),
        "Population.observe": lambda: agents.observe(states, agents.act(states), 1.0, states),
        "noise": partial(noise.sample, 200_000, seed=0),
        "epsilon_greedy": partial(ptql.epsilon_greedy, samples.reshape(-1, 20), 0.05, noise=noise),
        "a valuation": partial(kinked.valuation, samples),
        "operator": partial(meanfield.operator, kinked, values),
        'operator, "total"': partial(meanfield.operator, kinked.replace(distort="total"), values),
        "maximal": partial(meanfield.maximal, ptql.Model(sparse, curve)),
        "equilibria": partial(meanfield.equilibria, wells),
        "solve, dense": partial(planning.solve, dense),
        "solve, sparse": partial(planning.solve, sparse),
        "cvar": partial(risk.cvar, rewards=samples, tail=0.05),
        "evar": partial(risk.evar, rewards=samples, tail=0.05),
        "entropic": partial(risk_planning.entropic, dense, 1, horizon=20),
        "optimize": partial(risk_planning.optimize, mdps.riverswim(), "cvar", tail=0.1, horizon=20),
        "simulate": partial(risk_planning.simulate, small, planning.solve(small), 5000, seed=0),
        "log_likelihood": partial(fitting.log_likelihood, FAMILY, choices, **truth),
        "fit": partial(fitting.fit, FAMILY, choices, method="ml", seed=0, workers=1),
    }


def seconds_in(folder: Path | str) -> dict[str, float]:
    command, path = [sys.executable, "-m", __spec__.name], {"PYTHONPATH": str(folder)}
    return json.loads(subprocess.check_output(command, cwd=folder, env=os.environ | path))


def main() -> None:
    if not (clang := shutil.which(os.environ.get("CLANG", "clang"))):
        print("\nThere is no Clang; nothing was timed.")
        return
    with tempfile.TemporaryDirectory() as folder:
        leave_out = shutil.ignore_patterns(".*", "build", "*.so")
        shutil.copytree(ROOT, folder, ignore=leave_out, dirs_exist_ok=True)
        build = [sys.executable, "setup.py", "-q", "build_ext", "-i"]
        environment = os.environ | {"CC": clang}
        subprocess.run(build, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
        rounds = [(seconds_in(ROOT), seconds_in(folder)) for _ in range(3)]
    rows = []
    for name in rounds[0][0]:
        ours, theirs = (min(each[side][name] for each in rounds) for side in (0, 1))
        rows.append([name, 1e3 * ours, 1e3 * theirs, theirs / ours])
    version = subprocess.check_output([clang, "-dumpversion"], text=True).strip()
    print_table(f"Clang {version} (ms)", ["job", "as built", "Clang", "ratio"], rows)


if __name__ == "__main__":
    print(json.dumps({name: best_seconds(job, 10, 0.3) for name, job in jobs().items()}))
