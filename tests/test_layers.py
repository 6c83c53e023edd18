"""The contracts on imports in pyproject.toml."""

from pathlib import Path

import pytest


def test_imports_keep_to_the_layers():
    cli = pytest.importorskip("importlinter.cli")
    settings = Path(__file__).parents[1] / "pyproject.toml"
    assert cli.lint_imports(config_filename=str(settings), no_cache=True) == 0
