"""Logistic regression and the support vector machines."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.linear_model as sk
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from statblitz import linear
from tests.interruption import assert_interruptible
from tests.shared_data import read_reference, read_table


def problem(n, p, classes=2, noise=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p)) * (rng.random((n, p)) < 0.6)
    scores = X[:, :4] @ rng.normal(size=(4, classes)) + noise * rng.gumbel(size=(n, classes))
    return X, scores.argmax(axis=1), rng.uniform(0.5, 3, n)


@pytest.mark.parametrize("classes", [2, 3, 4])
@pytest.mark.parametrize(("C", "ratio"), [(np.inf, 0), (0.5, 0), (0.5, 1), (20, 1), (0.5, 0.4)])
@pytest.mark.parametrize(
    ("container", "intercept"), [(np.asarray, True), (sp.csr_array, True), (np.asarray, False)]
)
def test_logistic_matches_cvxpy(classes, C, ratio, container, intercept):
    X, y, w = problem(120, 6, classes)
    model = linear.LogisticRegression(C=C, l1_ratio=ratio, fit_intercept=intercept).fit(container(X), y, w)
    B, c = cp.Variable(model.coef_.shape), cp.Variable((1, len(model.coef_)))
    scores = X @ B.T + np.full((120, 1), float(intercept)) @ c
    scores = cp.hstack([np.zeros((120, 1)), scores]) if classes == 2 else scores
    losses = cp.log_sum_exp(scores, axis=1) - cp.sum(cp.multiply(scores, np.eye(classes)[y]), axis=1)
    objective = w @ losses + (ratio * cp.sum(cp.abs(B)) + (1 - ratio) * cp.sum_squares(B) / 2) / C
    best = cp.Problem(cp.Minimize(objective)).solve("CLARABEL")
    B.value, c.value = model.coef_, model.intercept_[None]
    assert objective.value == pytest.approx(best, rel=2e-7)


@pytest.mark.parametrize("index", range(3))
def test_logistic_path_matches_glmnet(index):
    case = read_reference("glmnet_binomial")["cases"][index]
    table = read_table(case["data"])
    y = table.pop("spam") if "spam" in table else table.pop("y") == 2
    X = table.drop(columns="train", errors="ignore").to_numpy()
    Cs = [1 / (len(y) * fit["lambda"]) for fit in case["fits"]]
    _, coefs, intercepts = linear.logistic_path(
        (X - X.mean(0)) / X.std(0), y, Cs=Cs, l1_ratio=case["alpha"], tol=1e-7
    )
    for fit, coef, intercept in zip(case["fits"], coefs.T, intercepts, strict=True):
        assert_array_equal(np.flatnonzero(coef), fit["index"])
        assert_allclose([intercept, *coef[fit["index"]]], [fit["intercept"], *fit["coef"]], atol=1e-6)


@pytest.mark.parametrize(
    ("n", "p", "classes", "container"),
    [
        (9000, 13, 2, np.asarray),
        (9000, 6, 3, np.asfortranarray),
        (80, 400, 2, np.asarray),
        (300, 200, 3, sp.csr_array),
    ],
)
def test_sampled_and_diagonal_hessians_reach_the_optimum(n, p, classes, container, simd_level):
    X, y, _ = problem(n, p, classes)
    X[6:, -1] = 0
    model = linear.LogisticRegression(C=10, tol=1e-8).fit(container(X), y)
    errors = (np.eye(classes)[y] - model.predict_proba(X))[:, classes == 2 :]
    assert_allclose(10 * errors.T @ X, model.coef_, atol=1e-4)


def test_a_timestamp_does_not_change_the_unpenalised_fit():
    X, y, _ = problem(200, 4)
    stamped = X * [1e6, 1, 1, 1] + [1.7e9, 0, 0, 0]
    fits = [linear.LogisticRegression(C=np.inf).fit(Z, y).predict_proba(Z) for Z in (X, stamped)]
    assert_allclose(*fits, atol=1e-8)


@pytest.mark.parametrize(("n", "classes", "noise"), [(200, 2, 1), (20_000, 2, 1), (200, 3, 1), (200, 2, 0)])
def test_separation_warns(n, classes, noise):
    X, y, _ = problem(n, 4, classes, noise)
    dummy = np.isin(np.arange(n), np.flatnonzero(y == 1)[:8])
    with pytest.warns(ConvergenceWarning, match="separated"):
        linear.LogisticRegression(penalty=None).fit(np.column_stack([X, dummy]), y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_rounding_does_not_steer_a_separated_fit():
    y = np.array([0, 0, 0, 0, 0, 1, 1, 2, 2])
    for seed in range(300):
        X = np.random.default_rng(seed).standard_t(3, size=(9, 4))
        X[:, 3] = np.arange(9) < 2
        free, held = (linear.LogisticRegression(C=C).fit(X, y) for C in (np.inf, 1e4))
        chances = [model.predict_proba(X)[np.arange(9), y].prod() for model in (free, held)]
        assert chances[0] >= chances[1]
        assert np.abs(free.coef_).max() < 1e10


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_many_small_classes_share_one_kernel_matrix(kernel):
    X, y, weights = problem(150, 20, 9)
    weights[::7] = 0
    kept, options = (
        weights > 0,
        {"kernel": kernel, "gamma": 0.1, "tol": 1e-9, "decision_function_shape": "ovo"},
    )
    ours = linear.SVC(**options).fit(X + 1, y, weights)
    theirs = sklearn.svm.SVC(**options).fit(X[kept] + 1, y[kept], weights[kept])
    assert_allclose(ours.decision_function(X + 1), theirs.decision_function(X + 1), atol=1e-4)


@pytest.mark.parametrize(
    "model",
    [linear.LogisticRegression(), linear.LogisticRegressionCV(Cs=[1]), linear.LinearSVM(), linear.SVC()],
)
def test_a_class_without_weight_is_as_if_absent(model):
    X, y, _ = problem(90, 4, 3)
    assert_array_equal(model.fit(X, y, y != 1).predict(X), model.fit(X[y != 1], y[y != 1]).predict(X))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("classes", [2, 3])
def test_cross_validation_matches_scikit_learn(classes):
    X, y, _ = problem(150, 5, classes)
    params = {
        "Cs": [0.01, 1, 100],
        "scoring": "neg_log_loss",
        "tol": 1e-9,
        "cv": 3,
        "class_weight": "balanced",
    }
    if "use_legacy_attributes" in sk.LogisticRegressionCV().get_params():
        params["use_legacy_attributes"] = True
    if "alphas" in sk.LogisticRegressionCV().get_params():
        del params["class_weight"]  # from 1.10 they weight the scores too
    ours, theirs = (module.LogisticRegressionCV(**params).fit(X, y) for module in (linear, sk))
    assert_array_equal(ours.C_, theirs.C_)
    assert_allclose(ours.scores_[1], theirs.scores_[1].squeeze(), atol=1e-5)
    assert_allclose(ours.coefs_paths_[1], theirs.coefs_paths_[1].squeeze(), atol=1e-4)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)


def test_alpha_is_one_over_c():
    X, y, _ = problem(150, 5, 2)
    for alpha, C in [(4, 0.25), (0, np.inf)]:
        expected = linear.LogisticRegression(C=C).fit(X, y).coef_
        assert_array_equal(linear.LogisticRegression(alpha=alpha).fit(X, y).coef_, expected)
    chosen = linear.LogisticRegressionCV(alphas=[1000, 2], scoring="neg_log_loss").fit(X, y)
    assert (chosen.alpha_, chosen.Cs_.tolist()) == (2, [0.001, 0.5])
    for both in (linear.LogisticRegression(C=2, alpha=2), linear.LogisticRegressionCV(Cs=3, alphas=3)):
        with pytest.raises(ValueError, match="not both"):
            both.fit(X, y)


@pytest.mark.parametrize("C", [1e-4, 1, 1e4, np.inf])
@pytest.mark.parametrize(("n", "p", "container"), [(101, 5, np.asarray), (40, 300, sp.csr_array)])
def test_linear_svm_matches_cvxpy(C, n, p, container, simd_level):
    X, y, w = problem(n, p, noise=np.isfinite(C))
    model = linear.LinearSVM(C).fit(container(X), y, w)
    a, b = cp.Variable(p), cp.Variable()
    margins = cp.multiply(2 * y - 1, X @ a + b)
    objective = cp.sum_squares(a) / 2 + (C * w @ cp.pos(1 - margins) if np.isfinite(C) else 0)
    best = cp.Problem(cp.Minimize(objective), [] if np.isfinite(C) else [margins >= 1]).solve("CLARABEL")
    a.value, b.value = model.coef_[0], model.intercept_[0]
    assert objective.value == pytest.approx(best, rel=1e-5)
    assert_allclose(model.dual_coef_ @ X[model.support_], model.coef_, atol=1e-3 * np.abs(a.value).max())
    if np.isinf(C):
        assert_allclose(margins.value[model.support_], 1, atol=1e-5)
        assert model.margin_ == pytest.approx(margins.value.min() / np.linalg.norm(a.value), rel=1e-5)


@pytest.mark.parametrize(("X", "y"), [problem(200, 4)[:2], ([[0], [1], [1], [2]], [0, 0, 1, 1])])
def test_overlapping_classes_have_no_hard_margin(X, y):
    with pytest.raises(ValueError, match="No plane separates"):
        linear.LinearSVM(np.inf).fit(X, y)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid", "precomputed"])
@pytest.mark.parametrize(("classes", "shape", "cache"), [(2, "ovr", 1e-3), (4, "ovr", 200), (4, "ovo", 200)])
def test_svc_matches_libsvm(kernel, classes, shape, cache):
    X, y, w = problem(300, 5, classes)
    X = X @ X.T if kernel == "precomputed" else X
    params = {
        "kernel": kernel,
        "gamma": 0.01 if kernel == "sigmoid" else 0.3,
        "coef0": 0.5 * (kernel == "poly"),
        "tol": 1e-7,
        "decision_function_shape": shape,
    }
    ours = linear.SVC(cache_size=cache, **params).fit(X, y, w)
    theirs = sklearn.svm.SVC(**params).fit(X, y, w)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=2e-3)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    if kernel == "rbf":
        assert_array_equal(ours.support_, theirs.support_)
        assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=2e-3)


@pytest.mark.parametrize("model", [linear.LogisticRegression, linear.LinearSVM, linear.SVC])
def test_too_few_iterations_warn(model):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model(max_iter=1).fit(*problem(100, 4))


def test_smo_can_be_interrupted():
    X, y, _ = problem(2000, 4)
    assert_interruptible(lambda: linear.SVC(kernel="linear", C=1e12, max_iter=10**12).fit(X, y))


def test_an_offset_does_not_change_the_linear_svms_accuracy():
    X, y, _ = problem(200, 4)
    assert linear.LinearSVM().fit(X + 1e4, y).score(X + 1e4, y) == linear.LinearSVM().fit(X, y).score(X, y)


@pytest.mark.parametrize("seed", range(10))
def test_a_gap_at_the_rounding_of_heavy_rows_counts_as_closed(seed, simd_level):
    rng = np.random.default_rng(seed)
    X, y = 20 * rng.normal(size=(50, 2)), np.arange(50) % 2
    model = linear.LinearSVM(tol=1e-11, class_weight={0: 1000, 1: 1e-4}).fit(X, y)
    # The heavy class surrounds the light one's mean, so the best plane puts all rows on its margin.
    assert_allclose(model.decision_function(X), -1, atol=1e-10)
    assert model.n_iter_ < 100


def test_a_fold_may_lack_a_class_or_all_weight():
    X, y, _ = problem(90, 4, 3)
    rows = np.arange(90)
    test = rows[y != 2][:20]
    train = np.setdiff1d(rows, test)
    model = linear.LogisticRegressionCV(
        Cs=[1], cv=[(train, test), (train, [test[0]])], scoring="neg_log_loss", use_legacy_attributes=False
    ).fit(X, y, rows != test[0])
    logs = linear.LogisticRegression().fit(X[train], y[train]).predict_log_proba(X)
    assert_allclose(model.scores_, [[[logs[test[1:], y[test[1:]]].mean()]]], rtol=1e-6)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.filterwarnings("ignore:The `probability` parameter was deprecated")
def test_svc_probabilities_are_close_to_libsvms_and_calibrated(classes):
    X, y, _ = problem(3000, 4, classes)
    ours = linear.SVC(probability=True, random_state=0).fit(X[:600], y[:600]).predict_proba(X[600:])
    assert_allclose(ours.sum(axis=1), 1)
    assert ours.max(axis=1).mean() == pytest.approx(np.mean(ours.argmax(axis=1) == y[600:]), abs=0.04)
    if "probability" in sklearn.svm.SVC().get_params():
        theirs = sklearn.svm.SVC(probability=True, random_state=0).fit(X[:600], y[:600])
        assert np.abs(ours - theirs.predict_proba(X[600:])).mean() < 0.02


def test_svc_gives_a_class_without_weight_no_probability_and_takes_tiny_classes():
    X, y, _ = problem(90, 4, 3)
    shares = linear.SVC(probability=True, random_state=0).fit(X, y, y != 1).predict_proba(X)
    assert shares[:, 1].max() < 1e-6
    assert_allclose(linear.SVC(probability=True).fit([[0], [1]], [0, 1]).predict_proba(X[:, :1]).sum(1), 1)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
def test_a_callable_kernel_equals_the_named_one(container):
    X, y, _ = problem(120, 4, 3)
    named, given = (
        linear.SVC(kernel=kernel, tol=1e-10).fit(container(X[:80]), y[:80]).decision_function(container(X))
        for kernel in ("linear", lambda A, B: A @ B.T)
    )
    assert_allclose(given, named, atol=1e-6)
    with pytest.raises(ValueError, match=r"kernel must return.*\(120, 120\)"):
        linear.SVC(kernel=lambda A, B: A).fit(X, y)


def test_svc_with_infinite_cost_has_the_hard_margin():
    X, y, _ = problem(60, 4, noise=0)
    hard = linear.SVC(C=np.inf, kernel="linear", tol=1e-8).fit(X, y)
    assert_allclose(hard.coef_, linear.LinearSVM(np.inf).fit(X, y).coef_, rtol=1e-4)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_cross_validation_finds_the_slope_of_a_rare_class_by_its_log_loss(class_weight):
    rng = np.random.default_rng(5)
    X = rng.normal(size=(2500, 3))
    y = 0.9 * X[:, 1] + rng.logistic(size=2500) > 4.2
    model = linear.LogisticRegressionCV(class_weight=class_weight, use_legacy_attributes=False).fit(X, y)
    assert model.coef_[0, 1] > 0.6
    assert model.score(X, y) == np.mean(model.predict(X) == y)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_default_score_is_the_log_loss(classes):
    X, y, w = problem(150, 5, classes)
    default, named = (
        linear.LogisticRegressionCV(Cs=3, scoring=name, use_legacy_attributes=False).fit(X, y, w).scores_
        for name in (None, "neg_log_loss")
    )
    assert_allclose(default, named)


@pytest.mark.parametrize("sizes", [(1, 1), (2, 2), (1, 40), (3, 4), (6, 7), (1, 1, 1), (2, 30, 30)], ids=str)
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_svc_probabilities_agree_with_its_predictions_on_tiny_classes(sizes, kernel):
    y = np.repeat(np.arange(len(sizes)), sizes)
    for gap in (6, 1) if len(sizes) == 2 else (6,):
        X = gap * np.eye(3)[y] + np.random.default_rng(0).normal(size=(len(y), 3))
        model = linear.SVC(kernel=kernel, probability=True, random_state=0).fit(X, y)
        assert_array_equal(model.predict_proba(X).argmax(axis=1), model.predict(X))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("cost", "dtype"), [(0.05, np.float64), (5, np.float32)])
def test_dual_ascent_on_sparse_rows_reaches_the_optimum(intercept, cost, dtype):
    rng = np.random.default_rng(0)
    X = (rng.random((300, 150)) * (rng.random((300, 150)) < 0.05)).astype(dtype)
    X[:5] = 0
    y, weights = X @ rng.normal(size=150) + rng.normal(size=300) / 2 > 0.6, rng.integers(3, size=300)
    coef, offset = cp.Variable(150), cp.Variable()
    objective = cp.sum_squares(coef) / 2 + cost * weights @ cp.pos(
        1 - cp.multiply(2 * y - 1, X @ coef + intercept * offset)
    )
    least = cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
    model = linear.LinearSVM(cost, fit_intercept=intercept).fit(sp.csr_array(X), y, weights)
    coef.value, offset.value = model.coef_[0], model.intercept_[0]
    assert objective.value == pytest.approx(least, rel=2e-6)
    assert_allclose(model.dual_coef_ @ X[model.support_], model.coef_, atol=1e-9)
