"""Living in someone else's process: threads, forks and pickles."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

from statblitz._base.estimator import Estimator
from statblitz._storage import FORMAT_VERSION
from tests.contracts.discovery import answer_of, subjects


@subjects()
def test_the_thread_count_does_not_change_a_bit(subject):
    X, y = subject.data()
    answers = []
    for n_threads in (1, 2, 5):
        with threadpool_limits(n_threads, user_api="statblitz"):
            answers.append(subject.answer(X, y))
    assert_array_equal(answers[1], answers[0])
    assert_array_equal(answers[2], answers[0])


@subjects()
def test_fits_on_python_threads_equal_the_serial_one(subject):
    X, y = subject.data()
    expected = subject.answer(X, y)
    with ThreadPoolExecutor(4) as executor:
        for answer in executor.map(lambda _: subject.answer(X, y), range(8)):
            assert_array_equal(answer, expected)


@subjects()
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:.*fork:RuntimeWarning")
def test_a_forked_child_can_fit(subject):
    X, y = subject.data()
    expected = subject.answer(X, y)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_array_equal(subject.answer(X, y), expected), daemon=True
    )
    child.start()
    child.join(120)
    assert child.exitcode == 0


@subjects()
def test_fitted_state_is_plain_and_pickles(subject):
    X, y = subject.data()
    model = subject.make().fit(X, y)
    stored = pickle.dumps(model)
    assert b"_statblitz" not in stored
    assert_array_equal(answer_of(pickle.loads(stored), X), answer_of(model, X))


@subjects()
def test_a_pickle_from_a_newer_format_is_refused(subject):
    assert issubclass(subject.cls, Estimator)
    state = subject.make().__getstate__() | {"_format_version": FORMAT_VERSION + 1}
    with pytest.raises(ValueError, match="newer statblitz"):
        subject.make().__setstate__(state)


@subjects(lambda estimator: "random_state" in estimator.get_params())
@pytest.mark.parametrize("source", [np.random.default_rng, np.random.RandomState])
def test_generators_seed_a_fit(subject, source):
    X, y = subject.data()
    first, second = (subject.answer(X, y, params={"random_state": source(3)}) for _ in range(2))
    assert_array_equal(first, second)


@subjects()
def test_a_failed_fit_leaves_the_model_as_it_was(subject):
    """Otherwise the old coefficients would answer for the new columns."""
    X, y = subject.data()
    frame = pd.DataFrame(X).add_prefix("column_")
    spoilt = frame.iloc[:, ::-1].copy()
    spoilt.iloc[3, 1] = np.inf
    for model in (subject.make(), subject.make().fit(frame, y)):
        before = dict(vars(model))
        with pytest.raises(ValueError, match="infinity"):
            model.fit(spoilt, y)
        assert vars(model).keys() == before.keys()
        assert all(vars(model)[name] is value for name, value in before.items())
