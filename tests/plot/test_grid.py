import gymnasium
import numpy as np
import pandas as pd
import pytest

import ptql
from ptql import plot
from ptql.planning import solve

ARROWS = {(0, -1): "^", (1, 0): ">", (0, 1): "v", (-1, 0): "<"}
WORLD = ptql.mdps.gridworld(3, 4, goal=(0, 3), pits=[(1, 3)], walls=[(1, 1)])


def arrows(ax):
    """Return the picture as text. Row 0 is at the top, so down is +y."""
    assert ax.yaxis_inverted()
    cells = np.full(ax.images[0].get_array().shape, ".")
    for quiver in ax.collections:
        for x, y, u, v in zip(quiver.X, quiver.Y, quiver.U, quiver.V, strict=True):
            cells[round(y), round(x)] = ARROWS[np.sign(u), np.sign(v)]
    return ["".join(row) for row in cells]


def test_the_textbook_grid(ax):
    best = solve(WORLD)
    plot.grid(best, (3, 4), mdp=WORLD, ax=ax)
    assert arrows(ax) == [">>>.", "^.^.", "^<^<"]
    shown = ax.images[0].get_array()
    assert np.flatnonzero(shown.mask).tolist() == [3, 5, 7]
    np.testing.assert_array_equal(shown.compressed(), np.delete(best.values, [3, 5, 7]))
    assert ax.texts[0].get_text() == f"{best.values[0]:.3g}"


@pytest.mark.parametrize(
    ("name", "options", "shape", "directions"),
    [
        ("FrozenLake-v1", {}, (4, 4), "<v>^"),
        ("FrozenLake-v1", {"map_name": "8x8", "is_slippery": False}, (8, 8), "<v>^"),
        ("CliffWalking-v1", {"is_slippery": True}, (4, 12), "^>v<"),
    ],
)
def test_directions_come_from_the_transitions(name, options, shape, directions, ax):
    mdp = ptql.MDP.from_gymnasium(gymnasium.make(name, **options), 0.9)
    plot.grid(np.zeros(mdp.states), shape, mdp=mdp, policy=np.arange(mdp.states) % 4, ax=ax)
    assert arrows(ax)[0][:4] == directions


def landmarks(ax):
    """Return the picture's marks as text."""
    cells = np.full(ax.images[0].get_array().shape, ".")
    letters = {"start": "S", "goal": "G", "episode": "H", "cliff": "#"}
    for patch in ax.patches:
        for outline in patch.get_path().to_polygons():
            x, y = outline[:-1].mean(axis=0)
            cells[round(y), round(x)] = letters[patch.get_label().split()[0]]
    return ["".join(row) for row in cells]


@pytest.mark.parametrize("slippery", [False, True])
def test_the_cliff_and_its_goal_are_marked(slippery, ax):
    mdp = ptql.MDP.from_gymnasium(gymnasium.make("CliffWalking-v1", is_slippery=slippery), 0.99)
    plot.grid(solve(mdp), (4, 12), mdp=mdp, ax=ax)
    assert landmarks(ax) == ["." * 12] * 3 + ["S##########G"]
    assert np.flatnonzero(ax.images[0].get_array().mask).tolist() == list(range(37, 48))
    assert arrows(ax)[3][1:] == "." * 11


@pytest.mark.parametrize("slippery", [False, True])
@pytest.mark.parametrize(
    "desc", [None, ["SFG", "HFF", "GFH"], ["SF", "FH"], ["FFFF", "HSFG"]], ids=str
)
def test_a_lake_is_marked_as_its_own_map(desc, slippery, ax):
    env = gymnasium.make("FrozenLake-v1", desc=desc, map_name="8x8", is_slippery=slippery)
    mdp, cells = ptql.MDP.from_gymnasium(env, 0.99), env.unwrapped.desc.astype(str)
    plot.grid(solve(mdp), cells.shape, mdp=mdp, ax=ax)
    assert landmarks(ax) == ["".join(row).replace("F", ".") for row in cells]


def test_goal_pit_and_wall_differ(ax):
    plot.grid(solve(WORLD), (3, 4), mdp=WORLD, ax=ax)
    assert landmarks(ax) == ["...G", ".#.H", "...."]


