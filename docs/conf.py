"""The manual as a site. From the repository's root, with the docs extra installed:

    sphinx-build -W -c docs . build/site

The pages stay plain Markdown that reads well in the repository. Their order is that of the README's
table, and the API pages are written from each public module's ``__all__``.
"""

import inspect
import re
import shutil
from importlib import import_module
from pathlib import Path
from typing import Any

import nade

ROOT = Path(__file__).parents[1]
MODULES = ("nade", "nade.plot", "nade.dask", "nade.physics", "nade.meanfield")

project, release, html_title = "nade", nade.__version__, f"nade {nade.__version__}"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
root_doc, include_patterns = "README", ["*.md", "docs/*.md", "docs/api/*.rst"]
html_theme, html_copy_source = "furo", False
myst_heading_anchors = 3
autodoc_typehints, autosummary_generate = "none", False
napoleon_use_param = napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]
toc_object_entries_show_parents = "hide"


def heading(title: str) -> str:
    return f"{title}\n{'=' * len(title)}\n\n"


def write_api(app: Any) -> None:
    """A page for each module, which lists its names, and a page for each name"""
    folder = ROOT / "docs/api"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name in MODULES:
        module = import_module(name)
        keys = [key for key in module.__all__ if callable(getattr(module, key))]
        current = f".. currentmodule:: {name}\n\n"
        listing = ".. autosummary::\n   :toctree:\n   :nosignatures:\n\n   " + "\n   ".join(keys)
        (folder / f"{name}.rst").write_text(f"{heading(name)}.. automodule:: {name}\n\n{listing}\n")
        for key in keys:
            directive = f".. autofunction:: {key}\n"
            if inspect.isclass(item := getattr(module, key)):
                members = ", ".join(own_members(item))
                directive = f".. autoclass:: {key}\n" + f"   :members: {members}\n" * bool(members)
            (folder / f"{name}.{key}.rst").write_text(heading(key) + current + directive)


def own_members(cls: type) -> list[str]:
    """Public methods and properties, less scikit-learn's and those that the class's text lists"""
    listed = re.findall(r"^(\w+(?:, \w+)*) :", inspect.getdoc(cls) or "", re.MULTILINE)
    return sorted(
        {
            key
            for base in cls.__mro__
            if base.__module__.startswith("nade")
            for key in vars(base)
            if inspect.isroutine(getattr(cls, key)) or isinstance(getattr(cls, key), property)
            if not (key.startswith("_") or key.endswith("_request"))
        }
        - set(", ".join(listed).split(", "))
    )


def escape_bars(app: Any, what: str, name: str, item: Any, options: Any, lines: list[str]) -> None:
    """In a docstring |x| is a magnitude, and not a substitution."""
    for k, line in enumerate(lines):
        if not line.lstrip().startswith((">>>", "...")):
            lines[k] = re.sub(r"``.*?``|\|", lambda m: r"\|" if m[0] == "|" else m[0], line)


def add_contents(app: Any, page: str, source: list[str]) -> None:
    if page == root_doc:
        linked = re.findall(r"\]\(([\w/]+)\.md", source[0].partition("## Documentation")[2])
        pages = dict.fromkeys([*linked, *sorted(p for p in app.env.found_docs if "/api/" not in p)])
        del pages[root_doc]
        for caption, names in (("Manual", pages), ("API", [f"docs/api/{m}" for m in MODULES])):
            source[0] += "\n```{toctree}\n:hidden:\n" + f":caption: {caption}\n\n"
            source[0] += "\n".join(names) + "\n```\n"


def add_index(app: Any, error: Exception | None) -> None:
    if error is None:
        shutil.copy(Path(app.outdir, "README.html"), Path(app.outdir, "index.html"))


def setup(app: Any) -> None:
    app.connect("builder-inited", write_api)
    app.connect("autodoc-process-docstring", escape_bars)
    app.connect("source-read", add_contents)
    app.connect("build-finished", add_index)
