import warnings

import cvxpy as cp
import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp
import sklearn.linear_model
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from statblitz.linear import ElasticNet, Lasso, enet_path, lasso_path
from tests.interruption import assert_interruptible
from tests.linear.problems import LAYOUTS, base, correlated, spectra
from tests.oracles.linear import kkt_violation, objective


@pytest.mark.parametrize("seed", range(60))
def test_kkt_conditions_hold_on_random_problems(seed, simd_level):
    rng = np.random.default_rng(seed)
    n, p = rng.choice([3, 17, 60, 300]), rng.choice([1, 7, 90, 400])
    X, y = correlated(n, p, seed, rng.choice([0, 0.95]), density=rng.choice([0.2, 1]))
    X = (X * rng.choice([0.1, 1, 10], p)).astype(rng.choice(["float32", "float64"]))
    weights = rng.integers(0, 4, n) + np.eye(n)[0] if rng.random() < 0.5 else None
    factors = rng.choice([0, 0.5, 1, 3], p, p=[0.02, 0.28, 0.4, 0.3]) if rng.random() < 0.5 else np.ones(p)
    ratio, positive, intercept = rng.choice([1, 1, 0.5, 0]), rng.random() < 0.3, rng.random() < 0.7
    alpha = 10 ** rng.uniform(-3, 0)
    model = ElasticNet(
        alpha, l1_ratio=ratio, positive=positive, fit_intercept=intercept, penalty_factor=factors
    )
    model.set_params(tol=1e-14).fit(LAYOUTS[rng.choice(list(LAYOUTS))](X), y, sample_weight=weights)

    assert model.coef_.dtype == X.dtype
    assert not positive or model.coef_.min() >= 0
    coef, l1, l2 = model.coef_.astype(float), alpha * ratio * factors, alpha * (1 - ratio) * factors
    violation = kkt_violation(X.astype(float), y, coef, model.intercept_, l1, l2, weights, positive)
    assert violation < (1e-4 if X.dtype == np.float32 else 1e-7)
    if intercept:
        assert abs(np.average(y - X @ coef - model.intercept_, weights=weights)) < 1e-9


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("l1_ratio", [1, 0.3])
@pytest.mark.parametrize("shape", [(40, 1500), (2500, 40), (300, 1100)])
def test_every_point_of_a_path_is_optimal(layout, l1_ratio, shape):
    X, y = correlated(*shape, density=0.1 if "cs" in layout else 1)
    alphas, coefs, _ = enet_path(LAYOUTS[layout](X), y, l1_ratio=l1_ratio, alphas=20, eps=0.03, tol=1e-13)
    assert not coefs[:, 0].any()
    assert alphas[0] == pytest.approx(np.abs(X.T @ y).max() / len(y) / l1_ratio)
    for alpha, coef in zip(alphas, coefs.T, strict=True):
        assert kkt_violation(X, y, coef, 0, alpha * l1_ratio, alpha * (1 - l1_ratio)) < 1e-6


@pytest.mark.parametrize("layout", ["rows", "csc"])
@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_gap_bounds_the_distance_from_the_optimum(layout, l1_ratio):
    X, y = correlated(150, 600, correlation=0.9)
    factors = np.r_[0, 0, np.ones(598)]
    settings = {"alpha": 0.02, "l1_ratio": l1_ratio, "penalty_factor": factors}

    def value(model):
        return objective(
            X, y, model.coef_, model.intercept_, 0.02 * l1_ratio * factors, 0.02 * (1 - l1_ratio) * factors
        )

    best = value(ElasticNet(**settings, tol=1e-13).fit(X, y))
    for stop in ({"max_iter": 1}, {"max_iter": 3}, {"tol": 1e-2}, {"tol": 1e-4}):
        model = ElasticNet(**settings, **stop).fit(LAYOUTS[layout](X), y)
        assert -1e-12 <= value(model) - best <= model.dual_gap_ + 1e-12
        assert model.dual_gap_ <= stop.get("tol", np.inf) * y.var()


def test_an_unfinished_fit_warns():
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        assert Lasso(1e-3, max_iter=1).fit(*correlated(100, 500)).n_iter_ == 1


def test_matches_a_generic_convex_solver():
    X, y = correlated(50, 20)
    weights, factors = np.linspace(0, 2, 50), np.linspace(0, 2, 20)
    scales = np.sqrt(np.cov(X.T, aweights=weights, bias=True).diagonal())
    b, c = cp.Variable(20), cp.Variable()
    scaled = cp.multiply(scales, b)
    penalty = factors @ (0.6 * cp.abs(scaled) + 0.2 * cp.square(scaled))
    cp.Problem(cp.Minimize(weights @ cp.square(y - X @ b - c) / (2 * weights.sum()) + 0.1 * penalty)).solve(
        "CLARABEL"
    )
    model = ElasticNet(0.1, l1_ratio=0.6, penalty_factor=factors, standardize=True).fit(X, y, weights)
    assert_allclose(np.r_[model.coef_, model.intercept_], np.r_[b.value, c.value], atol=1e-5)


