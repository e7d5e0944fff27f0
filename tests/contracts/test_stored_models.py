"""What users stored in any format opens and answers as it did."""

import gzip
import inspect
import pickle

import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, clone

from statblitz import graphical
from statblitz._estimator import FORMAT_VERSION, Versioned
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
    fresh = clone(model).fit(X[:1000], y[:1000]).partial_fit(X[1000:], y[1000:])
    assert_allclose(apply(calls, model.partial_fit(X[1000:1001], y[1000:1001])), answer, atol=0.02)
    assert_allclose(apply(calls, model.partial_fit(X[1001:], y[1001:])), apply(calls, fresh), atol=0.05)


@stored("network.*")
def test_a_written_network_is_read_whole(path):
    network = {".bif": graphical.read_bif, ".uai": graphical.read_uai}[path.suffix](path)
    rain, grass = graphical.JunctionTree(network).marginals().values()
    assert_same([*rain.values(), *grass.values()], [0.2, 0.8, 0.22, 0.28, 0.5])


def test_every_model_has_a_sample_in_the_current_format():
    public = [getattr(family, name) for family in families() for name in family.__all__]
    models = {item.__name__ for item in public if inspect.isclass(item) and issubclass(item, Versioned)}
    samples = {path.name.split(".")[0] for path in (FOLDER / f"format-{FORMAT_VERSION}").iterdir()}
    assert models <= samples, "run python -m tests.contracts.stored_models"


@stored("*.pickle.gz")
def test_a_stored_estimator_has_all_of_todays_parameters(path):
    model = load(path, False)[0]
    if isinstance(model, BaseEstimator):
        assert clone(model).get_params(False).keys() == model.get_params(False).keys()
        assert repr(model).startswith(type(model).__name__)
