import csv
import io
import os
import re
import tracemalloc
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ptql import MDP, mdps
from ptql._mdp import outcome_table

HEADER = "state,action,next_state,probability,reward\n"
BODY = "1,1,1,0.25,-1250.5\n1,1,2,0.75,0\n2,1,10,1,1.125\n10,3,1,1,12000\n"
CLEAN = HEADER + BODY
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("csv") / "model.csv"


@pytest.fixture(scope="module")
def read(path):
    def read(text, **options):
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return MDP.from_csv(path, 0.9, **options)

    return read


def each_row(change):
    return "".join(",".join(change(line.split(","))) + "\n" for line in CLEAN.splitlines())


def test_the_clean_file(read):
    mdp = read(CLEAN)
    assert (mdp.state_labels, mdp.action_labels) == ((1, 2, 10), (1, 3))
    assert mdp.available.tolist() == [[True, False], [True, False], [False, True]]
    assert mdp.next_state.tolist() == [0, 1, 2, 0]
    assert mdp.probability.tolist() == [0.25, 0.75, 1, 1]
    assert mdp.reward.tolist() == [-1250.5, 0, 1.125, 12000]


VARIANTS = {
    "decimal commas": EUROPEAN,
    "semicolons with points": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs with decimal commas": EUROPEAN.replace(";", "\t"),
    "quoted decimal commas": each_row(lambda row: [f'"{cell.replace(".", ",")}"' for cell in row]),
    "byte-order mark": "\ufeff" + each_row(lambda row: [f'"{cell}"' for cell in row]),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "spaces": each_row(lambda row: [f" {cell} " for cell in row]),
    "spaces before quotes": each_row(lambda row: [f' "{cell}"' for cell in row]),
    "wide padding": each_row(lambda row: [cell.rjust(150) for cell in row]),
    "header spellings": "idStateFrom, ACTION ,Next State,Prob.,Reward\n" + BODY,
    "reordered": each_row(lambda row: row[::-1]),
    "extra columns": each_row(lambda row: ["", *row, '"a, ""b""\n' + "c" * 2000 + '"']),
    "short rows": HEADER.replace("\n", ",note\n") + BODY,
    "trailing commas": HEADER + BODY.replace("\n", ",,\n"),
    "title": 'A model; of "state",,\n\n,,,,\nsep=,\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n , ,,,\n"),
    "ragged empty rows": CLEAN.replace("\n", "\n  \n,,\n"),
    "a block of empty lines": CLEAN + "\n" * 5000,
    "shuffled": HEADER + "".join(sorted(BODY.splitlines(True), reverse=True)),
    "repeated and impossible rows": CLEAN.replace("0.75,0", "0.5,0\n1,1,2,0.25,0\n1,1,10,0,9"),
    "thousands": CLEAN.replace("-1250.5", '"-1,250.5"').replace("12000", '"12,000"'),
    "European thousands": EUROPEAN.replace("1250", "1\N{NO-BREAK SPACE}250").replace(
        "12000", "12.000"
    ),
    "percent and signs": CLEAN.replace("0.25,-", "25%,\N{MINUS SIGN}").replace("0.75", "+.75"),
    "brackets": CLEAN.replace("-1250.5", '"(1,250.50)"'),
    "no leading zeros": CLEAN.replace(",0.", ",."),
    "fractional percent": CLEAN.replace("0.75", "75.0%").replace("1.125", "112.5%"),
    "quotes inside a note": each_row(lambda row: [*row, 'a "b" c']),
    "CR and LF": CLEAN.replace("\n", "\r", 2),
    "float ids": each_row(lambda row: [f"{cell}.0" if cell.isdigit() else cell for cell in row]),
    "savetxt": "# " + each_row(lambda row: [f"{float(c):.18e}" if c[0] < "a" else c for c in row]),
}


@pytest.mark.parametrize("text", VARIANTS.values(), ids=VARIANTS)
def test_a_variant_gives_the_same_model(read, text):
    assert read(text) == read(CLEAN)