def test_a_policy_that_is_given_is_drawn_at_any_size(ax):
    plot.grid(np.ones(60), (1, 60), policy=[0] * 60, moves=["left"], ax=ax)
    assert arrows(ax) == ["<" * 60]


@pytest.mark.parametrize("mdp", [WORLD, None])
def test_labelled_input_is_read_by_its_labels(mdp, ax):
    best, moves = solve(WORLD), ["up", "right", "down", "left"]
    shuffled = pd.DataFrame(best.q).iloc[::-1, ::-1]
    for values, policy in (
        (pd.Series(best.values).sort_values(), pd.Series(best.policy).sort_values()),
        (shuffled, None),
    ):
        ax.clear()
        plot.grid(values, (3, 4), mdp=mdp, policy=policy, moves=moves, ax=ax)
        assert arrows(ax)[2] == "^<^<"
        np.testing.assert_allclose(ax.images[0].get_array()[2], best.values[8:], atol=1e-6)


def test_a_slice_of_taxi(ax):
    taxi = ptql.MDP.from_gymnasium(gymnasium.make("Taxi-v4"), 0.99)
    plot.grid(solve(taxi), (5, 5), mdp=taxi, states=np.arange(500)[1::20], ax=ax)
    assert arrows(ax)[:3] == [".<vvv", "^^vvv", "^^<<<"]
    assert "a=4" in [text.get_text() for text in ax.texts]


def test_no_direction_is_guessed(ax):
    plot.grid(solve(WORLD), (3, 4), ax=ax)
    assert arrows(ax) == ["...."] * 3
    assert "a=1" in [text.get_text() for text in ax.texts]


@pytest.mark.parametrize(
    "result",
    [
        lambda: solve(WORLD).q,
        lambda: solve(WORLD, horizon=50),
        lambda: ptql.meanfield.maximal(ptql.Model(WORLD, ptql.Identity(), epsilon=0)),
        lambda: ptql.td.q_learning(WORLD, 10**5, seed=1),
    ],
)
def test_every_kind_of_result(result, ax):
    plot.grid(result(), (3, 4), moves=["up", "right", "down", "left"], ax=ax)
    assert arrows(ax)[0][:3] == ">>>"
    assert ax.images[0].get_array()[0, 0] == pytest.approx(solve(WORLD).values[0], abs=0.05)


def test_a_run_brings_its_own_mdp(ax):
    plot.grid(ptql.learn(ptql.Model(WORLD, ptql.Identity()), 10**5, seed=1), (3, 4), ax=ax)
    assert arrows(ax)[0] == ">>>."


def test_values_alone_with_a_blank(ax):
    plot.grid([[1234.5, -2], [np.nan, 1e-7]], (2, 2), ax=ax)
    assert [text.get_text() for text in ax.texts] == ["1234", "−2", "1e−07"]


def test_a_large_grid_has_colours_only(ax):
    plot.grid(np.ones((10**4, 4)), (100, 100), ax=ax)
    assert (len(ax.images), len(ax.texts), len(ax.collections)) == (1, 0, 0)


@pytest.mark.parametrize(
    ("values", "shape", "options", "message"),
    [
        (np.zeros(12), (3, 3), {}, "a cell for each of the 12 states"),
        (np.zeros(12), 12, {}, "shape must be a pair"),
        (np.zeros(12), (-3, -4), {}, "rows must be at least 1"),
        (np.zeros((2, 12, 4)), (3, 4), {}, "be one result"),
        (np.zeros(4), (2, 2), {"mdp": WORLD}, "values must have shape"),
        (np.zeros(12), (3, 4), {"mdp": WORLD, "policy": [4] * 12}, "policy must be from 0 to 3"),
        (np.zeros(12), (3, 4), {"moves": ["up"]}, "moves names the actions of a policy"),
        (np.zeros(12), (3, 4), {"policy": [0]}, "policy must have shape"),
        (np.zeros(12), (1, 2), {"states": [0, 12]}, "states must be from 0 to 11"),
        (np.zeros(12), (1, 2), {"states": [0]}, "states must have shape"),
    ],
)
def test_refuses(values, shape, options, message):
    with pytest.raises(ValueError, match=message):
        plot.grid(values, shape, **options)
