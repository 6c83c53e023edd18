"""Tables in memory, under the user's own names, and logs."""

import gzip
import io
import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptql import MDP, planning
from ptql._mdp.readers.table import Table

pd = pytest.importorskip("pandas")

HEADER = "state,action,next_state,probability,reward\n"
TEXT = HEADER + "idle,wait,idle,0.25,0\nidle,wait,busy,0.75,1.5\nbusy,work,idle,1,-2\n"
SHOP = MDP.from_outcomes(
    ["idle", "idle", "busy"], ["wait", "wait", "work"], ["idle", "busy", "idle"],
    [0.25, 0.75, 1], [0, 1.5, -2], 0.9,
)  # fmt: skip
FRAME = pd.read_csv(io.StringIO(TEXT))


def read(text, **options):
    return MDP.from_table(io.StringIO(text), 0.9, **options)


SOURCES = {
    "frame": lambda: FRAME,
    "nullable": FRAME.convert_dtypes,
    "categories": lambda: FRAME.astype({"state": "category", "next_state": "category"}),
    "texts": lambda: FRAME.astype(str),
    "indexed": lambda: FRAME.set_index(["state", "action"]),
    "lists": lambda: FRAME.to_dict("list"),
    "arrays": lambda: {name: np.array(FRAME[name].tolist()) for name in FRAME},
    "text buffer": lambda: io.StringIO("\ufeff" + TEXT),
    "byte buffer": lambda: io.BytesIO(TEXT.encode()),
    "short names": lambda: io.StringIO(TEXT.replace(HEADER, "s,a,sp,p,r\n")),
    "a prime": lambda: io.StringIO(TEXT.replace(HEADER, "S,A,S',P,R\n")),
    "both names": lambda: FRAME.assign(R=7, s=0),
    "fractions": lambda: io.StringIO(TEXT.replace("0.25", "1/4").replace("1.5", "3 / 2")),
    "infeasible": lambda: io.StringIO(TEXT + "busy,wait,idle,1,-inf\n"),
    "infeasible, quoted": lambda: io.StringIO(
        TEXT.replace("0.25", "25%") + 'busy,wait,idle,1,"-Inf"'
    ),
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_every_source_gives_the_same_model(source):
    assert MDP.from_table(source(), 0.9) == SHOP
    assert (SHOP.state_labels, SHOP.action_labels) == (("busy", "idle"), ("wait", "work"))


def test_compressed_files(tmp_path):
    path = tmp_path / "shop.csv.gz"
    path.write_bytes(packed := gzip.compress(TEXT.encode()))
    assert MDP.from_csv(path, 0.9) == SHOP
    path.write_bytes(packed[:-9])
    with pytest.raises(ValueError, match=r"shop.csv.gz is not a whole gzip file"):
        MDP.from_csv(path, 0.9)


@pytest.mark.parametrize(("ending", "call"), [("xlsx", "pandas.read_excel"), ("mat", "loadmat")])
def test_other_formats_are_told_what_to_call(tmp_path, ending, call):
    (path := tmp_path / f"model.{ending}").write_bytes(b"PK\3\4\0\xff")
    with pytest.raises(ValueError, match=call) as error:
        MDP.from_csv(path, 0.9)
    assert "cp1252" not in str(error.value)


def test_the_users_own_names():
    text = TEXT.replace(HEADER, "X,Move,x,Chance (%),p\n")
    names = {
        "state": "X",
        "action": "move",
        "next_state": "x",
        "probability": "chance",
        "reward": "p",
    }
    assert read(text, columns=names) == SHOP
    assert MDP.from_table(pd.read_csv(io.StringIO(text)), 0.9, columns=names) == SHOP
    numbered = dict(zip(FRAME, range(5), strict=True))
    assert MDP.from_table(FRAME.rename(columns=numbered), 0.9, columns=numbered) == SHOP


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (FRAME.drop(columns="reward"), {}, r"lacks reward; it has \['state'"),
        (FRAME, {"columns": {"terminated": "over"}}, "lacks over"),
        (FRAME, {"columns": {"payoff": "reward"}}, "a key of columns must be one of 'state'"),
        (FRAME.assign(reward=[0, None, 1]), {}, "row 1: reward must be a finite number, got nan"),
        (FRAME.assign(action=["a", "a", None]), {}, "row 2: action is empty"),
        (FRAME.assign(probability=[0.5, 0.75, 1]), {}, "row 0: .*'idle', action 'wait' must sum"),
        (FRAME.assign(reward=[0, 0, -np.inf]), {}, "row 2: state 'busy' has no action"),
        (FRAME.iloc[:0], {}, "at least one entry"),
        ({**FRAME.to_dict("list"), "reward": [1]}, {}, "reward has 1 entries, and state has 3"),
        (np.eye(3), {}, "must be a path, an open file, a DataFrame"),
    ],
)
def test_errors_name_the_row_and_the_cause(source, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        MDP.from_table(source, 0.9, **options)


@pytest.mark.parametrize(
    ("row", "message", "states"),
    [
        ("busy,work,Idle,0,0\nIdle,wait,idle,1,0\n", "line 5: state .* 'Idle' and 'idle'", 3),
        ("busy,WORK,idle,1,0\n", "line 5: action .* 'WORK' and 'work'", 2),
    ],
)
def test_spellings_that_differ_only_in_case(row, message, states):
    with pytest.raises(ValueError, match=f"{message}.*case_sensitive=True"):
        read(TEXT + row)
    assert read(TEXT + row, case_sensitive=True).states == states


def test_labels_in_memory_stay_as_they_are(tmp_path):
    boards = ["X ", " X", "10", "01"]
    with pytest.raises(ValueError, match="' X' and 'X '"):
        MDP.from_transitions(boards, [0] * 4, [0] * 4, boards, 0.9)
    mdp = MDP.from_transitions(boards, [0] * 4, [0] * 4, boards, 0.9, case_sensitive=True)
    assert mdp.state_labels == (" X", "01", "10", "X ")
    twins = MDP.from_transitions(["X", "X "], [0, 0], [0, 0], ["X", "X"], 0.9, case_sensitive=True)
    with pytest.raises(ValueError, match="cannot tell 'X' from 'X '"):
        twins.to_csv(tmp_path / "twins.csv")


def test_a_frame_that_pandas_read_is_the_file():
    text = f"{HEADER.strip()},done\n1,0,2,1,1,False\n2,0,end,0.5,2,True\n2,0,,0.5,3,True\n"
    mdp = read(text)
    assert MDP.from_table(pd.read_csv(io.StringIO(text)), 0.9) == mdp
    assert (mdp.state_labels, mdp.expected_reward[1, 0]) == ((1, 2, "end"), 2.5)


@given(
    st.lists(
        st.sampled_from(["7", "007", "-3", "1,5", "12345678", "1234567", "é", "東", "a b"]),
        min_size=1,
        unique=True,
    )
)
def test_numpy_and_the_csv_module_read_alike(names):
    rows = "".join(f"{name};go;{name};1;{i},5\r\n" for i, name in enumerate(names))
    header = HEADER.replace(",", ";")
    assert read(header + rows) == read(header + rows.replace("go", '"go"'))


def test_any_set_of_named_columns():
    text = "subjID\tdeck\tgain\tnote\nb\t2\t1,5\t\na\tNA\tNA\tlate\n"
    table = Table(
        io.StringIO(text), labels={"who": "subjid", "deck": "deck"}, numbers={"won": "gain"}
    )
    assert table.labels("who")[0] == ("a", "b")
    decks, (deck,) = table.labels("deck", skip=table.missing("deck"))
    assert (decks, deck.tolist()) == ((2,), [0, -1])
    np.testing.assert_equal(table.numbers("won", also=[np.nan]), [1.5, np.nan])
    with pytest.raises(ValueError, match="line 3: won must be a finite number, got 'NA'"):
        table.numbers("won")


steps = st.tuples(
    st.sampled_from("ab"), st.sampled_from([3, 5]), st.sampled_from([0.0, 1.0]),
    st.sampled_from("abz"), st.booleans(),
)  # fmt: skip


@given(st.lists(steps, max_size=40))
def test_the_model_of_a_log_has_its_shares_and_counts(log):
    log = [*log, ("a", 3, 0.0, "b", False), ("b", 5, 1.0, "z", True)]
    log = [(s, a, r, to, ends or to == "z") for s, a, r, to, ends in log]
    *columns, ends = zip(*log, strict=True)
    mdp, seen = MDP.from_transitions(*columns, 0.9, terminated=ends), Counter(log)
    for pair in range(4):
        state, action = "ab"[pair // 2], (3, 5)[pair % 2]
        tries = sum(step[:2] == (state, action) for step in log)
        assert (mdp.counts.flat[pair], mdp.available.flat[pair]) == (tries, tries > 0)
        for j in range(mdp.offsets[pair], mdp.offsets[pair + 1]):
            step = state, action, mdp.reward[j], "abz"[mdp.next_state[j]], mdp.terminated[j]
            assert mdp.probability[j] == seen[step] / tries
    *columns, ends = zip(*seen, strict=True)
    counted = MDP.from_transitions(*columns, 0.9, terminated=ends, count=list(seen.values()))
    assert (counted, counted.counts.tolist()) == (mdp, mdp.counts.tolist())


def test_counts_are_kept(tmp_path):
    mdp = MDP.from_transitions(np.eye(2, dtype=int), [0, 0], [1, 2], np.eye(2), 0.9, count=[3, 4])
    assert mdp.state_labels == ((0, 1), (1, 0))
    mdp.save(tmp_path / "log.npz")
    for copy in (
        MDP.load(tmp_path / "log.npz"),
        pickle.loads(pickle.dumps(mdp)),
        mdp.replace(rewards=1),
    ):
        assert copy.counts.tolist() == [[4], [3]]
    assert SHOP.counts is None


def test_a_log_that_stops_somewhere_new_must_say_that_it_ended():
    log = ["a", "a"], [0, 0], [1, 3], ["b", "c"]
    with pytest.raises(ValueError, match=r"row 0: state 'b' is only ever.*terminal=True for all 2"):
        MDP.from_transitions(*log, 1)
    assert planning.solve(MDP.from_transitions(*log, 1, terminal=True)).initial_value == 2
    with pytest.raises(ValueError, match=r"row 1: count must be from 0.*-1"):
        MDP.from_transitions(*log, 1, terminal=True, count=[1, -1])


def test_the_tic_tac_toe_log(shared_data):
    path, options = (
        shared_data / "tables" / "tictactoe_counts.csv",
        {"initial": "." * 9, "terminal": True},
    )
    log = pd.read_csv(path)
    columns = log.State, log.Action, log.Reward, log.NextState
    models = [
        MDP.from_csv(path, 1, **options),
        MDP.from_csv(path, 1, columns={"count": "n"}, **options),
        MDP.from_transitions(*columns, 1, count=log.n, **options),
    ]
    for mdp in models:
        assert planning.solve(mdp).initial_value == pytest.approx(0.9733924290, abs=1e-9)
    assert models[1].counts.sum() == models[2].counts.sum() == 406_541
