"""``ptql reproduce``."""

from argparse import Namespace
from dataclasses import asdict

from ptql import reproduce
from ptql.cli._output import Output


def run(options: Namespace, output: Output) -> None:
    result = reproduce.run(options.folder, quick=options.quick)
    output.passage("findings", str(result).splitlines(), list(map(asdict, result.findings)))
    output.details |= {"setting": result.setting, "folder": str(result.folder)}
