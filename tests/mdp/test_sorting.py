"""The quick ways to order, group and read columns, beside the plain ones."""

import io

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from ptql import MDP, TooLargeError
from ptql._mdp import outcome_table, sorting
from ptql._mdp.readers.delimited import Delimited
from ptql._mdp.readers.table import Table
from ptql._util import checks

NUMBERS = st.sampled_from([0.0, -0.0, 1, 2, -3, 0.5, 1e300, 2.0**53, -np.inf])


@given(st.lists(st.tuples(st.sampled_from([0, 1, 7, 2**62]), NUMBERS, NUMBERS), min_size=1))
def test_outcomes_are_ordered_as_tuples_are(rows):
    order = outcome_table._canonical_order(*map(np.array, zip(*rows, strict=True)))
    assert sorted(order) == list(range(len(rows)))
    assert [rows[i] for i in order] == sorted(rows)


@pytest.mark.parametrize("kind", [bool, np.int8, np.uint8, np.int64, np.uint64, float])
def test_ranks_at_the_ends_of_each_type(kind):
    for values in [0, 1, 1], [-128, 127, 0] * 100, [-1, -2], [2**63 - 1, -(2**63)]:
        column = np.array(values).astype(kind)
        distinct, places = sorting.ranks(column)
        assert distinct.tolist() == sorted(set(column.tolist()))
        assert distinct[places].tolist() == column.tolist()


@pytest.mark.parametrize("mixer", [sorting._MIXER, np.uint64(0)], ids=["usual", "all collide"])
def test_texts_that_share_a_digest_stay_apart(mixer, monkeypatch):
    monkeypatch.setattr(sorting, "_MIXER", mixer)
    cells = [b"the same start %d" % i for i in np.random.default_rng(0).integers(50, size=400)]
    distinct, places = sorting.distinct_texts(np.array(cells, "S24"))
    assert sorted(distinct) == sorted(set(cells))
    assert [distinct[i] for i in places] == cells


def outcome(text):
    try:
        table = Table(io.StringIO(text), labels={"a": "a", "b": "b"}, numbers={"x": "x"})
        labels, columns = table.labels("a", "b", case_sensitive=True)
        return [[labels[i] for i in column] for column in columns], table.numbers("x").tolist()
    except ValueError as error:
        return str(error)


CELLS = st.text('a"" \n\r,à\x85', max_size=4)
CELLS |= CELLS.map('"{}"'.format) | st.sampled_from(["b" * 8, "é" * 8, "c" * 97, "7"])


@given(st.lists(st.tuples(CELLS, st.sampled_from(["1.5", '"2"', " 3"]), CELLS), max_size=3))
@example([("a", "1", '"open')])
@example([("a", "1", '"two\nlines"'), ("a", "1", ' "b"')])
@example([('"a"a', "1", 'a"a'), ('"a""a"', "1", '""a')])
def test_numpy_reads_what_the_csv_module_reads(rows):
    text = "a,x,b\nq,0,q\n" + "\n".join(map(",".join, rows))
    quick = outcome(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Delimited, "records", lambda *_: int("a refusal"))
        assert quick == outcome(text)


def test_rows_that_cannot_fit_are_refused_before_they_are_read(monkeypatch):
    monkeypatch.setattr(checks, "memory_limit", lambda: 2**26)
    zeros = np.zeros(10**6, int)
    for build in (
        lambda: MDP.from_table(io.StringIO("s,a,sp,p,r\n" + "0,0,0,1,0\n" * 10**6), 0.9),
        lambda: MDP.from_transitions(zeros, zeros, zeros, zeros, 0.9),
        lambda: MDP.from_outcomes(zeros, zeros, zeros, zeros, zeros, 0.9),
    ):
        with pytest.raises(TooLargeError, match=r"1,000,00\d (rows|outcomes) would need"):
            build()
