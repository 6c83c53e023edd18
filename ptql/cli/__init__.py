"""The ``ptql`` command.

Each subcommand is a module whose ``run(options, output)`` calls the library and fills the output.
"""

from ptql.cli._main import main

__all__ = ["main"]
