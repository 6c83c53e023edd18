"""``ptql info``."""

import os
import platform
from argparse import Namespace
from importlib import metadata

import ptql
from ptql._learning.runs.cuda import gpu_name
from ptql.cli._output import Output


def run(options: Namespace, output: Output) -> None:
    packages = ("numpy", "scipy", "matplotlib", "gymnasium")
    facts = {
        "version": ptql.__version__,
        "cpu_path": ptql.cpu.current(),
        "cpu_paths": ptql.cpu.available(),
        "cores": os.cpu_count(),
        "gpu": gpu_name(),
        "python": platform.python_version(),
        **{name: _version(name) for name in packages},
        "c_headers": ptql.get_include(),
    }
    output.facts("info", facts)


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
