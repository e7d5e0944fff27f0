import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from scipy.stats import chi2

from statblitz import robust
from statblitz.linear import LinearRegression
from tests.interruption import assert_interruptible
from tests.shared_data import read_reference, read_table

HIGH_BREAKDOWN = [
    robust.SEstimator,
    robust.MMEstimator,
    robust.LeastTrimmedSquares,
    robust.LeastMedianSquares,
]


def seeded(cls, **params):
    return cls(**params) if cls is robust.MEstimator else cls(random_state=0, **params)


def reference(name, index):
    case = read_reference(name)["cases"][index]
    table = read_table(case["data"])
    return case, table.drop(columns=case["y"]), table[case["y"]]


def problem(n, p, bad=0.2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    y = X.sum(axis=1) + rng.normal(size=n)
    X[: int(bad * n), 0] += 10
    y[: int(bad * n)] -= 30
    return X, y


@pytest.mark.parametrize("index", range(6))
@pytest.mark.parametrize(("psi", "key"), [("huber", "huber"), ("tukey", "bisquare")])
def test_m_matches_rlm(index, psi, key):
    case, X, y = reference("rlm", index)
    model = robust.MEstimator(psi, covariance_type="hessian").fit(X, y)
    table = model.coef_table()
    assert_allclose(
        [*table.estimate, *table.stderr, model.scale_],
        [*case[key]["coef"], *case[key]["se"], case[key]["scale"]],
        rtol=1e-6,
    )


@pytest.mark.parametrize("index", range(6))
def test_mm_matches_lmrob(index, simd_level):
    case, X, y = reference("lmrob_mm", index)
    model = seeded(robust.MMEstimator, covariance_type="lmrob").fit(X, y)
    assert_allclose([*model.coef_table().estimate, model.scale_], [*case["coef"], case["scale"]], rtol=1e-7)
    assert_allclose(model.coef_table().stderr, case["se"], rtol=1e-5)
    assert_allclose(model.weights_, case["weights"], atol=1e-7)
    assert_allclose(seeded(robust.SEstimator).fit(X, y).coef_table().estimate, case["s_coef"], rtol=1e-6)
    if case["name"] == "hbk":
        assert_array_equal(np.flatnonzero(model.outliers_), range(10))
        assert_array_equal(np.flatnonzero(seeded(robust.GMEstimator).fit(X, y).distances_ > 4), range(14))


@pytest.mark.parametrize("index", range(6))
def test_lms_and_lts_match_or_beat_r(index):
    case, X, y = reference("lms_lts", index)
    for key in {"lms", "lts", "ltsReg", "lts_all_subsets"} & set(case):
        model = seeded(
            robust.LeastMedianSquares if key == "lms" else robust.LeastTrimmedSquares, h=case[key]["h"]
        ).fit(X, y)
        squares = np.sort((y - model.predict(X)) ** 2)[: model.h_]
        assert model.objective_ == pytest.approx(squares[-1] if key == "lms" else squares.sum())
        assert model.objective_ <= case[key]["objective"] * (1 + 1e-9), key


def test_lts_finds_the_best_subset():
    X, y = problem(12, 2)
    A = np.column_stack([X, np.ones(12)])
    best = min(
        np.linalg.lstsq(A[list(rows)], y[list(rows)], rcond=None)[1][0]
        for rows in itertools.combinations(range(12), 8)
    )
    assert seeded(robust.LeastTrimmedSquares).fit(X, y).objective_ == pytest.approx(best)


@pytest.mark.parametrize("weighting", [None, "mallows", "schweppe"])
@pytest.mark.parametrize("psi", ["huber", "andrews"])
def test_estimating_equations_hold(weighting, psi):
    X, y = problem(80, 2, 0.05)
    model = (
        seeded(robust.GMEstimator, weighting=weighting, psi=psi) if weighting else robust.MEstimator(psi)
    ).fit(X, y)
    r = y - model.predict(X)
    assert model.scale_ == pytest.approx(np.median(np.abs(r)) / 0.6745)
    v = np.minimum(1, chi2.ppf(0.975, 2) / model.distances_**2) if weighting else 1
    u = r / model.scale_ / (v if weighting == "schweppe" else 1)
    scores = u.clip(-1.345, 1.345) if psi == "huber" else np.sin(u / 1.339) * (np.abs(u) < 1.339 * np.pi)
    assert_allclose(v * scores @ np.column_stack([X, np.ones(80)]), 0, atol=1e-6)


@pytest.mark.parametrize("cls", [robust.MEstimator, robust.GMEstimator, *HIGH_BREAKDOWN])
@pytest.mark.parametrize(("seed", "factor"), [(1, 1e-9), (2, -3), (3, 1e9)])
def test_regression_scale_and_affine_equivariance(cls, seed, factor):
    X, y = problem(50, 3, 0.1, seed)
    rng = np.random.default_rng(seed)
    Z, trend = X @ rng.normal(size=(3, 3)) * 100 + 7, X @ rng.normal(size=3) * 10 + 5
    plain, moved = seeded(cls).fit(X, y), seeded(cls).fit(Z, factor * (y + trend))
    assert_allclose(moved.predict(Z) / factor - trend, plain.predict(X), atol=1e-6)
    assert moved.scale_ / abs(factor) == pytest.approx(plain.scale_)


@pytest.mark.parametrize("cls", [robust.MEstimator, robust.GMEstimator])
def test_a_response_that_mostly_copies_a_dummy_is_an_exact_fit(cls):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(90, 6)) + 8 * np.eye(3, 6)[np.arange(90) % 3]
    X, y = Z > 0.1, Z @ [3, 0, -2, 0, 0, 1] > 0.1
    model = seeded(cls).fit(X, y)
    assert_allclose([model.intercept_, *model.coef_, model.scale_], np.eye(8)[1], atol=1e-12)
    assert model.exact_fit_
    assert model.outliers_.tolist() == (y != X[:, 0]).tolist()


