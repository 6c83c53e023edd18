"""``ptql reproduce``."""

from argparse import Namespace
from dataclasses import asdict

from ptql import reproduce
from ptql.cli._report import Report


def run(options: Namespace, report: Report) -> None:
    result = reproduce.run(options.folder, quick=options.quick)
    report.passage("findings", str(result).splitlines(), list(map(asdict, result.findings)))
    report.details |= {"setting": result.setting, "folder": str(result.folder)}
