from typing import final

from ptql._util.types import Floats, Integers

def shares(x: Floats) -> None: ...

@final
class Subjects:
    points: Floats
    def __new__(
        cls,
        x: Floats,
        log_likelihood: Floats,
        guides: object,
        bounds: Floats,
        group: Integers,
        seed_low: int,
        seed_high: int,
    ) -> Subjects: ...
    def wander(self, chosen: Integers, laws: Floats) -> None: ...
    def settle(self, chosen: Integers, values: Floats) -> None: ...
    def carry(self, before: Floats, after: Floats) -> None: ...
    def settle_groups(self, values: Floats, log_ratio: Floats) -> None: ...
    def sums(self, laws: Floats) -> Floats: ...
