import ctypes
import math
import pickle

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import LowLevelCallable
from scipy.interpolate import CubicHermiteSpline

import ptql
from ptql.valuations import (
    Compiled,
    Exponential,
    Identity,
    Logistic,
    Table,
    TverskyKahneman,
    Valuation,
    as_valuation,
)

KNOTS = [-30, -2, -1.999, 0, 0.5, 3, 30], [-9, -4, -3, 0, 0, 2, 2.5]
FORMULAS = [
    Identity(),
    Logistic(10, 2, 5.5),
    Logistic(0.5, 0.01, -3),
    TverskyKahneman(),
    TverskyKahneman(1.5, 3, 0.4, 1),
    TverskyKahneman(-2, 0.5, 2, 1.5),
    Exponential(0.7),
    Exponential(-1.3),
    Exponential(1e-12),
    Exponential(0),
]
CURVES = [*FORMULAS, Table(*KNOTS)]
POINTS = np.concatenate([np.random.default_rng(0).uniform(-20, 20, 100), [1e-9, -1e-9, 60, -60]])


def exact(u, x):
    """Return u(x) and u'(x) in mpmath's arithmetic."""
    x = mpmath.mpf(x)
    if isinstance(u, Logistic):
        tail = mpmath.exp(-u.steepness * (x - u.midpoint))
        return u.height / (1 + tail), u.height * u.steepness * tail / (1 + tail) ** 2
    if isinstance(u, TverskyKahneman):
        gain = x - u.reference
        scale, power = (1, u.gain_exponent) if gain >= 0 else (-u.loss_aversion, u.loss_exponent)
        value = scale * abs(gain) ** power
        return value, power * value / gain
    if isinstance(u, Exponential) and u.aversion:
        return -mpmath.expm1(-u.aversion * x) / u.aversion, mpmath.exp(-u.aversion * x)
    return x, 1


def callback(function):
    return LowLevelCallable(ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(function))


@pytest.mark.parametrize("u", FORMULAS, ids=repr)
def test_values_and_slopes_match_high_precision(u):
    with mpmath.workdps(40):
        values, slopes = np.array([exact(u, x) for x in POINTS], float).T
    assert_allclose(u(POINTS), values, rtol=5e-14)
    assert_allclose(u.derivative(POINTS), slopes, rtol=5e-14)


@pytest.mark.parametrize("u", CURVES, ids=repr)
def test_every_cpu_path_and_length_gives_the_same_bits(u, cpu_path):
    x = np.append(POINTS, [0, -0.0, 5e-324, 1e308, -1e308, np.inf, -np.inf, np.nan])
    with ptql.cpu.use(ptql.cpu.available()[0]):
        expected = [u(point) for point in x], [u.derivative(point) for point in x]
    assert_array_equal((u(x), u.derivative(x)), expected)


@pytest.mark.parametrize("u", CURVES, ids=repr)
def test_values_rise_within_the_limits_and_nan_passes(u):
    values = u([-np.inf, -1e308, -1e4, *np.sort(POINTS), 1e4, 1e308, np.inf])
    rounding = 2 * np.spacing(np.abs(u.y).max()) if isinstance(u, Table) else 0  # of its cubics
    assert (values[1:] >= values[:-1] - rounding).all()
    assert u.limits[0] <= values[0] <= values[-1] <= u.limits[1]
    assert math.isnan(u(math.nan))


@pytest.mark.parametrize("u", CURVES, ids=repr)
def test_slope_bounds_hold_and_are_attained(u):
    low, high = np.sort(np.random.default_rng(1).uniform(-8, 8, (2, 20)), axis=0)
    turning = [*u.breakpoints, getattr(u, "midpoint", 0), -1.9995]
    for a, b, least, most in zip(low, high, *u.slope_bounds(low, high), strict=True):
        near = np.add.outer(turning, np.append(np.linspace(-1e-4, 1e-4, 101), [0, -1e-15]))
        slopes = u.derivative(np.clip(np.append(np.linspace(a, b, 2001), near), a, b))
        assert least * (1 - 1e-12) <= slopes.min() <= slopes.max() <= most * (1 + 1e-12)
        assert_allclose((least, most), (slopes.min(), slopes.max()), rtol=1e-4, atol=1e-6)


def test_slope_at_the_reference_point_is_taken_from_the_right():
    assert TverskyKahneman().derivative(0) == math.inf
    assert TverskyKahneman(0, 2, 1, 1).derivative([-1e-9, 0]).tolist() == [2, 1]
    assert TverskyKahneman(0, 2, 1, 1).slope_bounds(-1, 0) == (1, 2)


@pytest.mark.parametrize("u", CURVES, ids=repr)
def test_pickle_keeps_the_curve(u):
    expected = u(POINTS)
    assert_array_equal(pickle.loads(pickle.dumps(u))(POINTS), expected)


def test_any_layout_keeps_its_shape():
    u, x = Logistic(10, 2, 5.5), np.arange(12).reshape(3, 4)
    expected = 10 / (1 + np.exp(-2 * (x - 5.5)))
    for layout in (
        x,
        x.tolist(),
        x.astype(np.float32),
        np.asfortranarray(x),
        x.repeat(2, 1)[:, ::2],
    ):
        assert_allclose(u(layout), expected, rtol=1e-14)
    assert type(u(1)) is float
    assert u(np.empty((0, 3))).shape == (0, 3)


def test_a_dip_of_rounding_is_flat():
    assert Table([0, 1, 2], [0, 1, math.nextafter(1, 0)]).y.tolist() == [0, 1, 1]


