"""Where an episode is over.

A terminated outcome ends an episode. So, for whoever only sums rewards, does a state from which no
reward can follow, such as a free absorbing one. A prospect-theoretic learner tells the two apart:
an ending is worth discount * u(0) to it, while in such a state it goes on valuing its own values.
"""

from __future__ import annotations

import numpy as np

from ptql._mdp import outcome_table
from ptql._mdp.mdp import MDP, once_per_mdp
from ptql._util import checks
from ptql._util.types import Booleans


@once_per_mdp
def over(mdp: MDP) -> Booleans:
    """Return the states from which no reward can follow, whatever the actions."""
    state, paying = mdp._table.sources(), mdp._table.paying_states()
    unsure = ~(paying[state] | mdp.terminated) & (mdp.next_state != state)
    if unsure.any():
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import breadth_first_order

        # Search against the transitions, from one more node that leads to every paying state.
        hub, first = mdp.states, np.flatnonzero(paying)
        tails = np.concatenate([mdp.next_state[unsure], np.full(len(first), hub)], dtype=np.int32)
        heads = np.concatenate([state[unsure], first], dtype=np.int32)
        graph = csr_array((np.ones(len(heads)), (tails, heads)), (hub + 1, hub + 1))
        paying[breadth_first_order(graph, hub)[0][1:]] = True
    return checks.frozen(~paying)


def closed(mdp: MDP) -> MDP:
    """Return an MDP with the same returns, in which every episode that is `over` is terminated.

    Below discount 1 nothing depends on that, and `mdp` itself comes back.
    """
    return (mdp.discount == 1 and _closed(mdp)) or mdp


@once_per_mdp
def _closed(mdp: MDP) -> MDP | None:
    ends = mdp.terminated | over(mdp)[mdp._table.sources()]
    if np.array_equal(ends, mdp.terminated):
        return None
    table = outcome_table.sorted_again(mdp._table._replace(terminated=ends))
    return MDP._from_table(table, 1, mdp.initial)