def test_rows_far_wider_than_the_header_take_little_memory(read):
    tracemalloc.start()
    mdp = read(HEADER + BODY.replace("\n", "," * 10_000 + "\n"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert mdp == read(CLEAN)
    assert peak < 2**24


def test_a_late_mark_or_long_cell_applies_to_the_whole_file(read):
    rows = "".join(f"{state};0;0;1;1.250\n" for state in range(5000))
    mdp = read(HEADER.replace(",", ";") + rows + "x" * 40 + ";0;0;1;0,5\n")
    assert mdp.reward.tolist() == [1250] * 5000 + [0.5]
    assert mdp.state_labels[-1] == "x" * 40


@pytest.mark.parametrize(("cell", "point", "comma"), [("1.250", 1.25, 1250), ("1,250", 1250, 1.25)])
def test_an_ambiguous_number_needs_the_decimal_mark(read, cell, point, comma):
    text = HEADER.replace(",", ";") + f"0;0;0;1;{cell}"
    with pytest.raises(ValueError, match=f"line 2: reward '{cell}' is ambiguous"):
        read(text)
    assert [read(text, decimal=mark).reward[0] for mark in ".,"] == [point, comma]


def test_labels_sort_as_numbers_and_then_as_text(read):
    labels = (-3, 2, 10, 10**12, 10**30, "007", "1.5", "1e5", "Zürich", "a,b", "Москва", "東京")
    rows = "".join(f'"{label}",go,"{label}",1,{place}\n' for place, label in enumerate(labels))
    mdp = read(HEADER + "".join(rows.splitlines(True)[::-1]), initial="Zu\u0308rich")
    assert mdp.state_labels == labels
    assert mdp.reward.tolist() == mdp.next_state.tolist() == list(range(len(labels)))
    assert mdp.initial.argmax() == labels.index("Zürich")


@pytest.mark.parametrize("newline", ["\n", "\r"])
def test_many_labels_of_every_width_keep_their_rows(read, newline):
    names = [f"{'sé東😀'[i % 4] * (i % 5 + 1)}{i // 3 or ''}{'xyz'[i % 3]}" for i in range(9000)]
    order = np.random.default_rng(0).permutation(len(names))
    rows = "".join(f"{names[i]},go,{names[i - 1]},1,{i}\n" for i in order)
    mdp = read((HEADER + rows).replace("\n", newline))
    assert mdp.state_labels == tuple(sorted(names))
    assert [names[int(i)] for i in mdp.reward] == sorted(names)
    assert [mdp.state_labels[s] for s in mdp.next_state] == [names[int(i) - 1] for i in mdp.reward]


def test_initial_takes_labels(read):
    assert read(CLEAN, initial=10) == read(CLEAN, initial="10") == read(CLEAN).replace(initial=10)
    assert read(CLEAN, initial={1: 0.25, np.int64(10): 0.75}).initial.tolist() == [0.25, 0, 0.75]
    with pytest.raises(
        ValueError, match=r"initial must name states of the model \(1, 2, 10\), got 0"
    ):
        read(CLEAN, initial=0)
    with pytest.raises(TypeError, match="terminal takes labels"):
        read(CLEAN, terminal=[1.5])


def test_terminal_states_and_the_terminated_column_agree(read):
    text = HEADER + "a,go,a,0.5,1\na,go,end,0.5,2\n"
    mdp = read(text, terminal="end")
    assert (mdp.terminated.tolist(), mdp.reward.tolist()) == ([False, True, True], [1, 2, 0])
    assert read(text + "end,go,a,1,9", terminal=["end"], terminal_rewards=False) == mdp
    for no, yes in [("0", "1"), ("FALSE", " True"), ("", "yes")]:
        flagged = f"{HEADER.strip()},terminated\na,go,a,0.5,1,{no}\na,go,end,0.5,2,{yes}\n"
        assert read(flagged) == mdp


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_must_be_named(read, encoding):
    data = (HEADER + "é,0,é,1,0").encode(encoding)
    with pytest.raises(ValueError, match=r"is not utf-8 text.*encoding="):
        read(data)
    assert read(data, encoding=encoding).state_labels == ("é",)


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="a pipe has no path here")
def test_a_pipe_is_read(read):
    source, sink = os.pipe()
    with open(source):
        with open(sink, "w") as file:
            file.write(CLEAN)
        assert MDP.from_csv(f"/dev/fd/{source}", 0.9) == read(CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no usable header"),
        (HEADER, "has no rows"),
        ("title\n" + CLEAN.replace("reward", "cost"), "line 2 lacks reward"),
        (HEADER.replace("\n", ",idaction\n") + BODY, "line 1: more than one column means action"),
        (CLEAN.replace("0.75", "n/a"), "line 3: probability must be a finite number, got 'n/a'"),
        (CLEAN.replace("1.125", "nan"), "line 4: reward must be a finite number"),
        (CLEAN.replace("1.125", "1e999"), "line 4: reward must be a finite number"),
        (CLEAN.replace("1.125", "(-1)"), "line 4: reward must be a finite number"),
        (CLEAN.replace("1.125", "-.%"), "line 4: reward must be a finite number"),
        (CLEAN.replace("1.125", "1_0"), "line 4: reward must be a finite number"),
        (CLEAN.replace("1.125", "1\x005"), "NUL"),
        (CLEAN.replace(",1.125", ""), "line 4: reward must be a finite number, got ''"),
        (CLEAN.replace("1.125", "1,125"), "line 4: the row has 6 cells and the header 5"),
        (EUROPEAN.replace("1,125", "1.5"), "line 4: reward.*'1.5'; the file's decimal mark is ','"),
        (CLEAN.replace("2,1,10", "2,,10"), "line 4: action is empty"),
        (CLEAN.replace("0.75", "-0.75"), "line 3: probability must be in .0, 1., got -0.75"),
        (
            CLEAN.replace("10,1,1.125", "10,0.9,1"),
            "line 4: .*state 2, action 1 must sum to 1.*0.9$",
        ),
        (CLEAN.replace("2,1,10", "2,1,7"), r"line 4: state 7 is only ever a next.*terminal=\[7\]"),
        ("title\n\n" + CLEAN + '\n"a\nb",0,1,1,0\n,,,,\n5,0,1,1,x', "line 12: reward"),
        (f'{HEADER.strip()},note\n0,0,0,1,0,"open\n0,1,0,1,0,', "line 2: a quote is never closed"),
        (f"{HEADER.strip()},done\n0,0,0,1,0,2", "line 2: terminated must be true.*got '2'"),
        (f"{HEADER.strip()},done\n0,0,0,1,0,maybe", "line 2: terminated must be true.*'maybe'"),
        (CLEAN + "x" * 1001 + ",0,1,1,0", "line 6: a cell has over 1,000 characters"),
    ],
    ids=lambda value: value[-30:],
)
def test_errors_give_the_line_and_the_cause(read, text, message):
    with pytest.raises(ValueError, match=f"model.csv.*{message}"):
        read(text)


