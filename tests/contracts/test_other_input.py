"""What test_process.py and test_input.py ask of matrix estimators, for functions and all other models."""

import gc
import multiprocessing
import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal
from threadpoolctl import threadpool_limits

from statblitz import (
    causal,
    choice,
    datasets,
    graphical,
    kernels,
    mcmc,
    policy,
    robust,
    smoothing,
    structured,
    transfer,
)
from tests.contracts.discovery import SUBJECTS
from tests.contracts.entry_points import EntryPoint, entry_points, numbers_in
from tests.leaks import leaked_bytes
from tests.neural.conftest import one_thread_and_seeded_modules  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore")

_OF_MATRICES = {subject.cls.__name__ for subject in SUBJECTS}
NAMES = [
    name
    for name, calls in entry_points().items()
    if calls[0].path == name and name.split(".")[-1] not in _OF_MATRICES
    if not re.search("read_|write_|plot_|show_config", name)
]
#: The threads of PyTorch and Dask do not survive a fork.
FORKING = [
    name
    for name in NAMES
    if not re.match(r"neural|distributed|policy|transfer.(Proxy|Few|compare|hsic)", name)
]
OF_TABLES = [
    name
    for name in NAMES
    if name[name.rfind(".") + 1].isupper() and re.match("causal|choice|transfer|structured.CRF", name)
    if f"{name}.predict" in {call.path for call in entry_points()[name]}
]


def answer(name):
    return dict(numbers_in(EntryPoint(name)()))


@pytest.mark.parametrize("name", NAMES)
def test_threads_change_no_bit_and_results_pickle(name):
    result = EntryPoint(name)()
    expected = dict(numbers_in(result))
    assert_equal(dict(numbers_in(pickle.loads(pickle.dumps(result)))), expected)
    with threadpool_limits(3, user_api="statblitz"), ThreadPoolExecutor(2) as executor:
        for found in executor.map(answer, [name] * 2):
            assert_equal(found, expected)


def test_a_forked_child_gives_the_same_answers():
    expected = list(map(answer, FORKING))
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_equal(list(map(answer, FORKING)), expected), daemon=True
    )
    child.start()
    child.join(300)
    assert child.exitcode == 0


def test_returned_arrays_outlive_their_owners():
    arrays = [array for name in FORKING for array in answer(name).values()]
    copies = [array.copy() for array in arrays]
    gc.collect()
    for name in FORKING:  # reuses whatever memory was freed
        answer(name)
    assert_equal(arrays, copies)


@pytest.mark.parametrize("name", OF_TABLES)
def test_reordered_columns_are_named(name):
    def frames(X, order):
        if isinstance(X, list):
            return [frames(part, order) for part in X]
        return pd.DataFrame(X, columns=["column_0", "column_1", "column_2"]).iloc[:, order]

    fit, predict = EntryPoint(f"{name}.fit"), EntryPoint(f"{name}.predict")
    model = EntryPoint(name).built(fit_changes={"X": frames(fit.arguments["X"], np.arange(3))})
    with pytest.raises(ValueError, match=r"column_1.*column_0"):
        model.predict(**predict.arguments | {"X": frames(predict.arguments["X"], [1, 0, 2])})


X = np.random.default_rng(0).normal(size=(2000, 4))
LABELS, PANEL = (X[:, 0] > 0) + 0, datasets.make_choices([1, 1], np.eye(2), n_people=100, random_state=0)
GRID = graphical.IsingModel(X[:, 0], graphical.grid_edges(500, 4), 0.1)
#: Calls on enough data that a leak would cost pages.
ALLOCATING = {
    "hsic": lambda: kernels.hsic_test(X[:500], X[500:1000], n_permutations=9),
    "metropolis": lambda: mcmc.metropolis_hastings(lambda x: -x @ x, X[0], n_draws=200, n_warmup=0),
    "gibbs": lambda: GRID.gibbs(n_draws=4, n_warmup=0),
    "junction tree": lambda: graphical.JunctionTree(GRID).log_partition(),
    "robust": lambda: robust.MMEstimator(n_init=5).fit(X[:, 1:], X[:, 0]),
    "spline": lambda: smoothing.SmoothingSpline(1.0).fit(X[:, 0], X[:, 1]),
    "bart": lambda: causal.BARTRegressor(5, n_warmup=5, n_draws=5, thin=1).fit(X, LABELS),
    "mixed logit": lambda: choice.MixedLogit({0: "normal"}, n_draws=8, max_iter=2).fit(
        *PANEL[:2], situation=PANEL[2]
    ),
    "crf": lambda: structured.ChainCRF(max_iter=3).fit([X], [LABELS]),
    "stumps": lambda: transfer.h_delta_h_divergence(X[:1000], X[1000:]),
    "returns": lambda: policy.discounted_returns(X),
}


@pytest.mark.parametrize("name", ALLOCATING)
def test_repeated_calls_leak_nothing(name):
    assert leaked_bytes(ALLOCATING[name]) <= 4096