@pytest.mark.parametrize("shape", [(60, 400), (200, 100)])
@pytest.mark.parametrize("l1_ratio", [1, 0.9])
def test_spectra_converge(shape, l1_ratio):
    X, y = spectra(*shape)
    alphas, coefs, _ = enet_path(X, y, l1_ratio=l1_ratio, eps=1e-6, alphas=30, fit_intercept=True, tol=1e-9)
    cold = ElasticNet(alphas[-1], l1_ratio=l1_ratio, tol=1e-9).fit(X, y)
    for coef in (coefs[:, -1], cold.coef_):
        l1, l2 = alphas[-1] * l1_ratio, alphas[-1] * (1 - l1_ratio)
        assert kkt_violation(X - X.mean(axis=0), y - y.mean(), coef, 0, l1, l2) < 1e-3 * l1


@pytest.mark.parametrize("layout", ["rows", "csc"])
def test_hundreds_of_near_copies_converge(layout):
    X, y = np.linspace(0, 1, 400)[:, None] ** np.arange(700), np.random.default_rng(1).normal(size=400)
    model = Lasso(1e-4, standardize=True, tol=1e-8, max_iter=100).fit(LAYOUTS[layout](X), y)
    assert kkt_violation(X, y, model.coef_, model.intercept_, 1e-4 * X.std(axis=0)) < 1e-8


def test_no_penalty_gives_least_squares_or_nonnegative_least_squares():
    X, y = correlated(300, 120, correlation=0.99)
    assert_allclose(
        Lasso(0, fit_intercept=False).fit(X, y).coef_, np.linalg.lstsq(X, y, rcond=None)[0], atol=1e-7
    )
    nonnegative = Lasso(0, fit_intercept=False, positive=True).fit(X, y)
    assert_allclose(nonnegative.coef_, scipy.optimize.nnls(X, y)[0], atol=1e-7)


@pytest.mark.parametrize("factor", [1e-9, 1e-5, 1e9])
def test_units_of_y_do_not_matter(factor):
    X, y = base()
    assert_allclose(
        Lasso(0.1 * factor).fit(X, y * factor).coef_, Lasso(0.1).fit(X, y).coef_ * factor, rtol=1e-9
    )


def test_standardizing_removes_the_units_of_each_column():
    X, y = base()
    units = 10.0 ** np.array([-9, 9, 0, 3, -3, 6])
    model = ElasticNet(0.1, standardize=True)
    assert_allclose(model.fit(X * units, y).coef_ * units, model.fit(X, y).coef_, rtol=1e-9)


def test_a_duplicated_column_changes_no_prediction_and_shares_under_l2():
    X, y = base()
    doubled = X[:, [0, 1, 2, 3, 4, 5, 0]]
    for alpha in (0, 0.1):
        assert_allclose(
            Lasso(alpha).fit(doubled, y).predict(doubled), Lasso(alpha).fit(X, y).predict(X), atol=1e-8
        )
    coef = ElasticNet(0.1).fit(doubled, y).coef_
    assert coef[0] == pytest.approx(coef[6])


def test_a_timestamp_in_a_sparse_matrix_is_centred_exactly():
    X, y = correlated(200, 30, density=0.2)
    X[:, 0] = np.round(16 * y + 5 * np.sin(np.arange(200))) / 16
    shifted = X + 1.7e9 * np.eye(30)[0]
    assert_allclose(Lasso(0.01).fit(sp.csc_array(shifted), y).coef_, Lasso(0.01).fit(X, y).coef_, atol=1e-8)


def test_penalty_factor_frees_and_excludes_columns_from_the_start_of_a_path():
    X, y = base()
    _, coefs, _ = lasso_path(X, y, penalty_factor=[np.inf, 0, 1, 1, 1, 1])
    assert not coefs[0].any()
    assert_allclose(coefs[:, 0], np.eye(6)[1] * (X[:, 1] @ y) / (X[:, 1] @ X[:, 1]))
    assert np.count_nonzero(coefs[:, 1]) == 2


def test_a_warm_start_from_the_solution_takes_one_iteration():
    X, y = correlated(100, 500)
    model = Lasso(0.01, warm_start=True, tol=1e-10).fit(X, y)
    coef, cold_iterations = model.coef_.copy(), model.n_iter_
    assert model.fit(X, y).n_iter_ == 1 < cold_iterations
    assert_allclose(model.coef_, coef, atol=1e-8)
    with pytest.raises(ValueError, match="warm_start"):
        model.fit(X[:, :9], y)


@pytest.mark.parametrize("p", [6, 300])
def test_several_targets_are_fitted_independently(p):
    X, y = correlated(50, p)
    targets = np.column_stack([y, X[:, 1] - y, np.ones(50)])
    model = Lasso(0.1, tol=1e-12).fit(X, targets)
    with warnings.catch_warnings(action="ignore"):  # scikit-learn 1.6 warns of the constant target's gap of 0
        theirs = sklearn.linear_model.Lasso(0.1, tol=1e-12, max_iter=10**5).fit(X, targets)
    assert_allclose(model.coef_, theirs.coef_, atol=1e-7)
    assert_allclose(model.predict(X), theirs.predict(X), atol=1e-7)
    assert model.dual_gap_.shape == (3,)
    assert_array_equal(model.sparse_coef_.toarray(), model.coef_)