@pytest.mark.parametrize("cls", [robust.MEstimator, robust.GMEstimator, *HIGH_BREAKDOWN])
def test_an_exact_line_with_three_rows_moved(cls):
    x = np.arange(20)[:, None] / 7
    y = 0.3 + 1.1 * x[:, 0] + 5 * (np.arange(20) > 16)
    model = seeded(cls).fit(x, y)
    assert_allclose([model.intercept_, *model.coef_, model.scale_], [0.3, 1.1, 0])
    assert model.exact_fit_
    assert "Exact fit: scale 0; 3 of 20" in model.summary()


@pytest.mark.parametrize("cls", [robust.GMEstimator, *HIGH_BREAKDOWN])
@pytest.mark.parametrize("n", [60, 1500])
def test_rare_dummies_ties_and_a_duplicated_column(cls, n):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 5, n)
    X = np.column_stack([x, np.arange(n)[:, None] // 3 == np.arange(8), x])
    effects = np.r_[1, 10 * np.arange(1, 9), 0]
    model = seeded(cls).fit(X, X @ effects + 0.1 * rng.normal(size=n) + 20 * (np.arange(n) >= n - 4))
    assert_allclose(model.coef_, effects, atol=0.5)
    assert model.outliers_[-4:].all()


@pytest.mark.parametrize("cls", HIGH_BREAKDOWN)
def test_large_data_and_huge_leverage(cls):
    X, y = problem(2000, 10, 0.3)
    X[:5, 1] = 1e12
    model = seeded(cls).fit(X, y)
    assert_allclose(model.coef_, 1, atol=0.3)
    assert model.outliers_[:600].all()


def test_intervals_cover_and_mm_is_efficient():
    models = [
        LinearRegression(),
        seeded(robust.MMEstimator, n_init=10),
        seeded(robust.GMEstimator),
        robust.MEstimator(),
    ]
    samples = [problem(120, 2, 0, seed) for seed in range(150)]
    errors = []
    for model in models:
        tables = [model.fit(*sample).coef_table() for sample in samples]
        limits = np.array([table.conf_int()[1:] for table in tables])
        assert 0.9 < np.mean((limits[..., 0] < 1) & (limits[..., 1] > 1)) < 0.985
        errors.append(np.mean([(table.estimate[1:] - 1) ** 2 for table in tables]))
    assert 0.87 < errors[0] / errors[1] < 1.02


def test_breakdown_points():
    X, y = problem(40, 1, 0)
    share = lambda model, kind: robust.breakdown_point(model, X, y, outliers=kind, random_state=0)  # noqa: E731
    assert share(LinearRegression(), "y") == share(robust.MEstimator(), "x") == 1 / 40
    assert share(robust.MEstimator(), "y") > 0.15
    assert 0.45 <= share(robust.MMEstimator(), "x") <= 0.525


def test_sensitivity_is_linear_bounded_or_redescending():
    X, y = problem(40, 1, 0)
    plain, huber, mm = (
        robust.sensitivity_curve(model, X, y, [[0.5]], [1e3, 2e3])
        for model in (LinearRegression(), robust.MEstimator(), robust.MMEstimator())
    )
    assert plain[1] == pytest.approx(2 * plain[0], rel=0.01)
    assert huber[1] == pytest.approx(huber[0])
    assert abs(mm[1]) < 0.2 * huber[1]


def test_plot_and_summary_use_the_data():
    X, y = problem(50, 2)
    frame = pd.DataFrame(X, columns=["dose", "age"])
    model = seeded(robust.MMEstimator).fit(frame, y)
    points = model.plot_outliers(frame, y).collections[0].get_offsets()
    assert_allclose(points[:, 1], (y - model.predict(frame)) / model.scale_)
    assert points[:10, 0].min() > points[10:, 0].max()
    assert "dose" in model.summary()


def test_the_search_can_be_interrupted():
    assert_interruptible(lambda: robust.MMEstimator(n_init=10**12).fit(*problem(100, 3)))


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_lms_tells_close_minima_apart_whatever_the_seed(seed):
    case, X, y = reference("lms_lts", 1)
    model = robust.LeastMedianSquares(case["lms"]["h"], random_state=seed).fit(X, y)
    assert model.objective_ <= case["lms"]["objective"]


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_standard_errors_do_not_overflow_or_vanish(unit):
    X, y = problem(50, 3)
    plain, scaled = (robust.MEstimator().fit(X, factor * y).coef_table().stderr for factor in (1, unit))
    assert_allclose(scaled / unit, plain, rtol=1e-6)


@pytest.mark.parametrize(("n", "rounded"), [(60, False), (60, True), (600, False)])
def test_lms_ends_on_the_minimax_fit_of_the_rows_that_it_covers(n, rounded):
    X, y = problem(n, 4)
    X, y = (X.round(), (3 * y).round()) if rounded else (X, y)
    model = seeded(robust.LeastMedianSquares, n_init=20).fit(X, y)
    rows = np.argsort(np.abs(y - model.predict(X)))[: model.h_]
    design = np.c_[np.ones(model.h_), X[rows]]
    sides = np.c_[np.r_[design, -design], -np.ones(2 * model.h_)]
    width = linprog(np.eye(6)[-1], sides, np.r_[y[rows], -y[rows]], bounds=(None, None)).fun
    assert model.objective_ == pytest.approx(width**2, rel=1e-9)


@pytest.mark.parametrize("kind", [robust.MMEstimator, robust.LeastTrimmedSquares])
def test_the_robust_r_squared_is_that_of_the_clean_rows(kind):
    x, noise = np.random.default_rng(0).normal(size=(2, 1500))
    y = 1e6 + 2 * x + noise + 100 * (np.arange(1500) < 30)
    figures = kind(random_state=0).fit(x[:, None], y).summary().statistics
    assert figures["r_squared"] == pytest.approx(4 / 5, abs=0.025)
    assert figures["df_residual"] == 1498


@pytest.mark.parametrize("cls", [robust.MMEstimator, robust.LeastTrimmedSquares])
def test_a_group_of_outliers_is_found_where_no_random_start_is_clean(cls):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 40))
    y = X.sum(axis=1) + rng.normal(size=600)
    X[:120, 0] += 10
    y[:120] -= 20
    assert cls(n_init=20, random_state=0).fit(X, y).outliers_[:120].all()


