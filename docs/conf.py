"""Sphinx's settings for `./run docs`. It reads the project's root, with the README in front."""

import importlib
import pkgutil
import shutil
from pathlib import Path

from sphinx.application import Sphinx

import ptql

DOCS = Path(__file__).parent
SUBMODULES = [f"ptql.{module.name}" for module in pkgutil.iter_modules(ptql.__path__)]
MODULES = ["ptql", *(name for name in SUBMODULES if "._" not in name)]

project, release = "ptql", ptql.__version__
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "docs/api/*.rst"]
exclude_patterns = [".*", "build"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
html_theme, html_show_copyright = "furo", False
myst_heading_anchors = 3
default_role = "py:obj"
autosummary_generate = False
autodoc_typehints, autodoc_member_order = "none", "groupwise"
napoleon_google_docstring = False
# Types are prose, as in "array of shape (steps,)", so their words are not looked up as names.
napoleon_use_param = napoleon_use_keyword = napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]

REFERENCE = """\
{module}
{rule}

.. automodule:: {module}

.. autosummary::
   :nosignatures:

   {summary}

"""
MEMBERS = """\
   :members:
   :inherited-members: BaseException, OSError, dict, int, str, tuple
"""


def write_reference(_: Sphinx) -> None:
    """Give each public module a page: a table of its `__all__`, and then each name in full."""
    shutil.rmtree(DOCS / "api", ignore_errors=True)
    (DOCS / "api").mkdir()
    for name in MODULES:
        module = importlib.import_module(name)
        members = [member for member in module.__all__ if f"{name}.{member}" not in MODULES]
        page = REFERENCE.format(module=name, rule="=" * len(name), summary="\n   ".join(members))
        for member in members:
            value = getattr(module, member)
            kind = "class" if isinstance(value, type) else "function" if callable(value) else "data"
            page += f".. auto{kind}:: {member}\n{MEMBERS if kind == 'class' else ''}\n"
        (DOCS / "api" / f"{name}.rst").write_text(page, encoding="utf-8")


def add_contents(_: Sphinx, page: str, source: list[str]) -> None:
    """List every page of the manual, in the order of the README's table."""
    if page != root_doc:
        return
    manual = [f"docs/{path.name}" for path in sorted(DOCS.glob("*.md"))]
    manual.sort(key=lambda path: source[0].rfind(f"]({path})") % len(source[0]))
    reference = [f"docs/api/{name}" for name in MODULES]
    for caption, pages in ("Manual", [*manual, "CHANGELOG"]), ("API reference", reference):
        lines = ["", "```{toctree}", f":caption: {caption}", ":hidden:", *pages, "```", ""]
        source[0] += "\n".join(lines)


def setup(app: Sphinx) -> None:
    app.connect("builder-inited", write_reference)
    app.connect("source-read", add_contents)
