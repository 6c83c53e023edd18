"""Describe this platform, and print a digest of each of some short seeded runs.

With --readme, first run the README's Python. The runs are short because a long one converges, and
forgets how its steps were rounded.
"""

import contextlib
import hashlib
import importlib
import io
import itertools
import re
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import ptql

STEPS = 300
KNOTS = np.arange(-400, 401) ** 3 / 1e5
VALUATIONS = [
    ptql.Identity(),
    ptql.Logistic(10, 0.7, 3),
    ptql.TverskyKahneman(0.3),
    ptql.Exponential(0.05),
    ptql.valuations.Table(KNOTS, 9 * KNOTS / (3 + abs(KNOTS))),
]
CHOICES = {
    "cosine noise": {"noise": ptql.CosineNoise(0.3)},
    "uniform noise": {"noise": ptql.UniformNoise(0.3)},
    "normal noise": {"noise": ptql.NormalNoise(0.1)},
    "softmax": {"choice": ptql.Softmax(1.3)},
}


def results(parts: dict[str, object], valuation: object) -> Iterator[tuple[str, np.ndarray]]:
    model = ptql.Model(ptql.mdps.forest(), ptql.Learner(valuation=valuation, **parts))
    yield "learn", ptql.learn(model, STEPS, q0=0.1, seed=1).q
    yield "learn_many", ptql.learn_many(model, STEPS, 40, q0=0.1, seed=1).q
    agent = ptql.Agent(3, 2, model.learner, discount=0.9, seed=1)
    for step in range(STEPS):
        agent.observe(step % 3, agent.act(step % 3), step % 7 / 3, (step + 1) % 3)
    yield "Agent", agent.q


def digests() -> Iterator[str]:
    for (choice, parts), valuation in itertools.product(CHOICES.items(), VALUATIONS):
        for job, q in results(parts, valuation):
            digest = hashlib.sha256(q.tobytes()).hexdigest()
            yield f"{job}, {type(valuation).__name__}, {choice}: {digest}"


def run_readme() -> None:
    for name in ("linalg", "optimize", "sparse.csgraph", "sparse.linalg"):
        importlib.import_module(f"scipy.{name}")  # under Wine, this would use up a search's time
    text = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    example = re.findall(r"^```python\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)[0]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(example, {})
        assert "9 found, 4 stable; complete" in printed.getvalue(), printed.getvalue()
        assert Path("diagram.png").stat().st_size


if __name__ == "__main__":
    if "--readme" in sys.argv:
        run_readme()
    paths = ptql.cpu.available()
    print(f"Python {sys.version.split()[0]} on {sysconfig.get_platform()}; {', '.join(paths)}")
    lines = {}  # a path that disagrees adds lines
    for path in paths:
        with ptql.cpu.use(path):
            lines |= dict.fromkeys(digests())
    print(*lines, sep="\n")
