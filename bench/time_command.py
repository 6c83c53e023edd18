"""The start-up of the command, and each subcommand beside a script that makes the same calls."""

import compileall
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.timing import print_table

ROOT = Path(__file__).parents[1]
LAKE = "mdp = ptql.MDP.from_gymnasium('FrozenLake-v1', 0.99)"
FOUR = "model = ptql.Model(ptql.mdps.four_equilibria(), ptql.Logistic(10, 2, 6))"
STEEP = "four_equilibria --height 10 --steepness 2 --midpoint 6"
JOBS = {
    "learn FrozenLake-v1 --height 1 --steps 1e7": (
        f"{LAKE}; run = ptql.learn(ptql.Model(mdp, ptql.Logistic(1, 4, 0.5)), 10**7, seed=0); "
        "print(run.residual, ptql.planning.regret(mdp, run))"
    ),
    f"equilibria {STEEP}": f"{FOUR}; print(ptql.meanfield.equilibria(model))",
    f"branches {STEEP} --vary midpoint --range 2 10": (
        f"{FOUR}; print(ptql.meanfield.branches(model, 'midpoint', 2, 10))"
    ),
    "solve gridworld --set rows=200 --set columns=200 --tol 1e-8": (
        "print(ptql.planning.solve(ptql.mdps.gridworld(200, 200)))"
    ),
    "risk forest --tol 0.01": (
        "mdp, rp = ptql.mdps.forest(), ptql.risk_planning; "
        "best = rp.optimize(mdp, 'evar', tail=0.1, tol=0.01); "
        "print([rp.return_distribution(mdp, p) for p in (ptql.planning.solve(mdp), best)])"
    ),
    "risk riverswim --measure cvar": (
        "print(ptql.risk_planning.compare(ptql.mdps.riverswim(), tail=0.1).to_columns())"
    ),
    "info": "print(ptql.__version__, ptql.cpu.current())",
}


def race(*commands: list[str], rounds: int) -> list[float]:
    """Return each process's least milliseconds. They take turns, so that noise hits all alike."""
    times: list[list[float]] = [[] for _ in commands]
    for _ in range(rounds):
        for arguments, own in zip(commands, times, strict=True):
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, *arguments], cwd=ROOT, check=True, stdout=subprocess.DEVNULL
            )
            own.append(1000 * (time.perf_counter() - start))
    return [min(own) for own in times]


def main() -> None:
    compileall.compile_dir(ROOT / "ptql", quiet=1)  # as pip does, and did for NumPy
    starts = {
        "import numpy": ["-c", "import numpy"],
        "import ptql": ["-c", "import ptql"],
        "ptql --help": ["-m", "ptql", "--help"],
    }
    times = race(*starts.values(), rounds=12)
    print_table(
        "Start-up of a new process",
        ("Command", "ms", "Time / `import numpy`"),
        [(f"`{name}`", ms, ms / times[0]) for name, ms in zip(starts, times, strict=True)],
    )

    def row(words: list[str], script: str, rounds: int) -> tuple[str, float, float, float]:
        ours, plain = race(["-m", "ptql", *words], ["-c", f"import ptql; {script}"], rounds=rounds)
        return f"`ptql {' '.join(words[:2])}`", ours, plain, ours / plain

    rows = [row(line.split(), script, 3) for line, script in JOBS.items()]
    with tempfile.TemporaryDirectory() as folder:
        script = f"from ptql import reproduce; print(reproduce.run({folder!r}, quick=True))"
        rows.append(row(["reproduce", "--quick", folder], script, 1))
    print_table(
        "Each subcommand beside a script with the same library calls",
        ("Command", "ms", "Script, ms", "Command / script"),
        rows,
    )
