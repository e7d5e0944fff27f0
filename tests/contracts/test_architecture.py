"""Layers depend only downwards, families form no cycle, and SIMD code cannot leak into baseline code."""

import ast
import graphlib
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

import statblitz

ROOT = Path(__file__).parents[2]
LAYERS = ["core", "simd", "linalg", "optim"]


def dependencies(folder, glob, pattern):
    """Maps each top-level entry of ``folder`` to the other entries that its files name."""
    graph = defaultdict(set)
    for path in folder.rglob(glob):
        part = Path(path.relative_to(folder).parts[0]).stem
        graph[part] |= set(re.findall(pattern, path.read_text(), re.MULTILINE)) - {part}
    return graph


def test_cpp_includes_point_to_earlier_layers_and_form_no_cycle():
    graph = dependencies(ROOT / "src_cpp/statblitz", "*.?pp", r'#include "statblitz/(\w+)/')
    for depth, layer in enumerate(LAYERS):
        assert graph[layer] <= set(LAYERS[:depth])
    graphlib.TopologicalSorter(graph).prepare()


def test_the_core_does_not_see_python():
    assert not any(dependencies(ROOT / "src_cpp/statblitz", "*.?pp", r"#include .(pybind11|Python)").values())


def python_imports():
    """Maps each module to the modules of the package that it imports, anywhere in its file."""
    folder, graph = ROOT / "python/statblitz", {}
    paths = {".".join(path.relative_to(folder).with_suffix("").parts): path for path in folder.rglob("*.py")}
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}
    for name, path in paths.items():
        nodes = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)]
        found = [
            (node.module.removeprefix("statblitz").lstrip("."), alias.name)
            for node in nodes
            for alias in node.names
            if node.module.partition(".")[0] == "statblitz"
        ]
        graph[name] = {
            whole if (whole := f"{home}.{item}".lstrip(".")) in paths else home for home, item in found
        }
    return graph


def test_python_modules_and_families_form_no_cycle():
    graph, families = python_imports(), defaultdict(set)
    graphlib.TopologicalSorter(graph).prepare()
    for name, imported in graph.items():
        families[name.partition(".")[0]] |= imported & set(statblitz._FAMILIES) - {name.partition(".")[0]}
    graphlib.TopologicalSorter(families).prepare()


def test_a_family_is_reached_only_through_its_public_names():
    for name, imported in python_imports().items():
        home = name.partition(".")[0]
        foreign = {
            other for other in imported if other.partition(".")[0] in set(statblitz._FAMILIES) - {home}
        }
        assert foreign <= set(statblitz._FAMILIES if home in statblitz._FAMILIES else ()), name


def test_shared_code_lives_in_packages():
    assert {path.stem for path in (ROOT / "python/statblitz").glob("*.py")} == {"__init__", "__main__"}


def test_importing_the_package_loads_no_family():
    script = (
        "import statblitz, sys; assert not {f'statblitz.{f}' for f in statblitz._FAMILIES} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_kernel_objects_export_only_their_tables():
    objects = list(ROOT.glob("build/dev/CMakeFiles/kernels_*.dir/**/*.o"))
    if not objects or not shutil.which("nm"):
        pytest.skip("needs nm and the object files of `make build`")
    for path in objects:
        listing = subprocess.run(
            ["nm", "-C", "--defined-only", path], capture_output=True, text=True, check=True
        )
        symbols = [line.split(maxsplit=2)[1:] for line in listing.stdout.splitlines()]
        level = re.search(r"kernels_(\w+)\.dir", str(path))[1]
        for kind, name in symbols:
            assert "_GLOBAL__sub_I" not in name, f"{path.name} runs code at load time"
            if kind.isupper() or kind in "uvw":
                assert kind in "DRS", f"{path.name} exports the function {name}"
                assert name.startswith(f"statblitz::simd::{level}::")
