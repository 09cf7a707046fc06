"""Every example in the README and the docs runs, and every public name is documented."""

import inspect
import re
import runpy
from pathlib import Path

import matplotlib
import pytest

import nade

matplotlib.use("agg")
ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", filter(examples, PAGES), ids=lambda page: page.name)
def test_the_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(examples(page)), page.name, "exec"), {"__name__": "__main__"})


def test_the_digits_example_beats_independent_pixels(capsys):
    runpy.run_path(str(ROOT / "docs/digits.py"), run_name="__main__")
    ours, independent = map(float, re.findall(r"-\d+\.\d+", capsys.readouterr().out))
    assert ours > independent + 4


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("module", ["", "plot", "dask", "meanfield", "physics"])
def test_public_names_have_docstrings_and_a_place_in_the_docs(module):
    module = getattr(nade, module) if module else nade
    text = "".join(page.read_text("utf-8") for page in PAGES)
    for name in set(module.__all__) - {"__version__"}:
        public = {name: getattr(module, name)}
        if inspect.isclass(public[name]):
            for base in public[name].__mro__:
                if base.__module__.startswith("nade"):
                    public |= {
                        key: getattr(base, key)
                        for key, member in vars(base).items()
                        if isinstance(member, property | classmethod) or inspect.isfunction(member)
                        if not key.startswith("_") and key != "start"
                    }
        assert [key for key, item in public.items() if not inspect.getdoc(item)] == []
        assert [key for key in public if not re.search(rf"\b{key}\b", text)] == []