def test_plain_numbers_are_rounded_as_float_rounds_them(read):
    generator = np.random.default_rng(0)
    values = generator.standard_normal(5000) * 10.0 ** generator.integers(-70, 70, 5000)
    halfway = [(Decimal(x) + Decimal(np.nextafter(x, np.inf))) / 2 for x in values]
    texts = [f"{x:.{digits}e}" for x in values for digits in (2, 15, 16, 18)]
    texts += [f"{x:.18e}" for x in halfway] + [str(2**53 + i) for i in range(9)] + ["0", "-0.0"]
    mdp = read(HEADER + "".join(f"{state},0,0,1,{text}\n" for state, text in enumerate(texts)))
    assert mdp.reward.tolist() == [float(text) for text in texts]


@pytest.mark.parametrize(
    "mdp", [mdps.random(70, 4, 0.9, seed=0), mdps.gridworld(3, 3, 0.9, pits=[(1, 1)])], ids=repr
)
def test_to_csv_round_trips(path, mdp):
    mdp.to_csv(path)
    assert MDP.from_csv(path, 0.9).replace(initial=mdp.initial) == mdp


labels = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=5) | st.text(
    "'=1.e0 -\r\n\",;a", max_size=5
)


@given(
    st.lists(labels.filter(lambda text: text.strip().strip("'")), min_size=1, max_size=4),
    st.floats(allow_nan=False, allow_infinity=False),
)
@example(["'1.0", "'' a", "'tis", "1e5"], 5e-324)
def test_any_labels_and_rewards_round_trip(read, path, names, reward):
    text = io.StringIO()
    rows = [(name, f"a{action}", name, 1, reward) for action, name in enumerate(names)]
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
    mdp = read(HEADER + text.getvalue(), case_sensitive=True)
    mdp.to_csv(path)
    assert MDP.from_csv(path, 0.9, case_sensitive=True) == mdp
    assert (mdp.reward == reward).all()