def test_a_path_for_several_targets_ends_at_least_squares():
    X, y = correlated(60, 5)
    targets = np.column_stack([y, np.random.default_rng(0).normal(size=60)])
    _, coefs, gaps = lasso_path(X, targets, alphas=[0.1, 0], tol=1e-10)
    assert_allclose(coefs[..., -1], np.linalg.lstsq(X, targets, rcond=None)[0].T, atol=1e-8)
    assert gaps[-1] < 1e-8


@pytest.mark.parametrize("n_targets", [None, 1, 11])
@pytest.mark.parametrize("l1_ratio", [1, 0.5])
@pytest.mark.parametrize("layout", ["rows", "csc"])
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_paths_equal_those_of_scikit_learn(n_targets, l1_ratio, layout):
    X, y = correlated(60, 15)
    if n_targets:
        y = y[:, None] + X[:, :n_targets]
    settings = {"l1_ratio": l1_ratio, "tol": 1e-14, "max_iter": 10**5}
    ours, theirs = (
        enet_path(LAYOUTS[layout](X), y, **settings),
        sklearn.linear_model.enet_path(X, y, **settings),
    )
    assert_allclose(ours[0], theirs[0])
    assert_allclose(ours[1], theirs[1], atol=1e-6)
    restarted = enet_path(
        X, y, alphas=ours[0][-1:], coef_init=ours[1][..., -1], return_n_iter=True, **settings
    )
    assert restarted[3][0] <= 1


@pytest.mark.parametrize("layout", ["rows", "columns", "csc"])
@pytest.mark.parametrize("shape", [(9000, 150), (200, 5000), (1000, 830)])
def test_large_paths_have_the_same_bits_at_any_thread_count(layout, shape):
    X, y = correlated(*shape, density=0.05 if layout == "csc" else 1)
    paths = []
    for n_threads in (1, 3):
        with threadpool_limits(n_threads, user_api="statblitz"):
            paths.append(lasso_path(LAYOUTS[layout](X), y, eps=0.05, fit_intercept=True))
    assert_array_equal(paths[0][1], paths[1][1])
    alphas, coefs, _ = paths[0]
    assert kkt_violation(X - X.mean(axis=0), y - y.mean(), coefs[:, -1], 0, alphas[-1]) < 0.05 * alphas[-1]


def test_ctrl_c_stops_a_path():
    X, y = correlated(1000, 1500)
    assert_interruptible(lambda: enet_path(X, y, alphas=np.geomspace(1e-3, 1e-6, 100_000), tol=0))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: Lasso(-1).fit(X, y), "alpha must be at least 0"),
        (lambda X, y: Lasso(penalty_factor=[1, 2]).fit(X, y), "each of the 6 terms"),
        (lambda X, y: Lasso(penalty_factor=-np.ones(6)).fit(X, y), "non-negative"),
        (lambda X, y: Lasso().fit(X, y[1:]), "X has 80 rows and y has 79"),
        (lambda X, y: Lasso().fit(X, np.r_[y[1:], np.nan]), "y contains NaN at row 79"),
        (lambda X, y: Lasso().fit(X, ["a"] * 80), "y must hold numbers"),
        (lambda X, y: Lasso().fit(X * 1e200, y), "column 0 of X is too large"),
        (lambda X, y: Lasso().fit(X, y * 1e200), "y is too large"),
        (lambda X, y: enet_path(X, y, l1_ratio=0), "give a list of alphas"),
        (lambda X, y: lasso_path(X, y, alphas=[]), "alphas"),
        (lambda X, y: lasso_path(X, y, coef_init=[1]), "coef_init"),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(*base())


@pytest.mark.parametrize("layout", ["rows", "columns"])
@pytest.mark.parametrize("weights", [None, np.arange(17_000) % 3, np.arange(17_000) < 1000])
def test_float32_products_of_tall_data_keep_the_answer(layout, weights, simd_level):
    X, y = correlated(17_000, 70)
    X = LAYOUTS[layout]((X * np.geomspace(0.1, 10, 70) + 1000).astype(np.float32))
    rounded, exact = (Lasso(0.001).fit(Z, y, sample_weight=weights) for Z in (X, X.astype(float)))
    assert_allclose(rounded.coef_, exact.coef_, 0, 1e-5)
    assert not np.array_equal(rounded.coef_, exact.coef_.astype(np.float32))


@pytest.mark.parametrize(("copy_noise", "unit", "tol"), [(0.01, 1, 1e-4), (1, 1e18, 1e-4), (1, 1, 1e-5)])
def test_float32_products_are_not_used_where_their_rounding_could_show(copy_noise, unit, tol):
    X, y = correlated(17_000, 70)
    X[:, 1] = X[:, 0] + copy_noise * X[:, 1]
    X = (X * unit).astype(np.float32)
    single, double = (Lasso(0.001 * unit, tol=tol).fit(Z, y).coef_ for Z in (X, X.astype(float)))
    assert_array_equal(single, double.astype(np.float32))
