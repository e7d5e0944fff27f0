import numpy as np
import pytest
from numpy.testing import assert_allclose

from statblitz.linear import GLM, DebiasedLasso, LinearRegression, MAPRegression
from statblitz.smoothing import SparseAdditiveRegressor

rng = np.random.default_rng(0)
X = np.c_[np.arange(1000) < 90, rng.normal(size=1000)]
y = 1.0 * (np.arange(1000) % 20 == 0) * (1 - X[:, 0])


def of_band(X, y):
    (band,) = SparseAdditiveRegressor(0.01).fit(X, y).confidence_bands(X, y, [0]).values()
    return band.stderr.sum()  # the two levels' deviations from their mean


ERRORS = {
    "least squares": lambda X, y: LinearRegression().fit(X, y).coef_table().stderr[1],
    "GLM": lambda X, y: GLM(alpha=0).fit(X, y).coef_table().stderr[1],
    "MAP": lambda X, y: MAPRegression().fit(X, y).covariance_[0, 0] ** 0.5,
    "debiased": lambda X, y: DebiasedLasso().fit(X, y).coef_table().stderr[0],
    "band": of_band,
}


@pytest.mark.parametrize("is_reference", [False, True])
@pytest.mark.parametrize("name", ERRORS)
def test_a_level_without_events_has_the_error_of_two(name, is_reference):
    found = ERRORS[name](np.c_[abs(is_reference - X[:, 0]), X[:, 1]], 1e3 * y)
    assert_allclose(found / 1e3, np.hypot((0.05 * 0.95 / 910) ** 0.5, 2**0.5 / 90), rtol=0.15)


@pytest.mark.parametrize(("size", "rate"), [(10, 0.05), (10, 0.2), (50, 0.02), (200, 0.02)])
@pytest.mark.parametrize("spending", [False, True])
def test_a_level_without_events_is_no_evidence(size, rate, spending):
    rng = np.random.default_rng(0)
    values = (rng.random((1000, 400)) < rate) * (1e3 * rng.exponential(size=(1000, 400)) if spending else 1)
    model = LinearRegression().fit(np.c_[np.arange(1000) < size], values)
    assert np.mean([model.coef_table(k).pvalue[1] < 0.05 for k in range(400)]) <= 0.08
    assert np.mean([model.summary(k).statistics["f_pvalue"] < 0.05 for k in range(100)]) <= 0.08


def test_the_errors_of_counted_events_are_those_of_repeated_rows():
    flag, events, counts = np.c_[[0, 0, 1]], np.array([0, 1, 0]), np.array([950, 50, 90])
    counted = LinearRegression(frequency_weights=True).fit(flag, events, counts).coef_table()
    repeated = LinearRegression().fit(flag.repeat(counts, 0), events.repeat(counts)).coef_table()
    assert_allclose(counted.stderr, repeated.stderr)
    # The reference level's error, and two events among 90 rows.
    assert_allclose(counted.stderr[1], np.hypot((0.05 * 0.95 / 1000) ** 0.5, 2**0.5 / 90), rtol=0.15)
