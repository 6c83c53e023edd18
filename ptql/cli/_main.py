"""Run one subcommand, and turn whatever stops it into a line and an exit status."""

import errno
import io
import os
import re
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module

from ptql.cli._parser import parser

_MISTAKES = (ValueError, TypeError, OSError, MemoryError, ArithmeticError, ImportError)
_INTERRUPTED, _CLOSED_PIPE = 130, 141  # what a shell reports for these signals
_OPTION_FOR = {"rate": "step_size"}
_NO_SUCH_OPTION = ", or reduce= to keep no tables"


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the ``ptql`` command.

    Parameters
    ----------
    arguments : sequence of str, optional
        The words after ``ptql``; by default, those of this process.

    Returns
    -------
    int
        0 on success, 1 for input that is refused, 2 for a wrong use of options, 130 after Ctrl-C
        and 141 if the reader of the output has gone.

    Examples
    --------
    >>> main(["--version"])  # doctest: +ELLIPSIS
    ptql ...
    0
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    words, options = sys.argv[1:] if arguments is None else arguments, Namespace()
    try:
        try:
            parser(words).parse_args(words, options)
            return _run(options)
        finally:
            _flush()
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        _tell("interrupted")
        return _INTERRUPTED
    except _MISTAKES as error:
        if _is_closed_pipe(error):
            return _CLOSED_PIPE
        _tell(f"error: {_explain(error, options)}")
        return 1


def _run(options: Namespace) -> int:
    from ptql.cli import _saving
    from ptql.cli._output import Output
    from ptql.cli._waiting import waiting

    output = Output()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore", DeprecationWarning)  # between libraries, and not the user's
        _settle_output(options)
        _saving.check(options)
        try:
            import_module(f"ptql.cli._{options.command}").run(options, output)
        except KeyboardInterrupt:
            if not output.has_results:
                raise
            output.interrupted = True
        output.notes += [_plain(warning.message) for warning in caught]
        output.notes = [_respelled(note, options) for note in output.notes]
        caught.clear()
        try:  # files first, so that a closed pipe loses nothing
            with waiting("saving"):
                _saving.save(options, output)
        finally:
            print(output.json() if options.json else output.text(options.rows))
    for message in dict.fromkeys(_plain(warning.message) for warning in caught):
        _tell(f"warning: {message}")
    if output.interrupted:
        _tell("interrupted; the results are those of the work so far")
    return _INTERRUPTED if output.interrupted else 0


def _settle_output(options: Namespace) -> None:
    """Refuse options that would change nothing, and then fill in their defaults."""
    if options.json and options.rows:
        raise ValueError("--rows is for the text; --json prints every row")
    if options.picture and options.plot is None:
        raise ValueError("--picture chooses what --plot FILE draws, so it needs that")
    options.rows = 20 if options.rows is None else options.rows
    options.picture = options.picture or getattr(options, "usual_picture", None)
    if getattr(options, "grid", None) and not (options.plot and options.picture == "grid"):
        chosen = "" if options.picture == "grid" else " --picture grid"
        raise ValueError(f"--grid lays out a picture, so it needs --plot FILE{chosen}")


def _flush() -> None:
    try:
        print(end="", flush=True)
    except OSError:
        # Python would try again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _is_closed_pipe(error: Exception) -> bool:
    """Windows reports a write to one as an invalid argument."""
    if os.name == "nt" and isinstance(error, OSError) and error.errno == errno.EINVAL:
        return error.filename is None
    return isinstance(error, BrokenPipeError)


def _explain(error: Exception, options: Namespace) -> str:
    """Return the line that tells of an error."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, ModuleNotFoundError):
        extra = {"matplotlib": "plot", "gymnasium": "gymnasium"}.get(str(error.name).split(".")[0])
        if extra:
            return f'{error}; in the folder of ptql, run: pip install ".[{extra}]"'
    return _respelled(_plain(error), options) or "out of memory"


def _respelled(message: str, options: Namespace) -> str:
    """Return the library's message, with its Python arguments spelled as our options."""

    def respell(found: re.Match[str]) -> str:
        name = _OPTION_FOR.get(word := found[1] or found[2], word)
        if word == "half_width" and getattr(options, word, None) is None:
            name = "noise"
        if name not in options or name in ("model", "command", "policy", "rows"):
            return found[0]
        return "--" + name.replace("_", "-") + " " * bool(found[3])

    message = re.sub(r"^(\w+)(?= must )|(?:^|(?<= ))(\w+)=(?=([^ ,;])?)", respell, message)
    message = re.sub(r"(?<=--terminal )\[(.*)\]", r"\1", message)
    message = re.sub(r"(--terminal|--case-sensitive) True", r"\1", message)
    message = re.sub(r"\btime_limit\b", "--time-limit", message)
    return message.replace("(low, high)", "LOW HIGH").removesuffix(_NO_SUCH_OPTION)


def _plain(message: object) -> str:
    return re.sub(r"\x1b\[[0-9;]*m(WARN: )?", "", str(message))  # Gymnasium colours its warnings


def _tell(message: str) -> None:
    from ptql.cli._text import printable

    print("ptql:", printable(" ".join(message.splitlines())), file=sys.stderr)