@pytest.mark.parametrize(
    "label", ["=1+1", "+a", "-a", "@SUM(A1)", "007", "1e5", "1/2", "MAR1", "true", str(10**16)]
)
def test_written_labels_stay_text_in_a_spreadsheet(read, path, label):
    read(f"{HEADER}{label},été,{label},1,-2").to_csv(path)
    assert path.read_text("utf-8").splitlines()[1] == f""""'{label}","été","'{label}",1.0,-2.0"""
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")


@given(
    st.lists(
        st.tuples(st.integers(0, len(CLEAN)), st.text(",;\"\n\r .-e01'é%", max_size=3)), max_size=4
    )
)
def test_a_garbled_file_gives_a_valid_model_or_an_error_that_names_it(read, edits):
    text = CLEAN
    for place, insert in edits:
        text = text[:place] + insert + text[place + 1 :]
    try:
        outcome_table.check_stored(read(text)._table)
    except ValueError as error:
        if not re.search(r"model\.csv(, line \d+: | has no )", str(error)):
            raise


def test_public_files_load_and_round_trip(public_models, path):
    for file in public_models:
        mdp, rows = MDP.from_csv(file, 0.9), np.loadtxt(file, delimiter=",", skiprows=1)
        expected = np.zeros((mdp.states, mdp.actions))
        pairs = (
            np.searchsorted(mdp.state_labels, rows[:, 0]),
            np.searchsorted(mdp.action_labels, rows[:, 1]),
        )
        total = expected.copy()
        np.add.at(expected, pairs, rows[:, 3] * rows[:, 4])
        np.add.at(total, pairs, rows[:, 3])
        assert_allclose(mdp.expected_reward * total, expected, rtol=1e-12, atol=1e-12)
        mdp.to_csv(path)
        assert MDP.from_csv(path, 0.9) == mdp


def test_an_unknown_encoding_is_named(read):
    with pytest.raises(ValueError, match="encoding must name a text encoding, got 'foo'"):
        read(HEADER + "0,0,0,1,0", encoding="foo")


def test_replace_takes_labels_as_from_csv_does(read):
    words = HEADER + "New,go,Worn,1,1\nWorn,go,New,1,0\n"
    for text, initial in [(CLEAN, 1), (CLEAN, np.int8(2)), (CLEAN, {10: 1}), (words, "Worn")]:
        assert read(text).replace(initial=initial) == read(text, initial=initial)
    assert read(CLEAN).replace(initial=1).initial.tolist() == [1, 0, 0]
    assert read(CLEAN).replace(initial=[0, 0, 1]).initial.tolist() == [0, 0, 1]
    assert mdps.forest().replace(initial={1: 0.5, 2: 0.5}).initial.tolist() == [0, 0.5, 0.5]
    with pytest.raises(ValueError, match=r"\(1, 2, 10\), got 0"):
        read(CLEAN).replace(initial=0)


def test_no_episode_starts_already_ended(read, path):
    rows = "a,go,b,1,1,0\nb,go,end,1,2,1\n"
    flagged = f"{HEADER.strip()},terminated\n{rows}"
    named = read(HEADER + "a,go,b,1,1\nb,go,end,1,2\nend,go,a,1,0\n", terminal="end")
    for mdp in (named, read(flagged), read(flagged + "end,go,end,1,0,0")):
        assert mdp.initial.tolist() == [0.5, 0.5, 0]
    named.to_csv(path)
    assert MDP.from_csv(path, named.discount) == named
    for goes_on in ("end,go,a,1,0,0", "end,go,end,1,3,1"):
        assert read(flagged + goes_on).initial.tolist() == [1 / 3] * 3
    assert read(flagged, initial="end").initial.tolist() == [0, 0, 1]
    assert read(HEADER + "a,go,a,1,0", terminal="a").initial.tolist() == [1]
