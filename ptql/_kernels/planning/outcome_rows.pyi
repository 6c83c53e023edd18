from ptql._kernels.planning.bellman import Rows
from ptql._mdp.mdp import MDP
from ptql._util.types import Floats, Integers

def mix(mdp: MDP, pairs: Integers, weights: Floats) -> tuple[Rows, int, int]: ...
def advantages(
    mdp: MDP, pairs: Integers, weights: Floats | None, values: Floats, base: Floats, widest: int
) -> tuple[Floats, float]: ...