@pytest.mark.parametrize("n_bad", [120, 210])
@pytest.mark.parametrize("cls", [robust.MMEstimator, robust.LeastTrimmedSquares])
def test_a_tight_group_of_outliers_does_not_hold_the_search(cls, n_bad):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 40))
    y = X.sum(axis=1) + rng.normal(size=600)
    X[:n_bad] = 0.3 * X[:n_bad] + 5 * np.eye(40)[0]
    y[:n_bad] = rng.normal(60, 0.3, n_bad)
    model = cls(n_init=20, random_state=0).fit(X, y)
    assert model.outliers_[:n_bad].all()
    assert_allclose(model.coef_, 1, atol=0.5)


@pytest.mark.parametrize(
    ("kind", "n", "p", "share", "shift"),
    [
        (robust.MMEstimator, 200, 3, 0.1, 6),
        (robust.MMEstimator, 3000, 12, 0.25, 15),
        (robust.SEstimator, 200, 3, 0.35, 12),
        (robust.LeastTrimmedSquares, 200, 3, 0.35, 12),
        (robust.LeastMedianSquares, 200, 3, 0.35, 12),
    ],
)
def test_leverage_points_that_a_plane_can_hold_do_not_tilt_the_fit(kind, n, p, share, shift):
    rng, bad = np.random.default_rng(2), np.arange(n) < share * n
    X = rng.normal(size=(n, p))
    y = X.sum(axis=1) + rng.normal(size=n)
    X[bad, 0] += shift
    assert kind(random_state=0, screen_leverage=False).fit(X, y).coef_[0] < 0.5
    model, clean = kind(random_state=0).fit(X, y), kind(random_state=0).fit(X[~bad], y[~bad])
    assert_allclose(model.coef_, clean.coef_, atol=2 / n**0.5)
    assert model.outliers_[bad].mean() >= 0.9
    assert model.summary().statistics["n_rows"] == n


def test_good_leverage_points_are_not_screened_out():
    for rng in map(np.random.default_rng, range(10)):
        X = rng.lognormal(size=(100, 3))
        y = X.sum(axis=1) + (0.3 + X[:, 0]) * rng.standard_t(3, 100)
        fits = [robust.MMEstimator(random_state=0, screen_leverage=on).fit(X, y) for on in (True, False)]
        assert np.array_equal(fits[0].coef_, fits[1].coef_)


def test_the_tail_of_a_bent_relation_is_not_screened_out():
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(2000, 3))
    y = 3 * np.sqrt(X[:, 0]) + X[:, 1] + rng.normal(0, 0.5, 2000)
    fits = [robust.MMEstimator(random_state=0, screen_leverage=on).fit(X, y) for on in (True, False)]
    assert np.array_equal(fits[0].coef_, fits[1].coef_)
