"""What users stored in any format opens and answers as it did."""

import fnmatch
import gzip
import importlib
import inspect
import io
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, clone

import statblitz
from statblitz import graphical
from statblitz._base.results import Result
from statblitz._storage import FORMAT_VERSION, Versioned, format_1, names
from statblitz._storage.migrations import MIGRATIONS
from tests.contracts.discovery import families
from tests.contracts.stored_models import FOLDER, apply, online_rows
from tests.contracts.test_invariance import assert_same


def stored(pattern):
    paths = sorted(FOLDER.glob(f"*/{pattern}"))
    return pytest.mark.parametrize("path", paths, ids=lambda path: f"{path.parent.name}/{path.name}")


def load(path, sent):
    """If ``sent``, the arrays lie at odd addresses, as they may after Dask has moved them between workers."""
    model, calls, answer = pickle.loads(gzip.decompress(path.read_bytes()))
    if sent:
        buffers = []
        head = pickle.dumps(model, 5, buffer_callback=buffers.append)
        model = pickle.loads(head, buffers=[memoryview(bytearray(1) + part.raw())[1:] for part in buffers])
    return model, calls, answer


@stored("*.pickle.gz")
@pytest.mark.parametrize("sent", [False, True])
def test_a_stored_model_answers_as_it_did(path, sent):
    model, calls, answer = load(path, sent)
    assert_same(
        *(values.toarray() if sp.issparse(values) else values for values in (apply(calls, model), answer))
    )


@stored("Hashed*.*.pickle.gz")
@pytest.mark.parametrize("sent", [False, True])
def test_a_stored_online_model_goes_on_learning(path, sent):
    model, calls, answer = load(path, sent)
    X, y = online_rows()
    fresh = clone(model).set_params(max_iter=1).fit(X[:1000], y[:1000]).partial_fit(X[1000:], y[1000:])
    assert_allclose(apply(calls, model.partial_fit(X[1000:1001], y[1000:1001])), answer, atol=0.02)
    assert_allclose(apply(calls, model.partial_fit(X[1001:], y[1001:])), apply(calls, fresh), atol=0.05)


@stored("network.*")
def test_a_written_network_is_read_whole(path):
    network = {".bif": graphical.read_bif, ".uai": graphical.read_uai}[path.suffix](path)
    rain, grass = graphical.JunctionTree(network).marginals().values()
    assert_same([*rain.values(), *grass.values()], [0.2, 0.8, 0.22, 0.28, 0.5])


def test_every_model_has_a_sample_in_the_current_format():
    public = [getattr(family, name) for family in families() for name in family.__all__]
    stateful = [item for item in public if inspect.isclass(item) and issubclass(item, Versioned)]
    models = {item.__name__ for item in stateful if not issubclass(item, Result)}
    models.remove("Formula")  # it holds formulaic's objects; tests/linear/test_tables.py pickles one
    samples = {path.name.split(".")[0] for path in (FOLDER / f"format-{FORMAT_VERSION}").iterdir()}
    assert models <= samples, "run python -m tests.contracts.stored_models"


@stored("*.pickle.gz")
def test_a_stored_estimator_has_all_of_todays_parameters(path):
    model = load(path, False)[0]
    if isinstance(model, BaseEstimator):
        assert clone(model).get_params(False).keys() == model.get_params(False).keys()
        assert repr(model).startswith(type(model).__name__)


def paths_in(data):
    """The (module, name) pairs that loading a pickle looks up."""
    found = set()

    class Spy(pickle.Unpickler):
        def find_class(self, module, name):
            found.add((module, name))
            return super().find_class(module, name)

    Spy(io.BytesIO(data)).load()
    return {(module, name) for module, name in found if module.startswith("statblitz")}


@stored("*.pickle.gz")
def test_a_new_pickle_names_one_public_function(path):
    assert paths_in(pickle.dumps(load(path, False)[0])) == {("statblitz", "reconstruct")}


def test_a_function_is_pickled_by_its_public_path():
    for family in families():
        for name in family.__all__:
            if inspect.isfunction(function := getattr(family, name)):
                assert paths_in(pickle.dumps(function)) == {(family.__name__, name)}


def test_the_record_of_format_1_covers_its_samples():
    for path in FOLDER.glob("format-1/*.pickle.gz"):
        for module, name in paths_in(gzip.decompress(path.read_bytes())):
            assert name in format_1.PATHS[module]


def test_every_path_of_format_1_leads_to_what_it_stands_for():
    """This also fails if a new class takes an old one's place, which pickle would find first."""
    for module, members in format_1.PATHS.items():
        for name in members:
            found = getattr(importlib.import_module(module), name)
            assert found is format_1.present(module, name)
            assert found is format_1.Retired or names.find(names.name_of(found)) is found


def test_every_migration_applies_to_a_stored_class():
    known = {names.name_of(format_1.present(module, name)) for module, name in format_1_paths()} - {None}
    for version, patterns, _ in MIGRATIONS:
        assert 1 < version <= FORMAT_VERSION
        assert all(fnmatch.filter(known, pattern) for pattern in patterns)


def format_1_paths():
    return [(module, name) for module, members in format_1.PATHS.items() for name in members]


def test_format_1_opens_after_modules_move_or_go(tmp_path):
    """In a copy of the package with a module moved, a package renamed, and a class renamed in its module."""
    package = tmp_path / "statblitz"
    shutil.copytree(Path(statblitz.__file__).parent, package, ignore=shutil.ignore_patterns("*.pyc"))
    shutil.copy(statblitz._statblitz.__file__, package)
    ridge = Path(inspect.getfile(statblitz.linear.Ridge)).relative_to(Path(statblitz.__file__).parent)
    (package / ridge).rename((package / ridge).with_name("_elsewhere.py"))
    (package / "_geometry").rename(package / "_shapes")
    module = statblitz.linear.Ridge.__module__
    for path in set(package.rglob("*.py")) - set(package.glob("_storage/*")):
        text = path.read_text().replace(f"from {module} ", f"from {module.rpartition('.')[0]}._elsewhere ")
        text = text.replace("statblitz._geometry", "statblitz._shapes")
        path.write_text(re.sub(r"(?<!\.)\bFeatureSpace\b", "Lift", text))
    script = f"""if True:
        import gzip, pickle, sys
        sys.meta_path[:] = [finder for finder in sys.meta_path if "ScikitBuild" not in type(finder).__name__]
        import joblib, numpy
        for name in ("Ridge", "Isomap", "KernelPCA"):
            path = {str(FOLDER)!r} + f"/format-1/{{name}}.pickle.gz"
            for model, (call,), answer in (pickle.load(gzip.open(path)), joblib.load(path)):
                numpy.testing.assert_allclose(call(model), answer, atol=1e-6)
        assert type(model._space).__name__ == "Lift"
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


class OwnRegression(statblitz.linear.LinearRegression):
    pass


def test_a_users_subclass_keeps_its_class_and_is_migrated():
    assert type(pickle.loads(pickle.dumps(OwnRegression()))) is OwnRegression
    old = OwnRegression.__new__(OwnRegression)
    old.__setstate__({"fit_intercept": True, "_format_version": 1})
    assert old.covariance_type == "hessian"


def test_a_pickle_of_a_class_from_a_newer_release_is_refused():
    with pytest.raises(ValueError, match="newer statblitz"):
        statblitz.reconstruct("linear.NotYetWritten", FORMAT_VERSION + 1)
