import json
import shlex
from pathlib import Path

import pytest

from ptql.cli import main

SHOP = """\
state,action,next_state,probability,reward
idle,wait,idle,1,0
idle,try,busy,0.6,2
idle,try,idle,0.4,-1
busy,work,idle,1,3
"""


class Command:
    """Runs ptql in this process, in an empty folder that holds shop.csv."""

    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, line):
        status = main(shlex.split(line))
        return status, *self._capsys.readouterr()

    def text(self, line):
        status, out, err = self(line)
        assert (status, err) == (0, ""), err
        return out

    def json(self, line):
        return json.loads(self.text(f"{line} --json"), parse_constant=pytest.fail)

    def refusal(self, line, status=1):
        found, out, err = self(line)
        assert (found, out, err.count("\n")) == (status, "", 1)
        assert err.startswith("ptql: error: ")
        return err


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("shop.csv").write_text(SHOP)
    return Command(capsys)
