"""Gathers the sources of the manual's site: ``python docs/site/pages.py FOLDER``.

The pages keep their places in the repository, so their links work in both. The order of the manual is that
of the README's table, and the reference follows each ``__all__``, so a new page or name edits no list here.
"""

import ast
import functools
import inspect
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType

import statblitz

ROOT = Path(__file__).parents[2]

Page = tuple[str, str]


def _contents(caption: str, entries: Iterable[str]) -> str:
    return "\n".join(["", "```{toctree}", f":caption: {caption}", ":hidden:", "", *entries, "```", ""])


def _heading(title: str) -> str:
    return f"{title}\n{'=' * len(title)}\n\n"


def _members(cls: type) -> Iterator[str]:
    """Directives for ours, also from private bases. What scikit-learn adds is left to its manual."""
    ours = {name for base in cls.__mro__ if base.__module__.startswith("statblitz") for name in vars(base)}
    for name in sorted(name for name in ours if not re.fullmatch(r"_.*|set_\w+_request", name)):
        if isinstance(member := inspect.getattr_static(cls, name), property | functools.cached_property):
            if member.__doc__:  # the others are among the attributes in the class's docstring
                yield f"\n   .. autoproperty:: {name}\n"
        elif inspect.isroutine(getattr(cls, name, None)) and not inspect.isdatadescriptor(member):
            yield f"\n   .. automethod:: {name}\n"


def _reference(module: ModuleType) -> Iterator[Page]:
    path = module.__name__
    names = [name for name in module.__all__ if not inspect.ismodule(getattr(module, name))]
    current = f".. currentmodule:: {path}\n\n"
    for name in names:
        if inspect.isclass(item := getattr(module, name)):
            body = f".. autoclass:: {name}\n" + "".join(_members(item))
        else:
            body = f".. autofunction:: {name}\n"
        yield f"reference/{path}/{_file_name(name)}.rst", _heading(name) + current + body
    table = "".join(f"   {name}\n" for name in names)
    hidden = "".join(f"   {path}/{_file_name(name)}\n" for name in names)
    yield (
        f"reference/{path}.rst",
        f"{_heading(path)}.. automodule:: {path}\n\n.. autosummary::\n   :nosignatures:\n\n{table}\n"
        f".. toctree::\n   :hidden:\n\n{hidden}",
    )


def _file_name(name: str) -> str:
    """Some file systems do not tell ``Name`` from ``name``."""
    return name if name[0].isupper() else f"{name}-function"


def _example(script: Path) -> Page:
    source = script.read_text()
    saved = dict.fromkeys(re.findall(r"\w+\.png", source))
    pictures = [
        f"![{name}](../docs/images/{name})" for name in saved if (ROOT / "docs/images" / name).exists()
    ]
    parts = [
        f"# {script.name}",
        ast.get_docstring(ast.parse(source)) or "",
        *pictures,
        f"````python\n{source}````",
    ]
    return f"examples/{script.stem}.md", "\n\n".join(parts) + "\n"


def pages() -> Iterator[Page]:
    yield from ((f"docs/{page.name}", page.read_text()) for page in ROOT.glob("docs/*.md"))
    yield "CHANGELOG.md", (ROOT / "CHANGELOG.md").read_text()

    scripts = sorted(ROOT.glob("examples/*.py"))
    yield from map(_example, scripts)
    summaries = [
        (ast.get_docstring(ast.parse(script.read_text())) or "").split("\n")[0] for script in scripts
    ]
    rows = [f"| [{s.name}]({s.stem}.md) | {summary} |" for s, summary in zip(scripts, summaries, strict=True)]
    gallery = "\n".join(["# Examples", "", "| Script | Shows |", "|---|---|", *rows, ""])
    yield "examples/index.md", gallery + _contents("Scripts", (script.stem for script in scripts))

    public = [getattr(statblitz, name) for name in statblitz.__all__]
    modules = [statblitz, *filter(inspect.ismodule, public)]
    for module in modules:
        yield from _reference(module)

    readme = (ROOT / "README.md").read_text()
    manual = [
        f"{title} <{page}>" for title, page in re.findall(r"^\| \[(.+?)\]\((docs/\w+)\.md\)", readme, re.M)
    ]
    yield (
        "index.md",
        readme
        + _contents("Manual", [*manual, "examples/index", "CHANGELOG"])
        + _contents("Reference", (f"reference/{module.__name__}" for module in modules)),
    )


def main(folder: Path) -> None:
    shutil.copytree(ROOT / "docs/images", folder / "docs/images")
    shutil.copy(ROOT / "LICENSE", folder)
    for name, text in pages():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
