import dataclasses
import math
import pickle

import numpy as np
import pytest

from ptql import risk


def test_atoms_are_sorted_merged_and_renormalised():
    law = risk.Distribution([3, -1, 3, 7, 0], [0.3333, 0.3333, 0.1111, 0, 0.2222])
    assert law.values.tolist() == [-1, 0, 3]
    assert law.probabilities == pytest.approx([3 / 9, 2 / 9, 4 / 9])
    assert (law.mean, law.std) == pytest.approx((1, math.sqrt(10 / 3)))
    assert law.cdf([-math.inf, -1, 2.9, 3]) == pytest.approx([0, 3 / 9, 5 / 9, 1])
    assert law.cdf(3) == 1
    assert repr(law) == "Distribution(3 atoms on [-1, 3], mean=1, std=1.82574)"


def test_a_distribution_cannot_change():
    values = np.array([0.0, 1.0])
    law = risk.Distribution(values, [0.5, 0.5])
    values[0] = -5
    for copy in (law, pickle.loads(pickle.dumps(law))):
        assert copy.values.tolist() == [0, 1]
        assert not copy.values.flags.writeable
        assert not copy.probabilities.flags.writeable
    with pytest.raises(dataclasses.FrozenInstanceError):
        law.values = values


def test_measures_take_a_subclass():
    @dataclasses.dataclass(frozen=True, eq=False)
    class Labelled(risk.Distribution):
        label: str

    assert risk.cvar(rewards=Labelled([4, 0], [0.75, 0.25], "bet"), tail=0.5) == 2


def test_normal_cdf():
    assert risk.Normal(1, 2).cdf([1, 3]) == pytest.approx([0.5, 0.8413447461])
    assert risk.Normal(1, 0).cdf([0, 1]).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: risk.Distribution([0, 1], [0.5, 0.4]), "sum to 1, got 0.9"),
        (lambda: risk.Distribution([], []), "sum to 1, got 0"),
        (lambda: risk.Distribution([0, 1], [1, -0.1]), r"got -0.1 at \[1\]"),
        (lambda: risk.Distribution([0, 1], [1]), "probabilities must have shape"),
        (lambda: risk.Distribution([[0]], [[1]]), "values must have shape"),
        (lambda: risk.Distribution([math.nan], [1]), "values must be finite"),
        (lambda: risk.Distribution([0], [1]).cdf(math.nan), "x must be a number"),
        (lambda: risk.Normal(0, -1), "std must be in"),
        (lambda: risk.Normal(math.nan), "mean must be in"),
    ],
)
def test_errors(build, message):
    with pytest.raises(ValueError, match=message):
        build()
