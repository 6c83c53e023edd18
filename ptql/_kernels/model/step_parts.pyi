from typing_extensions import disjoint_base

from ptql._util.types import Floats, Integers

@disjoint_base
class StepSizes:
    def __new__(
        cls, kind: str, parameter: float, offset: float = 0, by_pair: bool = False
    ) -> StepSizes: ...
    def evaluate(self, counts: Floats, out: Floats) -> None: ...

def noise(low: int, high: int, half_width: float, out: Floats) -> None: ...
def random_starts(
    low: int, high: int, first_run: int, least: float, most: float, out: Floats
) -> None: ...
def epsilon_greedy(
    low: int, high: int, values: Floats, epsilon: float, half_width: float, out: Integers
) -> None: ...
