"""What every benchmark shares: the clock, and the table that it prints."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def best_seconds(job: Callable[[], object], repeats: int = 5, budget: float = 3.0) -> float:
    """Return the least time of one call, after a warm-up. Short jobs are timed in batches."""
    start = time.perf_counter()
    job()
    batch = max(1, min(10_000, int(0.01 / (time.perf_counter() - start))))
    best, deadline = math.inf, time.perf_counter() + budget
    for _ in range(repeats):
        start = time.perf_counter()
        for _ in range(batch):
            job()
        best = min(best, (time.perf_counter() - start) / batch)
        if time.perf_counter() > deadline:
            break
    return best


def geometric_mean(ratios: Iterable[float]) -> float:
    logs = [math.log(ratio) for ratio in ratios]
    return math.exp(sum(logs) / len(logs))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, with floats to three significant digits."""

    def cell(value: object) -> str:
        if not isinstance(value, float):
            return str(value)
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(cell, row)) + " |", flush=True)
