"""Gram matrices and statistics on the GPU, against NumPy and against the CPU. No size is a whole tile."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from statblitz._gram.kernel import Kernel
from statblitz._gram.matrix import variable_matrix
from statblitz.kernels import gram, gram_operator, hsic, hsic_test, mmd, mmd_test

pytestmark = pytest.mark.usefixtures("cupy")

KERNELS = [
    *map(Kernel, ["rbf", "laplacian", "linear", "cosine", "polynomial", "distance", "delta"]),
    *(Kernel("matern", nu=nu) for nu in (0.5, 1.5, 2.5)),
]
TOLERANCES = [(np.float64, 1e-10), (np.float32, 1e-5)]


def pair(n=203, d=3, link=0.5, seed=0):
    x, noise = np.random.default_rng(seed).normal(size=(2, n, d))
    return x, link * x**2 + noise


def mixed(n=150):
    x, y = pair(n)
    frame = pd.DataFrame({"a": x[:, 0], "b": np.where(x[:, 1] > 1, np.nan, x[:, 1])})
    return frame.assign(level=np.where(x[:, 2] > 0, "high", "low")), y


def assert_close(found, expected, tolerance=1e-10):
    assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def assert_same(function, *data, tolerance=1e-10, **options):
    found, expected = (function(*data, device=device, **options) for device in ("cuda", "cpu"))
    if hasattr(found, "pvalue"):
        assert (found.method, found.pvalue) == (expected.method, pytest.approx(expected.pvalue, rel=1e-6))
        found, expected = found.statistic, expected.statistic
    assert np.asarray(found).dtype == np.asarray(expected).dtype
    assert_close(found, expected, tolerance)


@pytest.mark.parametrize(("n", "m", "d"), [(1, 1, 1), (63, 65, 1), (64, 128, 16), (401, 3, 17), (5, 450, 40)])
def test_gram_is_the_formula(n, m, d, small_launches):
    x, y = pair(n, d)[0] + 1e8, pair(m, d)[1] + 1e8
    expected = np.exp(-0.3 * cdist(x, y, "sqeuclidean"))
    assert_allclose(gram(x, y, gamma=0.3, device="cuda"), expected, rtol=1e-13)


def test_gram_is_exactly_symmetric_with_a_unit_diagonal_and_no_negative_tail():
    values = gram(pair()[0], gamma=300, device="cuda")
    assert_array_equal(values, values.T)
    assert (values.diagonal() == 1).all()
    assert values.min() == 0


@pytest.mark.parametrize("kernel", [*KERNELS, Kernel("sigmoid")], ids=lambda kernel: kernel.name)
def test_every_kernel(kernel):
    x, y = (values.round() if kernel.name == "delta" else values for values in pair())
    assert_same(gram, x, y[:70], kernel=kernel, center=True)
    if kernel.name != "sigmoid":
        assert_same(hsic, x, y, kernel=kernel, estimator="unbiased")
        assert_same(mmd, x, y[:70], kernel=kernel)


def test_hsic_is_the_trace(small_launches):
    x, y = pair(450, 20)
    centering = np.eye(450) - 1 / 450
    first, second = (centering @ np.exp(-0.02 * cdist(v, v, "sqeuclidean")) for v in (x, y))
    assert_close(hsic(x, y, gamma=0.02, device="cuda"), np.trace(first @ second) / 449**2)


@pytest.mark.parametrize(("dtype", "tolerance"), TOLERANCES)
@pytest.mark.parametrize("gamma", [None, 1e-3, 0.2, 50.0])
@pytest.mark.parametrize("kind", ["plain", "offset", "independent", "ties", "outlier", "two places", "wide"])
def test_awkward_data(kind, gamma, dtype, tolerance):
    x, y = pair(d=100 if kind == "wide" else 3, link=0 if kind == "independent" else 0.5)
    offset = 1e9 if dtype == np.float64 else 1e4
    shift = {"offset": offset, "outlier": offset * np.eye(203, 1), "two places": offset * (x[:, :1] > 0)}
    x, y = ((v.round() if kind == "ties" else v + shift.get(kind, 0)).astype(dtype) for v in (x, y))
    for function in gram, hsic:
        assert_same(function, x, y, gamma=gamma, tolerance=tolerance)
    assert_same(mmd, x, y[:90], gamma=gamma, estimator="biased", tolerance=tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), TOLERANCES)
@pytest.mark.parametrize("kind", ["independent", "ties", "heavy tails"])
def test_many_rows_whose_sums_nearly_cancel(kind, dtype, tolerance):
    x, y = pair(20_011, 2 if kind == "ties" else 8, link=0)
    if kind != "independent":
        x, y = (x.round(), y.round()) if kind == "ties" else (x**3, y**3)
    x, y = x.astype(dtype) + 1000, y.astype(dtype) + 1000
    assert_same(hsic, x, y, tolerance=tolerance)
    assert_same(mmd, x, y[:7001], estimator="biased", tolerance=tolerance)
    assert hsic(x, y, device="cuda") == hsic(x, y, device="cuda")


@pytest.mark.parametrize("kernel", [None, "rbf"])
def test_text_and_gaps(kernel):
    frame, y = mixed()
    assert_same(hsic, frame, y, kernel=kernel)
    assert_same(hsic, frame["level"], y, kernel=kernel)
    assert_same(mmd, frame[:60], frame[60:], kernel=kernel)
    assert_same(hsic_test, frame, y, kernel=kernel, n_permutations=9, bandwidths=[1], random_state=0)
    assert_same(gram, frame.dropna())


def test_constant_columns_and_rare_flags():
    x, y = pair()
    x[:, 0], x[:, 1] = 7, np.arange(203) == 5
    assert_same(hsic, x, y)
    assert hsic(np.ones(203), y, device="cuda") == 0


@pytest.mark.parametrize(
    "options",
    [
        {"n_permutations": 29},
        {"n_permutations": 29, "bandwidths": [0.01, 2]},
        {"method": "gamma"},
        {"method": "low-rank"},
        {"block_length": 5},
    ],
    ids=str,
)
@pytest.mark.parametrize("test", [hsic_test, mmd_test])
def test_tests_draw_the_same_permutations(test, options, small_launches):
    x, y = pair(link=0.05)
    assert_same(test, x, y, random_state=0, **options)


def test_ties_between_permutations_stay_ties():
    x, y = (np.sign(values[:, :2]) for values in pair(21, link=0))
    assert_same(hsic_test, x, y, random_state=0, n_permutations=299)
    assert_same(mmd_test, x, y, random_state=0)


def test_linear_time_mmd():
    assert_same(mmd_test, *pair(), method="linear", random_state=0)
    assert_same(mmd, *pair(), estimator="linear", random_state=0)


@pytest.mark.parametrize("width", [1, 3, 8, 13, 40])
def test_operator(width, cupy, small_launches):
    x, y = pair(401)[0] + 1e7, pair(230)[1] + 1e7
    operator, expected = gram_operator(x, y, center=True, device="cuda"), gram(x, y, center=True)
    right, left = pair(230, width)[0], pair(401, width)[0]
    assert_close(operator @ right, expected @ right)
    assert_close(operator.T @ left, expected.T @ left)
    assert_close((operator @ cupy.asarray(right)).get(), expected @ right)
    assert_close((operator @ cupy.asarray(right[:, 0])).get(), expected @ right[:, 0])
    with pytest.raises(ValueError, match="must have 230 rows"):
        operator @ cupy.asarray(left)


@pytest.mark.parametrize("kernel", ["rbf", "polynomial"])
def test_many_columns(kernel, small_launches):
    (x, y), factor = pair(401, 130), pair(230, 30)[0]
    assert_same(hsic, x, y[:, :20], kernel=kernel)
    assert_same(hsic, y[:, :20], x, kernel=kernel)
    assert_same(hsic_test, x, y, kernel=kernel, n_permutations=5, random_state=0)
    assert_same(gram, x, y[:230], kernel=kernel)
    operator, expected = gram_operator(x, y[:230], kernel, device="cuda"), gram(x, y[:230], kernel)
    for width in 2, 30:
        assert_close(operator @ factor[:, :width], expected @ factor[:, :width])


def test_every_sum_of_the_seam(small_launches):
    frame, y = mixed(333)
    weights, orders = y[:, 0], np.random.default_rng(0).permuted(np.tile(np.arange(333), (3, 1)), axis=1)
    a, b = (variable_matrix(data, "X", Kernel(), on_gpu=True).plus(weights, weights) for data in (frame, y))
    first, second = (dataclasses.replace(matrix, offsets=None).dense() for matrix in (a, b))
    first, second = (values + weights + weights[:, None] for values in (first, second))
    sums = a.pair_sums(b)
    assert_close(sums.products, [[np.vdot(u, v) for u in (first, second)] for v in (first, second)])
    assert_close(sums.row_sums, [first.sum(axis=1), second.sum(axis=1)])
    assert_close(a.diagonal(), first.diagonal())
    assert_close(b.permuted_sums(a, orders), [np.vdot(second, first[p][:, p]) for p in orders])
    part = first[:, :70]
    assert_close(
        a.take(slice(None), slice(70)).normal_times(weights, weights[:70]),
        part.T @ (weights * (part @ weights[:70])),
    )


def test_a_precomputed_kernel_is_refused():
    with pytest.raises(ValueError, match="nothing to compute"):
        hsic(np.eye(5), np.eye(5), kernel="precomputed", device="cuda")
