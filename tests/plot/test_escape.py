"""The pictures."""

import numpy as np
import pytest
from matplotlib.figure import Figure

from ptql import escape, plot
from ptql.escape import Above
from tests.escape.cases import A_LOW, A


@pytest.fixture
def ax():
    return Figure(layout="constrained").add_subplot()


def test_times_stand_at_the_inverse_step_sizes_with_their_intervals(ax):
    times = [escape.mean_time(A, A_LOW, Above(8), step_size=a, seed=0) for a in (0.25, 0.1)]
    never = escape.mean_time(A, A_LOW, Above(80), step_size=0.5)
    plot.escape_times({"$up": [*times, never]}, ax=ax).figure.draw_without_rendering()
    line, _, (bars,) = ax.containers[0]
    np.testing.assert_allclose(line.get_xydata(), [[10, times[1].steps], [4, times[0].steps]])
    np.testing.assert_allclose(bars.get_segments()[0][:, 1], times[1].interval)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0.5", "0.25", "0.1"]
    assert "1 infinite" in ax.texts[0].get_text()


@pytest.mark.parametrize("level", [80, 0], ids=["infinite", "zero"])
def test_times_that_have_no_logarithm(ax, level):
    found = escape.mean_time(A, A_LOW, Above(level), step_size=0.5)
    plot.escape_times([found], ax=ax).figure.draw_without_rendering()
    assert ax.get_ylim() == (1, 10)


@pytest.mark.parametrize("max_steps", [0, 1000, 10**6])
def test_a_survival_curve_ends_at_the_censored_share(ax, max_steps):
    runs = escape.first_passage(
        A, A_LOW, Above(8), runs=50, step_size=0.28, max_steps=max_steps, seed=0
    )
    plot.survival(runs, ax=ax).figure.draw_without_rendering()
    np.testing.assert_allclose(ax.lines[0].get_xydata()[-1], [runs.steps.max(), runs.censored / 50])
    assert len(ax.lines) == 1 + bool(runs.censored)


def test_other_things_are_refused(ax):
    with pytest.raises(TypeError, match="MeanTime"):
        plot.escape_times([3.0], ax=ax)
    with pytest.raises(TypeError, match="Passages"):
        plot.survival([3.0], ax=ax)
