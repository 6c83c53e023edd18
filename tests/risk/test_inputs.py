"""Every form of input that the measures share, and the errors for the rest."""

import math
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from ptql import risk

MEASURES = [
    partial(risk.var, tail=0.23),
    partial(risk.cvar, tail=0.23),
    partial(risk.evar, tail=0.23),
    partial(risk.entropic, beta=0.5),
    partial(risk.mean_plus_deviation, factor=2),
    partial(risk.prospect_value),
]
pytestmark = pytest.mark.parametrize("measure", MEASURES, ids=lambda each: each.func.__name__)


def unaligned(array):
    return np.frombuffer(b"\0" + array.astype(float).tobytes(), offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        unaligned,
        lambda array: array.astype(np.float32),
        lambda array: array.astype(np.uint8),
        lambda array: array.astype(">f8"),
        lambda array: np.repeat(array[::-1], 2, axis=-1)[::-1, ..., ::2],
    ],
)
def test_array_forms(measure, form):
    values, weights = np.random.default_rng(0).integers(1, 99, (2, 70, 3)).astype(float)
    values.flags.writeable = weights.flags.writeable = False
    expected = measure(losses=values, weights=weights)
    assert measure(losses=form(values), weights=form(weights)) == pytest.approx(expected, rel=1e-14)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("weighing", ["equal", "shared", "own"])
def test_a_batch_is_its_samples_one_by_one(measure, axis, weighing):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(3, 53, 13))
    own = np.ones(values.shape) if weighing == "equal" else rng.random(values.shape)
    samples, masses = np.moveaxis(values, axis, -1), np.moveaxis(own, axis, -1)
    if weighing == "shared":
        masses[:] = masses[0, 0]
    weights = {"equal": None, "shared": masses[0, 0], "own": own}[weighing]
    expected = [
        [measure(rewards=sample, weights=mass) for sample, mass in zip(*pair, strict=True)]
        for pair in zip(samples, masses, strict=True)
    ]
    assert measure(rewards=values, weights=weights, axis=axis) == pytest.approx(np.array(expected))


def test_edge_shapes(measure):
    assert measure(losses=np.ones((5, 0))).shape == (0,)
    assert measure(losses=np.ones((5, 1))).tolist() == [measure(losses=[1])]
    assert type(measure(losses=[1, 2])) is float


def test_weights_repeat_or_remove_values(measure):
    expected = pytest.approx(measure(rewards=[-3, 1, 1, 1, 4, 4, 9]))
    assert measure(rewards=[1, 4, -1e300, 9, -3], weights=[3, 2, 0, 1, 1]) == expected
    assert measure(rewards=risk.Distribution([1, 4, 9, -3], np.array([3, 2, 1, 1]) / 7)) == expected
    assert -measure(losses=[3, -1, -1, -1, -4, -4, -9]) == expected


@pytest.mark.parametrize("count", [5, 500, 5000])
def test_nan_is_an_error_unless_omitted(measure, count):
    rng = np.random.default_rng(0)
    values, weights = rng.normal(size=(count, 2)), rng.random(count)
    values[3, 1], weights[3] = math.nan, 1e300
    with pytest.raises(ValueError, match=r'nan_policy="omit", got nan at \[3, 1\]'):
        measure(losses=values)
    for kept, given_weights in ((None, None), (np.delete(weights, 3), weights)):
        assert measure(
            losses=values, weights=given_weights, nan_policy="omit"
        ).tolist() == pytest.approx(
            [
                measure(losses=values[:, 0], weights=given_weights),
                measure(losses=np.delete(values[:, 1], 3), weights=kept),
            ]
        )


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_a_bad_value_is_found_wherever_it_lies(measure, bad):
    for place in range(70):
        values = np.arange(70.0)
        values[place] = bad
        with pytest.raises(ValueError, match=rf"rewards must be .*, got {bad} at \[{place}\]"):
            measure(rewards=values)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"losses": None}, TypeError, "exactly one of losses="),
        ({"rewards": [1]}, TypeError, "exactly one of losses="),
        ({"losses": 3}, ValueError, "losses must be an array"),
        ({"losses": []}, ValueError, "losses is empty"),
        ({"losses": ["a"]}, TypeError, "real numbers"),
        ({"losses": [1, math.inf], "nan_policy": "omit"}, ValueError, "finite, got inf"),
        ({"losses": [[1, math.nan]], "nan_policy": "omit"}, ValueError, r"none in .* at \[1\]"),
        ({"losses": [1, math.nan], "weights": [1, 0]}, ValueError, "got nan"),
        ({"weights": [1]}, ValueError, "each of the 2 losses"),
        ({"weights": [2, -1]}, ValueError, r"at least 0, got -1.0 at \[1\]"),
        ({"weights": [1, math.nan]}, ValueError, "weights must be finite"),
        ({"weights": [1, math.inf]}, ValueError, "weights must be finite"),
        ({"weights": [0, 0]}, ValueError, "weights above 0"),
        ({"axis": 1}, ValueError, "axis must be from -1 to 0"),
        ({"axis": None}, TypeError, "axis must be a whole number"),
        ({"nan_policy": "skip"}, ValueError, "nan_policy must be one of"),
        ({"losses": risk.Normal(), "weights": [1]}, TypeError, "weights must be None"),
        ({"losses": risk.Distribution([1], [1]), "axis": 1}, ValueError, "axis"),
    ],
)
def test_errors(measure, arguments, error, message):
    with pytest.raises(error, match=message):
        measure(**{"losses": [1, 2], **arguments})


def test_a_bad_parameter_is_explained(measure):
    for keyword in measure.keywords:
        for bad in (95, 0, -0.05, math.nan) if keyword == "tail" else (math.nan, math.inf):
            message = "probability mass of the bad tail" if keyword == "tail" else keyword
            with pytest.raises(ValueError, match=message):
                measure(losses=[1, 2], **{keyword: bad})
        with pytest.raises(TypeError, match=keyword):
            measure(losses=[1, 2], **{keyword: "0.05"})
    with pytest.raises(TypeError, match="positional"):
        measure([1, 2])


@settings(max_examples=100)
@given(st.data())
def test_hostile_input_gives_an_error_or_a_number(measure, data):
    shape = data.draw(array_shapes(max_dims=2, min_side=0, max_side=70))
    numbers = data.draw(st.sampled_from([st.floats(), st.floats(-1.7e308, 1.7e308)]))
    values = data.draw(arrays(float, shape, elements=numbers))
    weights = data.draw(st.none() | arrays(float, shape, elements=numbers.map(abs)))
    options = {key: data.draw(st.floats(0, 1, exclude_min=True)) for key in measure.keywords}
    options["nan_policy"] = data.draw(st.sampled_from(["raise", "omit"]))
    try:
        result = measure(losses=values, weights=weights, **options)
    except ValueError:
        assert not (values.size and np.isfinite(values).all() and weights is None)
        return
    assert not np.isnan(result).any()
    if values.size and measure.func not in (risk.prospect_value, risk.mean_plus_deviation):
        assert np.all((np.nanmin(values, axis=0) <= result) & (result <= np.nanmax(values, axis=0)))
