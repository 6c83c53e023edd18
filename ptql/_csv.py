"""Read and write an MDP as a CSV file with one row for each outcome."""

import numpy as np

from ptql import _outcomes


def read(path, initial, terminal):
    rows = np.loadtxt(path, delimiter=",", skiprows=1, ndmin=2)
    ids = rows[:, :3].astype(np.int64)
    states, ends = np.unique(ids[:, ::2].ravel(), return_inverse=True)
    actions, action = np.unique(ids[:, 1], return_inverse=True)
    labels = tuple(states.tolist()), tuple(actions.tolist())
    terminated = np.isin(ids[:, 2], terminal)
    table = _outcomes.from_columns(
        ends[::2], action, ends[1::2], rows[:, 3], rows[:, 4], terminated, labels
    )
    return table, None if initial is None else labels[0].index(initial)
