import math

import numpy as np
import pytest

import ptql
from ptql import risk_planning
from ptql.risk_planning import _comparison, compare

GAMBLE = ptql.MDP.from_outcomes(
    ["here"] * 3, ["sure", "coin", "coin"], ["here"] * 3, [1, 0.5, 0.5], [1, 0, 4], 1,
    terminated=[True] * 3,
)  # fmt: skip
ROOT = ptql.TverskyKahneman(gain_exponent=0.5)


def test_every_number_of_a_single_gamble():
    run = ptql.learn(ptql.Model(GAMBLE, ROOT), 0, q0=[[0, 1]])
    found = compare(GAMBLE, run, tail=0.5, measures=["cvar", "evar"], others={"mix": [[0.6, 0.4]]})
    table = found.to_pandas().set_index("policy")
    assert list(table.index) == ["best mean", "best cvar", "best evar", "learned", "mix"]
    np.testing.assert_allclose(table["mean"], [2, 1, 1, 1, 1.6])
    np.testing.assert_allclose(table["std"][:4], [2, 0, 0, 0])
    np.testing.assert_allclose(table["cvar"], [0, 1, 1, 1, 0.4])
    np.testing.assert_allclose(table["certainty_equivalent"], 1)
    assert found.to_pandas("policy").action.tolist() == ["coin", "sure", "sure", "sure", "coin"]


def test_certainty_equivalents_need_a_valuation_that_tells_returns_apart():
    assert "certainty_equivalent" not in compare(GAMBLE, tail=0.5).to_columns()
    flat = ptql.Logistic(1, 100, -9)
    found = compare(ptql.Model(GAMBLE, flat), tail=0.5).certainty_equivalents
    np.testing.assert_array_equal(found, [math.nan, 1])


def test_the_rows_are_fine_enough_to_be_compared():
    mdp = ptql.mdps.forest(discount=0.9)
    found = compare(mdp, [1, 1, 1], tail=0.1, tol=0.02)
    table, best = found.to_pandas(), found.optima["cvar"]
    assert (table.error_bound <= 0.02).all()
    assert (table["cvar"] - table.error_bound <= best.upper).all()
    assert table["cvar"][1] + table.error_bound[1] >= best.lower


def test_a_plan_brings_its_horizon():
    mdp = ptql.mdps.forest()
    assert compare(mdp, risk_planning.entropic(mdp, 1, horizon=3), tail=0.5).horizon == 3


def test_ctrl_c_keeps_the_rows_that_are_done(monkeypatch):
    def stop(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(_comparison, "optimize", stop)
    with pytest.raises(ptql.Interrupted) as caught:
        compare(GAMBLE, [1], tail=0.5)
    assert list(caught.value.result.returns) == ["best mean", "learned"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"measures": "mean"}, "measure must be"), ({"others": {"best mean": [0]}}, "taken")],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        compare(GAMBLE, tail=0.5, **options)
