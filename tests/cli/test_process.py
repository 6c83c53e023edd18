"""Signals, pipes and terminals."""

import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import ptql
from ptql import risk_planning
from ptql.cli import _waiting

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(ptql.__file__).parents[1])}
ENVIRONMENT.pop("PYTHONUNBUFFERED", None)


def start(line, flags=(), environment=(), **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    words = [sys.executable, *flags, "-m", "ptql", *line.split()]
    return subprocess.Popen(words, env=ENVIRONMENT | dict(environment), text=True, **streams)


def open_terminal():
    termios = pytest.importorskip("termios", reason="this system has no pseudo-terminals")
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    return screen, terminal


def test_ctrl_c_keeps_the_run(command):
    screen, terminal = open_terminal()
    process = start("learn forest --steps 1e12 --save run.npz", stderr=terminal)
    try:
        assert select.select([screen], [], [], 60)[0], "no progress bar appeared"
        process.send_signal(signal.SIGINT)
        out = process.communicate(timeout=60)[0]
    finally:
        process.kill()
        os.close(screen)
        os.close(terminal)
    assert process.returncode == 130
    steps = ptql.Run.load("run.npz").steps
    assert 0 < steps < 1e12
    assert f"steps {steps}," in out
    assert "regret" in out


def interrupt(*_, **__):
    raise KeyboardInterrupt


def test_ctrl_c_keeps_finished_rows(command, monkeypatch):
    monkeypatch.setattr(risk_planning._comparison, "optimize", interrupt)
    status, out, err = command("risk forest --save rows.csv")
    assert status == 130
    assert "best mean" in out
    assert "work so far" in err
    assert len(Path("rows.csv").read_text().splitlines()) == 2


def test_ctrl_c_before_any_result_leaves_files_alone(command, monkeypatch):
    Path("old.json").write_text("old")
    monkeypatch.setattr(ptql.meanfield, "equilibria", interrupt)
    assert command("equilibria forest --save old.json") == (130, "", "ptql: interrupted\n")
    assert Path("old.json").read_text() == "old"


@pytest.mark.parametrize("search", ["equilibria", "branches"])
def test_ctrl_c_keeps_what_a_search_found(command, monkeypatch, search):
    whole = getattr(ptql.meanfield, search)

    def stopped(*arguments, **options):
        raise ptql.Interrupted(whole(*arguments, **options))

    monkeypatch.setattr(ptql.meanfield, search, stopped)
    status, out, err = command(f"{search} forest --save found.csv")
    assert (status, "work so far" in err, "felt value" in out) == (130, True, True)
    assert len(Path("found.csv").read_text().splitlines()) > 1


@pytest.mark.parametrize("size", [3, 5000])
def test_a_closed_pipe_is_quiet(command, size):
    reader, writer = os.pipe()
    os.close(reader)
    process = start(f"solve forest --set states={size} --rows 0 --save out.csv", stdout=writer)
    os.close(writer)
    assert (process.communicate()[1], process.returncode) == ("", 141)
    assert len(Path("out.csv").read_text().splitlines()) == size + 1


def test_labels_survive_an_ascii_terminal(command):
    Path("city.csv").write_bytes(Path("shop.csv").read_bytes().replace(b"busy", "東".encode()))
    out, err = start("solve city.csv", environment={"PYTHONIOENCODING": "ascii"}).communicate()
    assert "\\u6771" in out
    assert err == ""


def test_help_loads_nothing_heavy():
    imported = start("--help", flags=("-X", "importtime")).communicate()[1]
    assert "ptql.cli._parser" in imported
    for name in ("scipy", "matplotlib", "gymnasium", "tqdm", "ptql.meanfield", "ptql.planning"):
        assert name not in imported


def test_waiting_shows_on_a_terminal_and_wipes_its_line(monkeypatch):
    screen, terminal = open_terminal()
    monkeypatch.setattr(_waiting, "_TICK", 0.001)
    with open(terminal, "w") as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stream)
        with _waiting.waiting("planning"):
            shown = os.read(screen, 100)
        print("$", file=stream, flush=True)
        while b"$" not in shown:
            shown += os.read(screen, 10_000)
    os.close(screen)
    assert shown.startswith(b"\rplanning: 0 s")
    assert b"     \r$" in shown
