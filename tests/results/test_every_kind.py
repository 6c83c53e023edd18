"""Every public result has tables, a display and a file. The kinds are found, not listed."""

import dataclasses
import inspect
import json
import pickle
import re
import subprocess
import sys
from contextlib import suppress
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ptql
from ptql._model.parts import Part, Placeholder
from ptql._util import archive
from ptql._util.results import Result
from ptql._util.storage import stored_name

FORMAT = Path(__file__).parents[1] / "formats" / str(archive.VERSION)
# What users make, and the rows of other results.
NO_RESULTS = {
    *("Model", "Record", "Normal", "PrelecWeighting", "TverskyKahnemanWeighting"),
    *("Reward", "Above", "Below", "Subsidy", "Verdict", "Finding", "Prior", "Task"),
}


def public_kinds():
    """The dataclasses that are exported, or that a public function or method says it returns."""
    public = [getattr(ptql, name) for name in ptql.__all__]
    public += [getattr(m, name) for m in public if inspect.ismodule(m) for name in m.__all__]
    classes = list(filter(inspect.isclass, public))
    methods = [x for kind in classes for name, x in vars(kind).items() if name[0] != "_"]
    for function in filter(inspect.isfunction, public + methods):
        with suppress(KeyError, NameError):  # no annotation, or a name that only mypy knows
            returned = function.__annotations__["return"]
            classes.append(
                eval(returned, function.__globals__) if type(returned) is str else returned
            )
    kinds = {
        kind
        for kind in classes
        if inspect.isclass(kind) and dataclasses.is_dataclass(kind)
        if not issubclass(kind, (Part, Placeholder)) and kind.__name__ not in NO_RESULTS
    }
    return sorted(kinds, key=name_of)


def name_of(kind):
    return stored_name(kind) if issubclass(kind, Result) else kind.__name__


@pytest.fixture(params=public_kinds(), ids=name_of)
def result(request, examples):
    assert issubclass(request.param, Result), "it lacks to_pandas, a display and save"
    assert request.param in examples, "add one to tests/results/conftest.py"
    return examples[request.param]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_the_search_finds_kinds_that_are_not_exported(shop):
    assert {type(ptql.Model(shop).check()), ptql.Run, ptql.planning.Regret} < set(public_kinds())


def test_its_tables_are_tidy_and_labelled(result, shop):
    labels = {"state": shop.state_labels, "next_state": shop.state_labels}
    labels["action"] = shop.action_labels
    for name in (None, *result._table_names()):
        table = result.to_pandas(name)
        assert len(table)
        assert isinstance(table.index, pd.RangeIndex)
        assert all(isinstance(heading, str) for heading in table.columns)
        assert not any(isinstance(cell, (np.ndarray, list)) for cell in table.to_numpy().flat)
        assert not np.isinf(table.get("q", 0)).any(), "an unavailable pair has no row"
        if not isinstance(result, ptql.meanfield.BranchPoint):
            for heading in labels.keys() & set(table.columns):
                assert set(table[heading]) <= set(labels[heading])


def test_its_display_keeps_text_as_text(result):
    page = Page(html := result._repr_html_())
    assert "b" not in page.tags
    assert 2 <= page.tags.count("tr") <= 14
    assert repr(result) in page.text
    assert "mathjax_ignore" in html
    assert "object at 0x" not in page.text


def test_it_comes_back_whole(result, tmp_path, assert_equal):
    result.save(tmp_path / "result.npz")
    for again in ptql.load(tmp_path / "result.npz"), pickle.loads(pickle.dumps(result)):
        assert_equal(again, result)
        assert again._repr_html_() == result._repr_html_()
        pd.testing.assert_frame_equal(again.to_pandas(), result.to_pandas(), check_exact=True)
    assert not re.search(rb"ptql\.\w*\.?_", pickle.dumps(result)), "it names a private module"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_damaged_file_is_refused(result, tmp_path):
    result.save(path := tmp_path / "result.npz")
    whole, (kind, header, arrays) = path.read_bytes(), archive.read(path)
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(ValueError, match="truncated, damaged"):
        ptql.load(path)
    archive.write(path, kind, header | {"fields": dict.fromkeys(header["fields"], 5)}, arrays)
    with pytest.raises(ValueError, match="is damaged"):
        ptql.load(path)
    for name in header["fields"]:  # one wrong field gives a clear error, or does no harm
        for wrong in (None, [], {"class": "array", "name": "none"}):
            archive.write(path, kind, header | {"fields": header["fields"] | {name: wrong}}, arrays)
            try:
                ptql.load(path).to_pandas()
            except ValueError as error:
                assert str(error).startswith("cannot load")  # noqa: PT017


def test_a_file_of_this_format_is_kept(result):
    if not (path := FORMAT / f"{stored_name(type(result))}.npz").exists():
        result.save(path)
        if path.stat().st_size > 30_000:
            np.savez_compressed(path, **dict(np.load(path)))
        pytest.fail(f"{path} was missing, and has been written; commit it")
    assert type(ptql.load(path)) is type(result)


@pytest.mark.parametrize("path", sorted(FORMAT.parent.glob("*/*.npz")), ids=lambda x: x.stem)
def test_every_kept_file_opens(path):
    if isinstance(found := ptql.load(path), Result):
        assert all(len(found.to_pandas(name)) for name in (None, *found._table_names()))


def test_a_new_process_opens_any_kind_without_pandas():
    program = (
        "import sys; sys.modules['pandas'] = None; import json, ptql\n"
        "found = [ptql.load(path) for path in sys.argv[1:]]\n"
        "print(json.dumps([list(x.to_columns()) for x in found if x._repr_html_()]))\n"
        "found[0].to_pandas()"
    )
    paths = [FORMAT / f"{name}.npz" for name in ("planning.Solution", "Sweep", "reproduce.Report")]
    done = subprocess.run([sys.executable, "-c", program, *paths], capture_output=True, text=True)
    assert json.loads(done.stdout)[0] == ["state", "action", "value"]
    assert "to_pandas needs pandas" in done.stderr