def test_table_reproduces_a_rising_cubic():
    knots, x = np.array([-2, -1.5, 0, 0.1, 1, 3]), np.linspace(-2, 3, 501)
    assert_allclose(Table(knots, knots**3 + knots)(x), x**3 + x, rtol=0, atol=1e-13)


def test_table_is_a_smooth_rising_cubic_inside_and_flat_outside():
    table = Table(*KNOTS)
    reference = CubicHermiteSpline(*KNOTS, table.derivative(KNOTS[0]))
    assert reference(np.linspace(-30, 30, 5001), 1).min() >= -1e-13
    x = np.concatenate([np.linspace(-30, 30, 5001), KNOTS[0], np.linspace(-2, -1.999, 11)])
    assert_allclose(table(x), reference(x), rtol=0, atol=1e-13)
    assert_allclose(table.derivative(x), reference(x, 1), rtol=1e-12, atol=1e-12)
    assert_allclose(table([-99, 99]), [-9, 2.5], rtol=1e-15)
    assert table.derivative([-99, 99]).tolist() == [0, 0]


@pytest.mark.parametrize("tol", [1e-3, 1e-5])
@pytest.mark.parametrize(
    "function",
    [np.tanh, np.exp, TverskyKahneman(0.3), Logistic(10, 40, 1), lambda x: np.clip(x, -1, 0.7)],
    ids=["tanh", "exp", "cusp", "steep", "kinks"],
)
def test_table_of_a_function_is_within_tol(function, tol):
    table = Table.from_function(lambda x: float(function(x)), -4, 4, tol=tol)
    x = table.x[:-1, None] + np.diff(table.x)[:, None] * np.linspace(0, 1, 41)
    assert table.error <= tol
    assert np.abs(table(x) - function(x)).max() <= tol


increasing = st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=6).map(
    sorted
)


@given(increasing, increasing, st.lists(st.floats(), max_size=5))
def test_hostile_tables_are_refused_or_stay_between_their_ends(x, y, probes):
    size = min(len(x), len(y))
    try:
        table = Table(x[:size], y[:size])
        values = table([*x, *(probe for probe in probes if not math.isnan(probe))])
    except ValueError:
        return
    slack = 1e-12 * max(map(abs, table.limits)) + 1e-300
    assert (values >= table.limits[0] - slack).all()
    assert (values <= table.limits[1] + slack).all()


def test_compiled_calls_the_function_and_its_slope():
    x = np.linspace(-3, 3, 13)
    u = as_valuation(callback(math.atan))
    assert u(x).tolist() == [math.atan(point) for point in x]
    assert_allclose(u.derivative(x), 1 / (1 + x * x), rtol=1e-8)
    assert u.slope_bounds(0, 1) == (0, math.inf)
    assert Compiled(callback(math.atan), callback(lambda x: 7)).derivative(1) == 7


def test_compiled_passes_user_data():
    kind = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double, ctypes.c_void_p)
    scaled = kind(lambda x, data: x * ctypes.c_double.from_address(data).value)
    factor = ctypes.c_double(3)
    data = ctypes.cast(ctypes.pointer(factor), ctypes.c_void_p)
    assert Compiled(LowLevelCallable(scaled, data))(2) == 6


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: Logistic(0, 1, 0), ValueError, "height"),
        (lambda: Logistic(1, -1, 0), ValueError, "steepness"),
        (lambda: Logistic(1, 1, math.nan), ValueError, "midpoint"),
        (lambda: TverskyKahneman(loss_exponent=0), ValueError, "loss_exponent"),
        (lambda: Exponential("1"), TypeError, "aversion"),
        (lambda: Identity()("one"), TypeError, "x must hold real numbers"),
        (lambda: Identity().slope_bounds(1, 0), ValueError, "at most high"),
        (lambda: Table([0, 0, 1], [0, 1, 2]), ValueError, r"increasing.*\[1\]"),
        (lambda: Table([0, 1, 2], [0, 2, 1]), ValueError, "non-decreasing.*x = 2"),
        (lambda: Table([0], [0]), ValueError, "1-D"),
        (lambda: Table.from_function(math.sin, 0, 4), ValueError, "non-decreasing"),
        (lambda: Table.from_function(math.floor, 0.5, 1.6), ValueError, "jumps"),
        (lambda: Table.from_function(lambda x: math.nan, 0, 1), ValueError, r"function\(0.0\)"),
        (lambda: Compiled(math.atan), TypeError, "LowLevelCallable"),
        (
            lambda: Compiled(LowLevelCallable(ctypes.CFUNCTYPE(ctypes.c_int)(int))),
            ValueError,
            "signature",
        ),
        (lambda: pickle.dumps(Compiled(callback(math.atan))), TypeError, "cannot be pickled"),
        (lambda: as_valuation(math.atan), TypeError, "Table.from_function"),
        (lambda: as_valuation(Valuation()), TypeError, "no compiled form"),
    ],
)
def test_bad_input_is_named(build, error, message):
    with pytest.raises(error, match=message):
        build()


@pytest.mark.parametrize("points", [2, 3, 4, 5, 300])
def test_a_table_is_scipys_spline_where_that_is_monotone(points):
    from scipy.interpolate import CubicSpline

    x = np.cumsum(np.random.default_rng(points).uniform(0.1, 1, points))
    y, between = x + 0.3 * np.sin(x), np.linspace(x[0], x[-1], 1001)
    np.testing.assert_allclose(Table(x, y)(between), CubicSpline(x, y)(between), rtol=1e-14)
