"""Penalised likelihoods against CVXPY, R, scikit-learn and their own optimality conditions."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn import linear_model
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import d2_tweedie_score
from sklearn.model_selection import PredefinedSplit

from statblitz import linear
from statblitz.linear import GLM, GLMCV, glm_path
from tests.linear import r_glm
from tests.linear.problems import LAYOUTS, spectra
from tests.oracles.glm import FAMILIES, Objective, sample
from tests.shared_data import read_reference, read_table

R = json.loads(r_glm.ANSWERS.read_text())
GROUPS = [0, 1, 0, 2, 2, 2, 3, 1]
PENALTIES = {
    "lasso": {},
    "ridge": {"l1_ratio": 0.0, "standardize": True, "penalty_factor": [0, 2, 1, 1, 1, 1, 0.5, 1]},
    "net": {"l1_ratio": 0.5, "standardize": True, "penalty_factor": [0, 2, 1, 1, 1, 1, 0.5, 1]},
    "limits": {"lower_limits": -0.1, "upper_limits": 0.15, "fit_intercept": False},
    "groups": {"feature_groups": GROUPS},
    "sparse groups": {"feature_groups": GROUPS, "sparse_ratio": 0.4, "l1_ratio": 0.8, "standardize": True},
    "limited groups": {"feature_groups": GROUPS, "lower_limits": 0, "upper_limits": 0.12},
}


def assert_optimal(family, X, y, weights, offset, settings, layouts=("rows", "csc")):
    arguments = {"sample_weight": weights, "offset": offset, **FAMILIES[family], **settings}
    objective, alphas = Objective(family, X, y, weights, offset, **settings), [0.15, 0.02]
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # CVXPY's doubts of its last digits
        least = [objective.least(alpha) for alpha in alphas]
    for layout in layouts:
        path = glm_path(LAYOUTS[layout](X), y, family, alphas=alphas, tol=1e-6, **arguments)
        ours = [objective.at(alpha, *path.at(alpha)) for alpha in alphas]
        assert_allclose(ours, least, atol=3e-7)


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_and_penalty_reaches_cvxpys_minimum(family, penalty):
    settings = {k: v for k, v in PENALTIES[penalty].items() if (family, k) != ("cox", "fit_intercept")}
    assert_optimal(family, *sample(family, n=60, density=0.7), settings)


@pytest.mark.parametrize("penalty", ["lasso", "net", "sparse groups", "limits"])
def test_outputs_that_enter_together(penalty):
    assert_optimal("multinomial", *sample("multinomial", n=60), PENALTIES[penalty] | {"group_classes": True})
    X, y, weights, offset = sample("gaussian", n=60)
    assert_optimal("gaussian", X, np.c_[y, X[:, 5] - y], weights, np.c_[offset, -offset], PENALTIES[penalty])


def gradients(family, X, y, path):
    """Of the mean loss, in the coefficients; laid out as they are."""
    means = path.predict(X)
    truth = np.eye(means.shape[1])[y] if family == "multinomial" else y
    errors = means - truth[..., None]
    assert np.abs(errors.mean(axis=0)).max() < 1e-5
    return (
        np.stack([X.T @ each for each in errors.swapaxes(0, 1)]) / len(y)
        if errors.ndim == 3
        else X.T @ errors / len(y)
    )


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "multinomial"])
@pytest.mark.parametrize(
    ("n", "p", "density", "layout"),
    [(300, 3500, 1, "rows"), (301, 3407, 1, "columns"), (1500, 3000, 0.01, "csc"), (9000, 30, 1, "rows")],
)
def test_large_paths_meet_the_kkt_conditions(family, n, p, density, layout):
    X, y, *_ = sample(family, n, p, density=density)
    X = LAYOUTS[layout](X)
    path = glm_path(X, y, family, alphas=25, eps=0.1, tol=1e-6)
    slopes = gradients(family, X, y, path) / path.alphas
    assert path.n_nonzero[0] == 0 < path.n_nonzero[1]
    assert np.abs(slopes).max() < 1.0005
    assert np.abs(slopes + np.sign(path.coefs))[path.coefs != 0].max() < 1e-3


@pytest.mark.parametrize("groups", [False, np.arange(400) // 2])
def test_a_copy_of_a_column_takes_over_at_its_limit(groups):
    X, y, *_ = sample("gaussian", 40, 200, seed=382)
    X, settings = (
        sp.csc_array(np.hstack([X, X])),
        {"lower_limits": -0.05, "upper_limits": 0.05, "feature_groups": groups},
    )
    usual, exact = (glm_path(X, y, alphas=30, eps=0.05, tol=tol, **settings) for tol in (1e-3, 1e-7))
    assert_allclose(usual.deviance_explained, exact.deviance_explained, atol=2e-3)


def test_classes_that_are_confused_with_few_others():
    """The diagonal of the Hessian is then a poor model of it."""
    X, y = load_digits(return_X_y=True)
    model = linear.LogisticRegression(C=100, l1_ratio=1, tol=1e-6).fit(X[:500], y[:500])
    slopes = 100 * (model.predict_proba(X[:500]) - np.eye(10)[y[:500]]).T @ X[:500]
    assert np.abs(slopes).max() < 1.001
    assert np.abs(slopes + np.sign(model.coef_))[model.coef_ != 0].max() < 1e-3


def test_the_rounded_copy_hides_no_column(simd_level):
    """Heavy tails, far means and weights are the worst case of its bounds."""
    rng = np.random.default_rng(0)
    X = rng.standard_t(1.5, size=(270, 3801)) + 1e4
    y, weights = np.tanh(X[:, :20] - 1e4).sum(axis=1), rng.random(270) * (rng.random(270) < 0.9)
    path = glm_path(X, y, alphas=24, eps=0.2, standardize=True, sample_weight=weights, tol=1e-7)
    X -= np.average(X, axis=0, weights=weights)
    errors = (
        (X @ path.coefs - (y - np.average(y, weights=weights))[:, None]) * weights[:, None] / weights.sum()
    )
    scales = np.sqrt(np.average(X**2, axis=0, weights=weights))
    assert np.abs(X.T @ errors / scales[:, None] / path.alphas).max() < 1 + 1e-5


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_collinear_columns_at_the_default_tolerance(family):
    X, amounts = spectra(150, 60)
    rng = np.random.default_rng(0)
    y = rng.poisson(np.exp(2 * amounts)) if family == "poisson" else 1.0 * (rng.random(150) < amounts)
    path, objective = (
        glm_path(X, y, family, alphas=20),
        Objective(family, X - 3, y, np.ones(150), np.zeros(150)),
    )
    alpha = path.alphas[-1]
    exact = GLM(family, alpha, tol=1e-8).fit(X, y)
    assert np.abs((X - 3).T @ (y - exact.predict(X))).max() / 150 < alpha + 1e-8
    found, least = (
        objective.at(alpha, b, c + 3 * b.sum()) for b, c in (path.at(alpha), (exact.coef_, exact.intercept_))
    )
    assert found < min(least, objective.least(alpha)) + 1e-6


@pytest.mark.parametrize("groups", [False, GROUPS])
@pytest.mark.parametrize("penalty", ["mcp", "scad"])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_concave_paths_are_stationary(family, penalty, groups):
    X, y, *_ = sample(family, 300)
    path = glm_path(X, y, family, alphas=15, eps=0.01, penalty=penalty, feature_groups=groups, tol=1e-7)
    slopes, labels = gradients(family, X, y, path), np.array(groups or range(8))
    for members in labels == np.unique(labels)[:, None]:
        sizes, level = np.linalg.norm(path.coefs[members], axis=0), path.alphas * np.sqrt(members.sum())
        rates = (
            (level - sizes / 3).clip(0) if penalty == "mcp" else ((3.7 * level - sizes) / 2.7).clip(0, level)
        )
        used = sizes > 0
        assert_allclose(
            slopes[members][:, used], -(path.coefs[members] * rates)[:, used] / sizes[used], atol=2e-6
        )
        assert (np.linalg.norm(slopes[members], axis=0) <= level + 2e-6).all()
    model = GLM(family, path.alphas[7], penalty=penalty, feature_groups=groups).fit(X, y)
    assert_allclose(model.coef_, path.coefs[:, 7], atol=1e-4)


@pytest.mark.parametrize("penalty", ["mcp", "scad"])
def test_concave_penalties_match_coordinate_descent_where_the_objective_is_convex(penalty):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 8)) + 0.5 * rng.normal(size=(200, 1))
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    y, coef = X @ np.linspace(-0.5, 0.7, 8) + rng.normal(size=200), np.zeros(8)
    assert np.linalg.eigvalsh(X.T @ X / 200)[0] > 1 / 2.7
    for j in np.tile(np.arange(8), 300):
        z = coef[j] + X[:, j] @ (y - X @ coef) / 200
        size = abs(z) / 0.15
        shrunk = 1.5 * (size - 1) if penalty == "mcp" else max(size - 1, (2.7 * size - 3.7) / 1.7)
        coef[j] = 0.15 * np.sign(z) * np.clip(shrunk, 0, size)
    assert_allclose(GLM(alpha=0.15, penalty=penalty).fit(X, y).coef_, coef, atol=1e-5)


def test_concave_penalties_are_the_known_thresholds_on_orthogonal_columns():
    X, z = np.sqrt(9) * np.eye(9), np.array([0.5, -0.9, 1.2, -1.9, 2.2, 2.9, -3.3, 3.6, 5])
    soft = np.sign(z) * (np.abs(z) - 1).clip(0)
    scad = np.select([np.abs(z) <= 2, np.abs(z) <= 3.7], [soft, (2.7 * z - 3.7 * np.sign(z)) / 1.7], z)
    for penalty, expected in {"mcp": np.where(np.abs(z) <= 3, 1.5 * soft, z), "scad": scad}.items():
        assert_allclose(
            GLM(alpha=1, penalty=penalty, fit_intercept=False).fit(X, X @ z).coef_, expected, atol=1e-5
        )


@pytest.mark.parametrize(
    ("name", "family", "settings"),
    [
        *((family, family, {"l1_ratio": 0.7}) for family in ("binomial", "poisson", "multinomial")),
        ("cox", "cox", {"l1_ratio": 0.7, "ties": "breslow"}),
        ("grouped", "multinomial", {"group_classes": True}),
        (
            "limits",
            "poisson",
            {"lower_limits": -0.1, "upper_limits": 0.15, "penalty_factor": [0, 2, 1, 1, 1, 1, 0.5, 1.5]},
        ),
    ],
)
def test_glmnet(name, family, settings):
    X, y, weights, offset = sample(family)
    settings = settings | {"sample_weight": weights, "standardize": True}
    path = glm_path(X, y, family, alphas=r_glm.ALPHAS, offset=offset, tol=1e-7, **settings)
    assert_allclose(path.coefs, R[name]["coefs"], atol=2e-6)
    assert_allclose(path.deviance_explained, R[name]["explained"], atol=1e-6)
    if top := R.get(f"{name}_top"):
        assert glm_path(X, y, family, alphas=1, **settings).alphas[0] * 0.7 == pytest.approx(top)


def test_glmnets_cross_validation_and_relaxed_fit():
    X, y, _, offset = sample("poisson")
    model = GLMCV("poisson", alphas=r_glm.ALPHAS, cv=PredefinedSplit(r_glm.FOLDS), standardize=True, tol=1e-7)
    assert_allclose(model.fit(X, y, offset=offset).deviance_path_.mean(axis=1), R["cv"], rtol=1e-6)
    path = glm_path(X, y, "poisson", alphas=[0.6, 0.2], standardize=True, relax=0.75, tol=1e-7)
    assert_allclose(np.vstack([path.intercepts, path.coefs]), R["relaxed"], atol=1e-6)
    assert path.deviance_explained[1] == pytest.approx(d2_tweedie_score(y, path.predict(X, 0.2), power=1))


@pytest.mark.parametrize("name", ["khan_logistic_lasso", "khan_logistic_enet", "spambase_logistic_lasso"])
def test_glmnet_on_real_data(name):
    case = next(case for case in read_reference("glmnet_binomial")["cases"] if case["name"] == name)
    table = read_table(case["data"])
    y = table.pop("spam") if "spam" in table else table.pop("y") == 2
    X = table.drop(columns="train", errors="ignore").to_numpy(float)
    for fit in case["fits"]:
        alpha = fit["l1"] + fit["l2"]
        model = GLM("binomial", alpha, l1_ratio=fit["l1"] / alpha, standardize=True, tol=1e-8).fit(X, y)
        assert model.coef_.nonzero()[0].tolist() == np.ravel(fit["index"]).tolist()
        assert_allclose((model.coef_ * X.std(axis=0))[fit["index"]], fit["coef"], atol=1e-6)


def parameters(model):
    return np.r_[model.intercept_, model.coef_]


@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma"])
def test_rs_glm(family, simd_level):
    X, y, weights, offset = sample(family)
    model = GLM(family).fit(X, y, weights, offset=offset)
    assert_allclose(parameters(model), R[f"glm_{family}"]["coefs"], atol=1e-7)
    assert model.score(X, y, weights, offset=offset) == pytest.approx(R[f"glm_{family}"]["explained"])


def test_theta_and_delta_are_estimated_as_in_mass():
    X, y, weights, offset = sample("negative_binomial")
    model = GLM("negative_binomial").fit(X, y, weights, offset=offset)
    assert_allclose([*parameters(model), model.theta_], [*R["nb"]["coefs"], R["nb"]["theta"]], atol=1e-6)
    model = GLM("huber").fit(*sample("huber")[:2])
    assert_allclose([*parameters(model), model.delta_], [*R["rlm"]["coefs"], R["rlm"]["delta"]], atol=1e-6)


@pytest.mark.parametrize(("family", "name"), [("negative_binomial", "theta"), ("huber", "delta")])
def test_theta_and_delta_do_not_take_a_penalised_signal_for_spread(family, name):
    ratios = []
    for rng in map(np.random.default_rng, range(5)):
        X = rng.normal(size=(400, 500))
        signal = X[:, :5].sum(axis=1)
        y = rng.negative_binomial(5, 5 / (5 + np.exp(1.5 + 0.4 * signal)))
        y = 3 * signal + rng.normal(size=400) + 15 * (np.arange(400) < 40) if family == "huber" else y
        found = getattr(GLM(family, alpha=0.5).fit(X, y), f"{name}_")
        ratios.append(found / getattr(GLM(family).fit(X[:, :5], y), f"{name}_"))
    assert np.abs(np.log(ratios)).mean() < 0.05
    assert getattr(GLMCV(family, alphas=3, eps=0.3).fit(X, y), f"{name}_") == pytest.approx(found)
    assert getattr(glm_path(X, y, family, alphas=2, eps=0.5), name) == pytest.approx(found)


def test_delta_under_a_ridge_allows_for_many_small_effects():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 40))
    model = GLM("huber", alpha=1, l1_ratio=0).fit(X, X.sum(axis=1) + rng.normal(size=400))
    assert model.delta_ == pytest.approx(1.345, rel=0.15)


def test_counts_without_overdispersion_give_poissons_fit():
    X = sample("poisson")[0]
    y = np.round(np.exp(1 + 0.3 * X[:, 0]))
    assert_allclose(GLM("negative_binomial").fit(X, y).coef_, GLM("poisson").fit(X, y).coef_, atol=1e-6)


def test_the_forms_of_a_binomial_y_agree():
    X, y, counts, _ = sample("binomial")
    successes = np.minimum(counts, y + (X[:, 5] > 0))
    rows = np.arange(len(X)).repeat(counts.astype(int))
    single = np.concatenate([np.arange(count) < hits for count, hits in zip(counts, successes, strict=True)])
    expected = parameters(GLM("binomial", 0.01).fit(X[rows], single))
    for arguments in (
        (X, np.c_[successes, counts - successes]),
        (X, successes / counts, counts),
        (X[rows], np.where(single, "yes", "no")),
        (X[rows], pd.Series(np.where(single, "yes", "no"), dtype="category")),
    ):
        assert_allclose(parameters(GLM("binomial", 0.01).fit(*arguments)), expected, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("PoissonRegressor", {}),
        ("GammaRegressor", {"fit_intercept": False}),
        *(("TweedieRegressor", {"power": power}) for power in (0, 1, 1.5, 2, 3)),
        ("TweedieRegressor", {"power": 0, "link": "log"}),
        ("TweedieRegressor", {"power": -1, "link": "log"}),
        ("TweedieRegressor", {"power": 1, "link": "identity", "alpha": 3}),
    ],
)
def test_scikit_learns_twins(name, settings):
    X, y, weights, _ = sample("gamma")
    settings = {"alpha": 0.1} | settings
    ours = getattr(linear, name)(**settings).fit(X, y + 1, weights)
    theirs = getattr(linear_model, name)(tol=1e-12, max_iter=10_000, **settings).fit(X, y + 1, weights)
    assert_allclose(parameters(ours), parameters(theirs), atol=1e-4)
    assert ours.score(X, y + 1, weights) == pytest.approx(theirs.score(X, y + 1, weights), abs=1e-5)


@pytest.mark.parametrize("factor", [1e-9, 1e12])
@pytest.mark.parametrize("family", ["poisson", "gamma", "tweedie"])
def test_the_units_of_y_move_only_the_intercept(family, factor):
    X, y, *_ = sample(family)
    paths = [glm_path(X, y * unit, family, alphas=8, tol=1e-6) for unit in (1, factor)]
    assert_allclose(paths[1].coefs, paths[0].coefs, atol=1e-5)
    assert_allclose(paths[1].intercepts - paths[0].intercepts, np.log(factor), atol=1e-5)


@pytest.mark.parametrize("family", ["poisson", "gamma", "tweedie", "negative_binomial", "huber"])
def test_a_constant_y_is_predicted(family):
    X = sample("poisson")[0]
    for model in GLM(family), GLM(family, 0.1), GLMCV(family, alphas=3):
        assert_allclose(model.fit(X, np.full(len(X), 3.7)).predict(X), 3.7)


@pytest.mark.parametrize("settings", [{"family": "huber"}, {"alpha": 0.1, "penalty": "mcp"}])
def test_a_y_far_from_zero_loses_no_digits(settings):
    X, y, *_ = sample("huber")
    y = np.round(16 * y) / 16
    assert_allclose(GLM(**settings).fit(X, y + 1.7e9).coef_, GLM(**settings).fit(X, y).coef_, atol=1e-5)


def claims(n=600):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": rng.normal(size=n),
            "region": rng.choice(list("abcd"), n),
            "colour": rng.choice(list("xyz"), n),
        }
    )
    frame["log_years"] = np.log(rng.uniform(0.2, 3, n))
    frame["claims"] = rng.poisson(np.exp(frame.log_years + 0.3 * frame.age + 0.8 * (frame.region == "c")))
    return frame


def test_a_frames_factors_enter_whole_and_its_offset_goes_by_name():
    frame = claims()
    path = glm_path(frame, "claims", "poisson", offset="log_years", alphas=20, eps=0.01)
    assert path.terms == ["age", "region[b]", "region[c]", "region[d]", "colour[y]", "colour[z]"]
    assert {*(path.coefs[1:4] != 0).sum(axis=0)} == {0, 3}
    X = pd.get_dummies(frame[["age", "region", "colour"]], drop_first=True).to_numpy(float)
    plain = glm_path(
        X,
        frame.claims,
        "poisson",
        offset=frame.log_years,
        alphas=path.alphas,
        feature_groups=[0, 1, 1, 1, 2, 2],
    )
    assert_allclose(path.predict(frame), plain.predict(X, offset=frame.log_years), rtol=2e-3)
    model = GLM("poisson", path.alphas[9]).fit(frame, "claims", offset="log_years")
    assert_allclose(model.predict(frame), path.predict(frame, path.alphas[9]), rtol=2e-3)
    assert_allclose(model.predict(frame, offset=0) * np.exp(frame.log_years), model.predict(frame))
    assert model.score(frame, "claims") == pytest.approx(path.deviance_explained[9], abs=1e-3)
    alone = glm_path(frame, "claims", "poisson", offset="log_years", alphas=20, feature_groups=False)
    assert 1 in (alone.coefs[1:4] != 0).sum(axis=0)
    joined = glm_path(
        frame, "claims", "poisson", offset="log_years", alphas=20, feature_groups={"age": "g", "colour": "g"}
    )
    assert_array_equal(joined.coefs[0] != 0, joined.coefs[5] != 0)
    with pytest.raises(ValueError, match="needs offset="):
        model.predict(frame.drop(columns="log_years"))


def test_a_path_predicts_between_its_alphas_and_plots():
    X, y, *_ = sample("multinomial")
    path = glm_path(X, np.array(list("abc"))[y], "multinomial", alphas=[0.1, 0.02])
    assert path.classes.tolist() == list("abc")
    expected = softmax(X @ path.coefs.mean(axis=-1).T + path.intercepts.mean(axis=-1), axis=1)
    assert_allclose(path.predict(X, 0.06), expected)
    assert len(path.plot().lines) == path.coefs.any(axis=(0, 2)).sum()
    with pytest.raises(ValueError, match=r"alpha must be at least 0\.02"):
        path.predict(X, 0.01)


def test_cross_validation_is_that_of_separate_fits():
    X, y, weights, offset = sample("binomial")
    split, alphas = PredefinedSplit(r_glm.FOLDS), [0.1, 0.05, 0.02, 0.005]
    model = GLMCV("binomial", alphas=alphas, l1_ratio=[0.5, 1], relax=[0, 1], cv=split, rule="1se", tol=1e-7)
    errors = model.fit(X, y, weights, offset=offset).deviance_path_
    for (r, s, a, k), error in np.ndenumerate(errors):
        train, test = k != r_glm.FOLDS, k == r_glm.FOLDS
        one = GLM("binomial", alphas[a], l1_ratio=[0.5, 1][r], relax=s).fit(
            X[train], y[train], weights[train], offset=offset[train]
        )
        chances = expit((2 * y[test] - 1) * one.predict(X[test], offset=offset[test], link=True))
        assert error == pytest.approx(-2 * np.average(np.log(chances), weights=weights[test]), rel=1e-5)
    r, s, a = np.unravel_index(errors.mean(axis=-1).argmin(), errors.shape[:-1])
    within = errors[r, s].mean(axis=-1) <= errors[r, s, a].mean() + errors[r, s, a].std(ddof=1) / 2
    assert (model.l1_ratio_, model.relax_, model.alpha_min_, model.alpha_) == (
        [0.5, 1][r],
        s,
        alphas[a],
        alphas[within.argmax()],
    )
    refit = GLM("binomial", model.alpha_, l1_ratio=model.l1_ratio_, relax=s).fit(X, y, weights, offset=offset)
    assert_allclose(parameters(model), parameters(refit), atol=1e-6)
    assert_allclose(model.plot_cv().lines[0].get_ydata(), errors[r, s].mean(axis=-1))


@pytest.mark.parametrize("family", FAMILIES)
def test_threads_do_not_change_a_path(family):
    X, y, *_ = sample(family, 2500, 500)
    one, two = (
        glm_path(X, y, family, alphas=6, eps=0.02, n_jobs=count, **FAMILIES[family]) for count in (1, 2)
    )
    assert_array_equal(one.coefs, two.coefs)


@pytest.mark.parametrize("penalty", ["elasticnet", "mcp"])
@pytest.mark.parametrize("family", ["binomial", "multinomial", "cox"])
def test_separation_ends_a_path_with_a_warning(family, penalty):
    X = sample("binomial", 60)[0]
    y = {"binomial": X[:, 0] > 0, "multinomial": np.digitize(X[:, 0], [-0.5, 0.5]), "cox": X[:, 0]}[family]
    with pytest.warns(ConvergenceWarning, match=r"stops early.*separated"):
        path = glm_path(X, y, family, eps=1e-12, penalty=penalty)
    assert 1 <= len(path.alphas) < 100
    assert np.isfinite(path.coefs).all()


def test_a_saturated_path_ends_with_a_warning():
    X, y, *_ = sample("poisson", 30, 200)
    with pytest.warns(ConvergenceWarning, match="saturated"):
        path = glm_path(X, y, "poisson", eps=1e-9)
    assert path.deviance_explained[-2] < 0.999 < path.deviance_explained[-1]


@pytest.mark.parametrize("settings", [{}, {"alpha": 0.01, "penalty_factor": [1] * 8 + [0]}])
@pytest.mark.parametrize("family", ["binomial", "poisson", "tweedie", "cox"])
def test_a_level_without_events_gives_a_warning(family, settings):
    X, y, *_ = sample(family, 3000)
    level = (y[:, 1] if family == "cox" else y) == 0
    level &= level.cumsum() <= 6
    model = linear.CoxRegression(**settings) if family == "cox" else GLM(family, **settings)
    with pytest.warns(ConvergenceWarning, match="separated"):
        model.fit(np.c_[X, level], y)
    assert -200 < model.coef_[-1] < -8


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: GLM("poisson").fit(X, y - 1), r"poisson family, at least 0: row \d+ has -1"),
        (lambda X, y: GLM("gamma").fit(X, y), "gamma family, above 0"),
        (lambda X, y: GLM("tweedie", power=2.5).fit(X, y), "above 0 with power=2.5"),
        (lambda X, y: GLM("binomial").fit(X, y), "binomial family, 0 to 1"),
        (lambda X, y: GLM("binomial").fit(X, np.c_[y, y - 1]), "successes and failures"),
        (lambda X, y: GLM("binomial").fit(X, y.astype(str)), "Use 'multinomial'"),
        (lambda X, y: GLM("binomial").fit(X, y > 0, 1.0 * (y > 0)), "only one class"),
        (lambda X, y: GLM("poisson").fit(X, 0 * y), "never above 0"),
        (lambda X, y: GLM("multinomial").fit(X, y % 3, 1.0 * (y % 3 > 0)), "class 0 has no row"),
        (lambda X, y: GLMCV("poisson").fit(X, np.arange(len(y)) == 3), "a fold's training rows"),
        (
            lambda X, y: GLM("poisson").fit(X, y, offset=np.where(y, 0, -np.inf)),
            "offset must be finite, but row",
        ),
        (lambda X, y: GLM("poisson").fit(X, y, offset=y[1:]), r"offset must have shape \(120,\)"),
        (lambda X, y: GLM("poisson").fit(X, y, offset=365 * y), "logarithm of an exposure"),
        (lambda X, y: GLM("poisson", theta=2).fit(X, y), "theta belongs to family='negative_binomial'"),
        (lambda X, y: GLM("cox").fit(X, y), "family must be one of"),
        (lambda X, y: glm_path(X, y, strata=y), "strata belongs to"),
        (lambda X, y: GLM(gamma=3).fit(X, y), "gamma belongs to"),
        (lambda X, y: GLM(penalty="scad", gamma=2).fit(X, y), "gamma must be above 2"),
        (lambda X, y: GLM(lower_limits=1).fit(X, y), "lower_limits"),
        (lambda X, y: GLM(feature_groups=[0, 1]).fit(X, y), "feature_groups"),
        (lambda X, y: glm_path(sp.csr_array(X), y, alphas=[-1]), "alphas"),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(*sample("poisson")[:2])


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
@pytest.mark.parametrize("ratio", [0.0, 0.6])
def test_logistic_regression_takes_the_lassos_options(family, ratio):
    X, y, weights, offset = sample(family, 60)
    settings = {"l1_ratio": ratio, "standardize": True, "penalty_factor": [0, 2, 1, 1, 1, 1, 0.5, 1]}
    for positive in (False, True):
        model = linear.LogisticRegression(C=0.2, tol=1e-7, positive=positive, **settings).fit(X, y, weights)
        objective = Objective(
            family, X, y, weights, 0 * offset, **settings, **({"lower_limits": 0} if positive else {})
        )
        alpha = 5 / weights.sum()
        assert objective.at(alpha, model.coef_, model.intercept_) == pytest.approx(
            objective.least(alpha), abs=3e-7
        )


@pytest.mark.parametrize("legacy", [False, True])
def test_logistic_cross_validation_has_the_one_se_rule(legacy):
    X, y, *_ = sample("binomial", 300)
    Cs = np.geomspace(10, 0.01, 12)
    best, sparse = (
        linear.LogisticRegressionCV(Cs=Cs, l1_ratios=[1], rule=rule, use_legacy_attributes=flag).fit(X, y)
        for rule, flag in (("min", False), ("1se", legacy))
    )
    scores = best.scores_[:, 0]
    limit = scores.mean(axis=0).max() - scores[:, scores.mean(axis=0).argmax()].std(ddof=1) / np.sqrt(5)
    assert Cs[scores.mean(axis=0) >= limit].min() == sparse.C_ < best.C_
    assert_allclose(sparse.plot_cv().lines[0].get_ydata(), -scores.mean(axis=0)[::-1])
