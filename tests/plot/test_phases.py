from dataclasses import replace

import numpy as np
import pytest

import ptql
from ptql import meanfield, plot


@pytest.fixture(scope="module")
def diagram():
    mdp = ptql.MDP([[[0, 1], [1, 0]], [[0.05, 0.95]] * 2], [[0.8, 3.1], [5, 5]], 0.8)
    ranges = {"steepness": (0.3, 0.58), "midpoint": (7, 10)}
    return meanfield.phase_diagram(ptql.Model(mdp, ptql.Logistic(10, 1, 8)), ranges, step=0.1)


def test_regions_are_shaded_where_they_lie_and_boundaries_drawn(diagram, ax, drawn):
    plot.phase_diagram(diagram, ax=ax)
    assert (ax.get_xlabel(), ax.get_xlim(), ax.get_ylim()) == ("steepness", (0.3, 0.58), (7, 10))
    assert drawn(ax, "fold")[0].tolist() == diagram.folds[0].parameters.tolist()
    assert drawn(ax, "policy")[0].tolist() == diagram.switches[0].parameters.tolist()
    assert drawn(ax, "cusp")[0].tolist() == [list(diagram.cusps[0].parameters)]
    shades = {patch.get_label(): patch.get_facecolor() for patch in ax.patches}
    assert list(shades) == ["1 stable", "2 stable"]
    for region in diagram.regions:
        column, row = ((np.subtract(region.parameters, [0.3, 7])) / [0.28, 3] * 400).astype(int)
        shade = ax.images[0].get_array()[row, column].tolist()
        assert shade == pytest.approx(shades[f"{region.stable} stable"])
    assert {text.get_text() for text in ax.texts} == {"no regret", "worst regret\n2.71"}


def test_an_unfinished_diagram_says_so_and_other_things_are_refused(diagram, ax, four):
    plot.phase_diagram(replace(diagram, finished=False, regions=()), ax=ax)
    assert "unfinished" in ax.texts[0].get_text()
    with pytest.raises(TypeError, match="must be of type PhaseDiagram, got Model"):
        plot.phase_diagram(four)
