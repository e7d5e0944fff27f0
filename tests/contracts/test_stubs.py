"""The stubs of the core name the same fields and enumerations as the compiled module."""

import ast
import enum
import pickle
from importlib import import_module
from pathlib import Path

import pytest

STUBS = sorted((Path(__file__).parents[2] / "python/statblitz/_statblitz").glob("[a-z]*.pyi"))


@pytest.mark.parametrize("stub", STUBS, ids=lambda stub: stub.stem)
def test_named_tuples_and_enumerations_match_their_stubs(stub):
    declared = {
        node.name: [
            (line.target if isinstance(line, ast.AnnAssign) else line.targets[0]).id for line in node.body
        ]
        for node in ast.parse(stub.read_text()).body
        if isinstance(node, ast.ClassDef) and {"NamedTuple", "Enum"} & {base.id for base in node.bases}
    }
    compiled = {}
    for name, item in vars(import_module(f"statblitz._statblitz.{stub.stem}")).items():
        if isinstance(item, enum.EnumType):
            compiled[name] = list(item.__members__)
        elif isinstance(item, type) and issubclass(item, tuple):
            compiled[name] = list(item.__match_args__)
            # Dask and joblib send results between processes.
            assert type(pickle.loads(pickle.dumps(item(compiled[name])))) is item
    assert compiled == declared
