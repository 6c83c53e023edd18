from typing_extensions import disjoint_base

from ptql._mdp.mdp import MDP

@disjoint_base
class Chain: ...

def of(mdp: MDP) -> Chain: ...
