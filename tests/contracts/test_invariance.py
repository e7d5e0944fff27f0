"""Offsets, units, weights and degenerate data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from tests.contracts.discovery import subjects


def assert_same(actual, expected, tolerance=1e-6):
    assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def takes_weights(estimator):
    return has_fit_parameter(estimator, "sample_weight")


@subjects()
@pytest.mark.parametrize(("dtype", "offset", "tolerance"), [("float64", 1.7e9, 1e-6), ("float32", 1e5, 1e-4)])
def test_a_large_offset_does_not_matter(subject, dtype, offset, tolerance):
    X, y = subject.data()
    assert_same(subject.answer((X + offset).astype(dtype), y), subject.answer(X.astype(dtype), y), tolerance)


@subjects()
@pytest.mark.parametrize("factor", [2.0**-30, 2.0**30])
def test_units_of_x_do_not_matter(subject, factor):
    X, y = subject.data()
    params = subject.profile.rescaled(subject.make(), factor)
    assert_same(subject.answer(X * factor, y, params=params), subject.answer(X, y))


@subjects(is_regressor)
@pytest.mark.parametrize(("offset", "factor"), [(1.7e9, 1), (0, 2.0**-30), (0, 2.0**30)])
def test_offset_and_units_of_y_do_not_matter(subject, offset, factor):
    X, y = subject.data()
    y, params = np.round(1024 * y) / 1024, subject.profile.rescaled_y(subject.make(), factor)
    moved = subject.answer(X, offset + factor * y, params=params)
    assert_same((moved - offset) / factor, subject.answer(X, y))


@subjects(is_regressor)
@pytest.mark.parametrize("constant", [0.0, 0.1, 1.7e9])
def test_a_constant_response_is_predicted(subject, constant):
    X, y = subject.data()
    assert_allclose(subject.answer(X, np.full(len(y), constant)), constant, rtol=1e-12)


@subjects(is_regressor)
@pytest.mark.parametrize("factor", [2.0**-600, 2.0**600])
@pytest.mark.filterwarnings("ignore:overflow", "ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_response_whose_square_does_not_fit_is_right_or_refused(subject, factor):
    X, y = subject.data()
    expected, moved = subject.answer(X, y), subject.answer(X, y * 2**20) / 2**20
    if not np.allclose(moved, expected, atol=1e-4):
        pytest.skip("a parameter is in the units of y")
    try:
        assert_same(subject.answer(X, y * factor) / factor, expected, 1e-4)
    except ValueError as error:
        if "scale" not in str(error).lower():
            raise


@subjects()
def test_a_constant_column_changes_nothing(subject):
    X, y = subject.data()
    assert_same(subject.answer(np.column_stack([X, np.full(len(X), 0.1)]), y), subject.answer(X, y))


@subjects()
@pytest.mark.filterwarnings("ignore:The graph is not fully connected")
def test_copies_of_a_row_get_one_finite_answer(subject):
    X, y = subject.data()
    X, y = np.tile(X[:3], (40, 1)), np.tile(y[:3], 40)
    answers = subject.answer(X, y).reshape(40, 3, -1)
    assert np.isfinite(answers).all()
    assert_same(answers, np.broadcast_to(answers[0], answers.shape))


@subjects(takes_weights)
def test_integer_weights_equal_repeated_rows(subject):
    X, y = subject.data()
    counts = np.random.default_rng(1).integers(0, 4, len(X))
    repeated = subject.answer(X.repeat(counts, axis=0), y.repeat(counts), at=X)
    assert_same(subject.answer(X, y, sample_weight=counts), repeated)


@subjects(takes_weights)
def test_a_row_of_weight_zero_has_no_effect(subject):
    X, y = subject.data()
    weights = np.ones(len(X))
    weights[[0, 7]] = 0
    wild_X, wild_y = X.copy(), y.copy()
    wild_X[[0, 7]] = [[1e200], [-1e30]]
    wild_y[[0, 7]] = 1e200 if is_regressor(subject.make()) else y[[1, 8]]
    expected = subject.answer(X, y, sample_weight=weights)
    assert_same(subject.answer(wild_X, wild_y, at=X, sample_weight=weights), expected)


@subjects(
    lambda model: (
        takes_weights(model) and is_classifier(model) and get_tags(model).classifier_tags.multi_class
    )
)
@pytest.mark.parametrize("label", [0, 1, 2])
def test_a_whole_class_may_have_weight_zero(subject, label):
    X, y = subject.data()
    predicted = subject.make().fit(X, y, sample_weight=y != label).predict(X)
    assert label not in predicted
    assert (predicted == y)[y != label].all()


@subjects(takes_weights)
@pytest.mark.parametrize("bad", [-1, np.nan, np.inf])
def test_bad_weights_are_refused(subject, bad):
    X, y = subject.data()
    with pytest.raises(ValueError, match="sample_weight"):
        subject.make().fit(X, y, sample_weight=np.r_[bad, np.ones(len(X) - 1)])
