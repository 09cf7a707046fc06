"""Every example in the README and the docs runs, and every public name is documented."""

import doctest
import inspect
import re
import runpy
from pathlib import Path
from types import FunctionType

import matplotlib
import pytest

import nade

matplotlib.use("agg")
ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def case(page):
    is_first = page.name in ("README.md", "start.md", "inputs.md", "tables.md")
    return pytest.param(page, id=page.name, marks=[] if is_first else pytest.mark.slow)


@pytest.mark.parametrize("page", [case(page) for page in PAGES if examples(page)])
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


def public_names():
    """(name, object) for each module's names, and for the members that nade gives its classes"""
    for module in (nade, nade.plot, nade.dask, nade.meanfield, nade.physics):
        for name in module.__all__:
            item = getattr(module, name)
            if callable(item):
                yield name, item
            for base in getattr(item, "__mro__", ()):
                for key, member in vars(base).items():
                    is_member = isinstance(member, property | classmethod | FunctionType)
                    is_ours = base.__module__.startswith("nade")
                    if is_member and is_ours and not key.startswith("_"):
                        yield key, getattr(item, key)


def test_the_reference_lists_every_public_name():
    code = " ".join(re.findall("`([^`]+)`", (ROOT / "docs/reference.md").read_text("utf-8")))
    assert {name for name, _ in public_names()} - set(re.findall(r"\w+", code)) == set()


def test_every_public_name_has_a_docstring_that_lists_its_parameters():
    received = ("Estimate", "Chains", "ThermalState", "QuantumState", "GroundState")  # never called
    for name, item in public_names():
        text = inspect.getdoc(item)
        assert text, name
        if callable(item) and name not in received:
            section = re.search(r"^Parameters\n-+\n(.*?)(\n\n[\w ]+\n-|\Z)", text, re.M | re.S)
            heads = re.findall(r"^[^\s:][^:\n]*", section[1], re.M) if section else []
            expected = [key for key in inspect.signature(item).parameters if key != "self"]
            assert re.findall(r"\w+", " ".join(heads)) == expected, name


EXPLAINED = {
    name: item
    for name, item in public_names()
    if inspect.isclass(item) or ">>> " in (inspect.getdoc(item) or "")
}


@pytest.mark.parametrize("name", EXPLAINED)
@pytest.mark.slow
def test_every_public_class_has_an_example_that_gives_what_it_shows(name):
    text = inspect.cleandoc(EXPLAINED[name].__doc__)
    assert "See Also\n" in text or not inspect.isclass(EXPLAINED[name])
    example = doctest.DocTestParser().get_doctest(text, {}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed
