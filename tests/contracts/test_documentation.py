"""The code in docstrings, the manual and examples/ runs."""

import doctest
import inspect
import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import statblitz
from tests.contracts.discovery import families
from tests.contracts.public_api import TOP_LEVEL

ROOT = Path(__file__).parents[2]
PUBLIC = {f"{f.__name__}.{name}": getattr(f, name) for f in families() for name in f.__all__}
PUBLIC |= {f"statblitz.{name}": getattr(statblitz, name) for name in TOP_LEVEL}
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")] if PYTHON_BLOCK.search(page.read_text())
]


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring_has_a_working_example(name):
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for test in doctest.DocTestFinder().find(PUBLIC[name], name, globs={}):
        runner.run(test)
    assert ">>>" in PUBLIC[name].__doc__
    assert runner.tries > 0
    assert runner.failures == 0


@pytest.mark.parametrize("name", [name for name, item in PUBLIC.items() if inspect.isclass(item)])
def test_every_method_and_property_is_described(name):
    """By its own docstring, or among the attributes in that of its class or a base."""
    ours = [base for base in PUBLIC[name].__mro__ if base.__module__.startswith("statblitz")]
    words = set(re.findall(r"\w+", " ".join(base.__doc__ or "" for base in ours)))
    for member, value in (item for base in ours for item in vars(base).items()):
        if not member.startswith("_") and (inspect.isroutine(value) or isinstance(value, property)):
            assert inspect.getdoc(getattr(PUBLIC[name], member)) or member in words, member


def test_links_lead_somewhere_and_every_picture_is_shown():
    targets = {
        (page.parent / link).resolve()
        for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
        for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())
    }
    assert not [target for target in targets if not target.exists()]
    assert {picture.resolve() for picture in ROOT.glob("docs/images/*")} <= targets


def test_the_site_has_every_page_name_and_example():
    pages = dict(runpy.run_path(str(ROOT / "docs/site/pages.py"))["pages"]())
    for page in ROOT.glob("docs/*.md"):
        assert f"<docs/{page.stem}>" in pages["index.md"], "add the page to the README's table"
    for module, name in (path.rsplit(".", 1) for path in PUBLIC):
        assert f"   {name}\n" in pages[f"reference/{module}.rst"]
    for script in ROOT.glob("examples/*.py"):
        assert script.read_text() in pages[f"examples/{script.stem}.md"]
    assert "automethod:: predict\n" in pages["reference/statblitz.linear/Lasso.rst"]
    assert "images/robust_contrast.png" in pages["examples/robust_contrast.md"]


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_manual_page_runs(page):
    exec("\n".join(PYTHON_BLOCK.findall(page.read_text())), {})


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.name)
def test_example_runs(script, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(script), "--quick"])
    try:
        runpy.run_path(str(script), run_name="__main__")
    except OSError as error:
        if "from_pretrained" not in script.read_text():
            raise
        pytest.skip(f"a pretrained model could not be downloaded: {error}")


def test_tour_runs(capsys):
    runpy.run_module("statblitz", run_name="__main__")
    assert re.search(r"statblitz +[\d.]+ ms.*\n +scikit-learn +[\d.]+ ms", capsys.readouterr().out)
