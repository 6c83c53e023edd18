import pytest
from matplotlib.figure import Figure

import ptql


@pytest.fixture
def ax():
    return Figure(layout="constrained").add_subplot()


@pytest.fixture
def drawn():
    """Return the points of each line whose label starts so."""

    def find(ax, label):
        return [line.get_xydata() for line in ax.lines if line.get_label().startswith(label)]

    return find


@pytest.fixture(scope="session")
def four():
    return ptql.Model(ptql.mdps.four_equilibria(), ptql.Logistic(10, 2, 6))


@pytest.fixture(scope="session")
def named(tmp_path_factory):
    """A model whose labels would be mathematics, or hidden from a legend, and lacks one pair."""
    path = tmp_path_factory.mktemp("named") / "shop.csv"
    low, high = r"$5 to $\frac{", "the shelf on which nothing at all is ever left for long"
    rows = [
        f"{low},_buy,{low},0.9,2",
        f"{low},_buy,{high},0.1,2",
        f"{low},sell $x$,{low},1,1.5",
        f"{high},_buy,{high},0.9,2",
        f"{high},_buy,{low},0.1,2",
    ]
    path.write_text("\n".join(["state,action,next_state,probability,reward", *rows]))
    return ptql.Model(ptql.MDP.from_csv(path, 0.8), ptql.Logistic(10, 2, 6))
