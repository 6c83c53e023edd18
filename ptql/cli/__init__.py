"""The ``ptql`` command.

Each subcommand is a module whose ``run(options, report)`` calls the library and fills the report.
"""

from ptql.cli._main import main

__all__ = ["main"]
