"""What other systems need, as far as one system can tell. `./run platforms` runs on others."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import numpy as np
import pytest

import ptql
from ptql._kernels.common import dispatch
from ptql._util import checks

ROOT = Path(__file__).parents[1]
C_FILES = ["csrc/*/*", "ptql/**/*.h", "ptql/**/*.pxd"]
COMMENTS = re.compile(r'""".*?"""|/\*.*?\*/|(?<=\s)# [^\n]*', re.DOTALL)


@pytest.mark.parametrize(
    ("patterns", "slip", "allowed"),
    [
        (C_FILES, r"\bposix\.|<unistd|<sys/|<pthread|\blong\b|\bM_PI\b", {"clock.h"}),
        (["ptql/**/*.py"], r"import resource|os\.(sysconf|sched_|getuid)", {"memory.py"}),
        (["ptql/**/*.py", "tests/**/*.py"], r"longdouble|setitimer|os\.kill|import pty", set()),
    ],
    ids=["C", "package", "tests"],
)
def test_no_source_assumes_one_system(patterns, slip, allowed):
    files = [file for pattern in patterns for file in ROOT.glob(pattern) if file != Path(__file__)]
    sources = {file: COMMENTS.sub("", file.read_text(encoding="utf-8")) for file in files}
    assert {file.name for file, text in sources.items() if re.search(slip, text)} == allowed


def test_the_size_of_memory_is_known():
    assert 2**29 < checks.memory_limit() < 2**46


def test_a_table_has_the_bits_that_it_had_in_0_1_0_on_x86_64():
    x = np.arange(-40, 41) ** 3 / 1e3
    values = ptql.valuations.Table(x, x + x / (3 + abs(x)))(np.arange(-6400, 6401) / 100)
    assert hashlib.sha256(values.tobytes()).hexdigest()[:16] == "77f12525687658fb"


@pytest.fixture
def checkout(tmp_path):
    """A function that imports ptql in a checkout with nothing built."""
    built = shutil.ignore_patterns(*(f"*{suffix}" for suffix in EXTENSION_SUFFIXES), "__pycache__")
    shutil.copytree(ROOT / "ptql", tmp_path / "ptql", ignore=built, copy_function=shutil.copyfile)
    program = "import ptql; print(ptql.__file__, ptql.Identity()(2.0), sep='\\n')"
    environment = os.environ | {"PYTHONPATH": str(Path(dispatch.__file__).parents[3])}
    return lambda: subprocess.run(
        [sys.executable, "-c", program],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )


def test_a_checkout_takes_the_kernels_of_the_installed_copy(checkout, tmp_path):
    package, value = checkout().stdout.splitlines()
    assert Path(package).samefile(tmp_path / "ptql" / "__init__.py")
    assert value == "2.0"


def test_a_checkout_refuses_the_kernels_of_another_version(checkout, tmp_path):
    (tmp_path / "ptql" / "_kernels" / "common" / "dispatch.pyi").write_bytes(b"def other(): ...")
    assert "run: pip install ." in checkout().stderr
