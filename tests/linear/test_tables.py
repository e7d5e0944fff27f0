"""The tables of likelihoods, against R, closed forms and refits."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit, logit, softmax
from sklearn.exceptions import ConvergenceWarning

import statblitz
from statblitz.linear import GLM, CoxRegression, Formula, LinearRegression, LogisticRegression
from tests.linear.r_tables import ANSWERS, CASES
from tests.oracles.glm import partial_likelihood, sample

R = json.loads(ANSWERS.read_text())
FAMILIES = ["gaussian", "binomial", "multinomial", "poisson", "negative_binomial", "gamma", "tweedie", "cox"]


def make(family, **options):
    return CoxRegression(**options) if family == "cox" else GLM(family, **options)


def small(family, **options):
    X, y, weights, offset = sample(family, **options)
    return X[:, :3], y, weights, offset


def framed(family, n=400):
    X, y, _, _ = sample(family, n)
    return pd.DataFrame({"a": X[:, 0], "site": np.array(list("pqrs"))[np.arange(n) % 4], "b": X[:, 1]}), y


def gradient(function, at, step=1e-5):
    return np.stack([(function(at + h) - function(at - h)) / (2 * step) for h in step * np.eye(len(at))], -1)


@pytest.mark.parametrize("case", CASES)
def test_tables_equal_those_of_r(case):
    (source, family), expected = CASES[case], R[case]
    X, y, rows = source(family)
    groups = rows.pop("groups")
    model = make(family, covariance_type="hessian").fit(X, y, **rows)
    table, figures = model.coef_table(), model.summary().statistics
    assert_allclose(table.estimate, expected["estimate"], 1e-6)
    assert_allclose(table.stderr, expected["hessian"], 1e-6)
    assert_allclose(np.log(table.pvalue + 1e-300), np.log(np.add(expected["pvalue"], 1e-300)), 2e-6, 1e-6)
    for name in {"deviance", "null_deviance", "aic"} & expected.keys():
        assert figures[name] == pytest.approx(expected[name], 1e-7)
    for name, kind, given in ("robust", "robust", None), ("hc0", "hc0", None), ("cr0", "hc0", groups):
        if name in expected:
            found = make(family, covariance_type=kind).fit(X, y, groups=given, **rows).coef_table()
            assert_allclose(found.stderr, expected[name], 1e-6)
    if "link" in expected:
        limits = model.predict_interval(X[:3], offset=rows.get("offset", np.zeros(3))[:3])
        link = {"gaussian": np.array, "binomial": logit}.get(family, np.log)(limits)
        reach = stats.t.ppf(0.975, table.df) * np.array(expected["link_stderr"])
        assert_allclose(link, np.column_stack([expected["link"] - reach, expected["link"] + reach]), 1e-6)
    if "wald" in expected:
        tests = model.wald_tests()
        assert (tests.columns[-1], tests.df[-1]) == ("education", 4)
        assert 4 * tests.statistic[-1] == pytest.approx(expected["wald"], 1e-6)
    if "firth" in expected:
        firth = GLM(family, firth=True, frequency_weights=True).fit(X, y, **rows)
        assert_allclose(np.append(firth.intercept_, firth.coef_), expected["firth"], 1e-5)


@pytest.mark.parametrize("clustered", [False, True])
def test_the_gaussian_table_is_that_of_least_squares(clustered):
    X, y, weights, _ = sample("gaussian")
    groups = np.arange(120) % 13 if clustered else None
    found, expected = (m.fit(X, y, weights, groups=groups).coef_table() for m in (GLM(), LinearRegression()))
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame(), rtol=1e-7)


@pytest.mark.parametrize("family", ["binomial", "multinomial", "poisson", "cox"])
def test_clusters_are_left_out_in_turn(family):
    X, y, _, _ = small(family, n=600)
    groups = np.arange(600) % 12
    table = make(family).fit(X, y, groups=groups).coef_table()
    refits = [make(family).fit(X[groups != g], y[groups != g]).coef_table().estimate for g in range(12)]
    assert_allclose(table.stderr, np.linalg.norm(refits - table.estimate, axis=0), 0.04)
    assert (table.method, (table.df < 12).all()) == ("CR3 over 12 clusters", True)


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
@pytest.mark.parametrize("kind", ["robust", "hessian"])
def test_logistic_regression_has_the_table_of_its_family(family, kind):
    X, y = framed(family)
    found, expected = (
        model.set_params(covariance_type=kind).fit(X, y)
        for model in (LogisticRegression(C=np.inf), GLM(family))
    )
    for call in ("coef_table", "ratio_table", "wald_tests"):
        assert_allclose(
            *(getattr(m, call)().to_frame().select_dtypes(float) for m in (found, expected)), 1e-5
        )
    assert_allclose(found.predict_interval(X), expected.predict_interval(X), 1e-6)


def test_the_multinomial_errors_invert_the_hessian():
    X, y, _, offset = small("multinomial")
    Z = np.column_stack([np.ones(120), X])

    def scores(coefs):
        chances = softmax(np.pad(Z @ coefs.reshape(2, 4).T, ((0, 0), (1, 0))) + offset, axis=1)
        return ((np.eye(3)[y] - chances)[:, 1:, None] * Z[:, None]).reshape(120, 8)

    table = GLM("multinomial", covariance_type="hessian").fit(X, y, offset=offset).coef_table()
    bread, rows = np.linalg.inv(-gradient(scores, table.estimate).sum(axis=0)), scores(table.estimate)
    assert table.terms[3:5] == ("1: x2", "2: intercept")
    assert_allclose(rows.sum(axis=0), 0, atol=1e-8)
    assert_allclose(table.stderr**2, bread.diagonal(), 1e-6)
    parts = -gradient(scores, table.estimate)
    moves = np.linalg.solve(parts.sum(axis=0) - parts, rows[..., None])[..., 0]
    assert_allclose(
        GLM("multinomial").fit(X, y, offset=offset).coef_table().stderr, np.linalg.norm(moves, axis=0), 1e-6
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_units_layout_and_the_scale_of_weights_do_not_matter(family):
    X, y, weights, _ = small(family, density=0.7)
    weights[:5] = 0

    def figures(X, weights, rows=slice(None)):
        model = make(family).fit(X[rows], y[rows], weights[rows])
        return np.append(
            np.log(model.ratio_table().logarithms.pvalue if family != "gaussian" else 1),
            model.wald_tests().pvalue,
        )

    expected = figures(X, weights)
    assert_allclose(figures(X * [1e6, 1e-7, 1] + [1.7e9, 0, 0], 3000 * weights), expected, 1e-5)
    assert_allclose(figures(sp.csr_array(X), weights), expected, 1e-5)
    assert_allclose(figures(np.asfortranarray(X), weights, slice(5, None)), expected, 1e-5)
    assert_allclose(figures(X.astype(np.float32), weights), expected, 1e-3)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("kind", ["robust", "hessian"])
def test_frequency_weights_are_repeated_rows(family, kind):
    X, y, weights, _ = small(family)
    rows, options = np.arange(120).repeat(weights.astype(int)), {"ties": "breslow"} if family == "cox" else {}
    found = make(family, covariance_type=kind, frequency_weights=True, **options).fit(X, y, weights)
    expected = make(family, covariance_type=kind, **options).fit(X[rows], y[rows])
    pd.testing.assert_frame_equal(found.coef_table().to_frame(), expected.coef_table().to_frame(), rtol=1e-4)
    assert found.summary().statistics == pytest.approx(expected.summary().statistics, 1e-5)
    assert_allclose(found.wald_tests().pvalue, expected.wald_tests().pvalue, 1e-4)


def test_trials_have_the_errors_of_their_rows():
    X, counts = np.array([[0.0], [1], [2]]), np.array([[3, 9], [6, 6], [11, 4]])
    rows = GLM("binomial", covariance_type="hessian").fit(
        X.repeat(2).repeat(counts.ravel())[:, None], np.tile([1, 0], 3).repeat(counts.ravel())
    )
    model = GLM("binomial", covariance_type="hessian").fit(X, counts)
    assert_allclose(model.coef_table().stderr, rows.coef_table().stderr, 1e-6)
    exact = stats.binom.logpmf(counts[:, 0], counts.sum(axis=1), model.predict(X)).sum()
    assert model.summary().statistics["log_likelihood"] == pytest.approx(exact)
    with pytest.raises(ValueError, match="two columns"):
        GLM("binomial", frequency_weights=True).fit(X, counts[:, 0] / counts.sum(axis=1), counts.sum(axis=1))


def test_nearly_dependent_columns_keep_their_digits():
    rng = np.random.default_rng(0)
    years = rng.integers(1990, 2021, 500)[:, None] * 1.0
    y = rng.poisson(np.exp((years[:, 0] - 2005) / 20))
    raw, centred = (GLM("poisson").fit(x ** [1, 2, 3], y).coef_table() for x in (years, years - 2005))
    assert_allclose([raw.estimate[3], raw.stderr[3]], [centred.estimate[3], centred.stderr[3]], 1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_dependent_or_constant_column_has_no_error(family):
    X, y, _, _ = small(family)
    plain, model = make(family).fit(X, y), make(family).fit(np.column_stack([X, 2 * X[:, 0], 0 * X[:, 0]]), y)
    table, tests = model.coef_table(), model.wald_tests()
    is_lost = np.array([term[-2:] in ("x0", "x3", "x4") for term in table.terms])
    assert_array_equal(np.isnan(table.stderr), is_lost)
    assert "depends on other columns" in table.note
    assert "separated" not in table.note
    assert_allclose(tests.pvalue[1:3], plain.wald_tests().pvalue[1:], 1e-5)
    assert np.isnan(tests.pvalue[[0, 3, 4]]).all()
    limits = model.predict_interval([[1, 1, 1, 2, 0], [1, 1, 1, 0, 0], [1, 1, 1, 2, 1]])
    assert np.isnan(limits).reshape(3, -1).any(axis=1).tolist() == [False, True, True]


@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial", "tweedie", "cox"])
@pytest.mark.parametrize("level", ["p", "r"])
@pytest.mark.parametrize("kind", ["robust", "hessian"])
def test_a_level_with_no_events_has_no_error_and_spares_the_rest(family, level, kind):
    X, y = framed(family)
    others = (X.site != level).to_numpy()
    y[(~others, 1) if family == "cox" else ~others] = 0
    options = {"covariance_type": kind} | ({"theta": 2.0} if family == "negative_binomial" else {})
    with pytest.warns(ConvergenceWarning, match="firth=True"):
        model = make(family, **options).fit(X, y)
    table, without = model.coef_table(), make(family, **options).fit(X[others], y[others])
    lost = {term for term, error in zip(table.terms, table.stderr, strict=True) if np.isnan(error)}
    assert lost == (
        {"site[r]"} if level == "r" else {"intercept", "site[q]", "site[r]", "site[s]"} & {*table.terms}
    )
    assert "separated" in table.note
    assert model.wald_tests().df.tolist() == [1, 2, 1]
    if (family, kind) != ("tweedie", "hessian"):  # whose dispersion counts every row
        assert_allclose(model.wald_tests().statistic, without.wald_tests().statistic, 1e-5)


def test_complete_separation_leaves_nothing_but_firth():
    X, y = np.arange(10.0)[:, None], np.arange(10) > 4
    for model, response in (LogisticRegression(C=np.inf), y), (CoxRegression(), X[:, 0] + 1):
        with pytest.warns(ConvergenceWarning):
            table = model.fit(X, response).coef_table()
        assert np.isnan(table.pvalue).all()
        assert "separated" in table.note
        assert 0.001 < model.set_params(firth=True).fit(X, response).coef_table().pvalue[-1] < 0.5


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_cox_likelihood_that_rises_for_ever_gives_no_errors():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.standard_t(3, (9, 4))
        y = np.c_[(X @ rng.normal(size=4)).argsort().argsort() + 1, np.ones(9)]
        table = CoxRegression().fit(X, y).coef_table()
        assert np.isnan(table.stderr).all()
        assert "separated" in table.note


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_first_class_beyond_a_narrow_gap_is_named_as_separated():
    for seed in 8, 35, 52, 106, 120, 128, 151:
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(30, 3))
        X[:2, 0], X[1, 1:] = [-1e-5, 1e-5], X[0, 1:]
        y = (X[:, 0] > 0) * (1 + (X[:, 1] + rng.normal(size=30) / 2 > 0))
        table = GLM("multinomial").fit(X, y).coef_table()
        assert np.isnan(table.stderr).all()
        assert "separated" in table.note
        assert "depends" not in table.note


def test_firth_ends_on_few_weighted_rows():
    for seed in 3, 94, 111:
        rng = np.random.default_rng(seed)
        X, weights = rng.standard_t(3, (8, 6)), rng.exponential(size=8)
        model = GLM("binomial", firth=True, covariance_type="hessian").fit(X, np.arange(8) % 2, weights)
        assert np.isfinite(model.coef_table().stderr).all()


def test_a_far_row_that_fits_is_no_separation():
    X, y, _, _ = small("binomial")
    expected = GLM("binomial").fit(X, y)
    far = GLM("binomial").fit(np.vstack([X, 1e5 * np.sign(expected.coef_)]), np.append(y, 1))
    assert_allclose(far.coef_table().stderr, expected.coef_table().stderr, 1e-5)


@pytest.mark.parametrize("family", ["poisson", "cox"])
def test_one_cluster_has_no_error(family):
    X, y, _, _ = small(family)
    groups = np.arange(120) % 6
    table = make(family).fit(np.column_stack([X, groups == 0]), y, groups=groups).coef_table()
    assert np.isnan(table.stderr[-4:]).tolist() == [False, False, False, True]
    assert "one row or cluster" in table.note
    assert np.isnan(make(family).fit(X, y, groups=0 * groups).coef_table().stderr).all()


@pytest.mark.parametrize("kind", ["robust", "hessian", "hc0"])
def test_a_single_terms_wald_test_is_its_t_test(kind):
    X, y, _, _ = small("poisson")
    model = GLM("poisson", covariance_type=kind).fit(np.column_stack([X, np.ones(len(X))]), y)
    table, tests = model.coef_table(), model.wald_tests()
    assert_allclose(tests.statistic, table.statistic[1:] ** 2)
    assert_allclose(tests.pvalue, table.pvalue[1:])
    assert tests.df.tolist() == [1, 1, 1, 0]


def test_a_factors_degrees_of_freedom_follow_the_formula():
    rng = np.random.default_rng(0)
    X = {"a": rng.choice(list("pqr"), 90), "x": rng.normal(size=90), "b": rng.choice(list("stuv"), 90)}
    tests = GLM("gaussian").fit(X, rng.normal(size=90)).wald_tests()
    dummies = [X[name][:, None] == np.unique(X[name])[1:] for name in "ab"]
    design = np.column_stack([np.ones(90), X["x"], *dummies])
    influence = np.linalg.pinv(design)
    inflations = 1 / (1 - np.diag(design @ influence))
    for column, rows in (0, influence[2:4]), (2, influence[4:]):
        shares, size = np.diag(np.linalg.pinv(rows) @ rows), len(rows)
        wishart = (size + 1) / size * (shares @ inflations) ** 2 / (2 * shares**2 @ inflations**3)
        assert tests.df_denominator[column] == pytest.approx(wishart - size + 1)


def test_more_levels_than_clusters_have_no_joint_test():
    X, y = framed("poisson")
    tests = GLM("poisson").fit(X, y, groups=np.arange(400) % 3).wald_tests()
    assert np.isnan(tests.pvalue).tolist() == [False, True, False]


def test_a_level_whose_counts_tie_has_no_error():
    table = GLM("poisson").fit({"site": list("aaaaaabb")}, [1, 4, 2, 0, 3, 5, 7, 7]).coef_table()
    assert np.isnan(table.stderr).tolist() == [False, True]


def test_firth_adds_a_half_to_each_cell():
    counts = np.array([[0, 12], [5, 7]])
    X, y = np.array([0.0, 0, 1, 1]).repeat(counts.ravel())[:, None], np.tile([1, 0], 2).repeat(counts.ravel())
    for model in (
        LogisticRegression(C=np.inf, firth=True),
        GLM("binomial", firth=True),
        GLM("multinomial", firth=True),
    ):
        table = model.fit(X, y, np.full(24, 2000.0)).coef_table()
        assert_allclose(table.estimate, np.log([0.5 / 12.5, 5.5 / 7.5 * 25]), 1e-5)
        assert_allclose(table.stderr[1], np.sqrt(np.sum(1 / (counts + 0.5))), 0.1)
    assert_allclose(GLM("poisson", firth=True).fit(X, y).predict([[0], [1]]), [0.5 / 12, 5.5 / 12], 1e-5)
    classes = GLM("multinomial", firth=True).fit(X, np.r_[[0] * 8, [1] * 4, [0] * 2, [2] * 10])
    assert_allclose(classes.predict([[0], [1]]), np.array([[8.5, 4.5, 0.5], [2.5, 0.5, 10.5]]) / 13.5, 1e-5)


@pytest.mark.parametrize("family", ["binomial", "multinomial", "cox"])
def test_a_dependent_column_does_not_change_firths_fit(family):
    X, y, _, _ = small(family, n=20)
    plain, wider = (
        make(family, firth=True).fit(Z, y).predict(Z) for Z in (X, np.column_stack([X, X @ [1, 5, 0]]))
    )
    assert_allclose(wider, plain, 1e-4, 1e-5)


def test_firth_maximises_the_penalised_partial_likelihood():
    X, y, _, _ = sample("cox", 24)
    X = np.column_stack([X[:, 0], (y[:, 1] == 0) & (np.arange(24) < 15)])

    def penalised(coefs):
        def value(at):
            return partial_likelihood(y, X @ at, np.ones(24), ties="efron")

        hessian = gradient(lambda at: gradient(value, at, 1e-2), coefs, 1e-2)
        return value(coefs) - np.linalg.slogdet(hessian)[1] / 2

    found = CoxRegression(firth=True).fit(X, y).coef_
    assert_allclose(gradient(penalised, found, 1e-3), 0, atol=1e-3)
    assert penalised(found) < min(
        penalised(found + step) for step in 0.1 * np.vstack([np.eye(2), -np.eye(2)])
    )


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "multinomial"])
@pytest.mark.parametrize("intercept", [True, False])
def test_marginal_effects_follow_the_delta_method(family, intercept):
    X, y = framed(family)
    weights = 1.0 + np.arange(400) % 3
    model = GLM(family, fit_intercept=intercept, covariance_type="hessian").fit(X, y)
    table, found = model.coef_table(), model.marginal_effects(X, weights)

    def terms(frame):
        levels = frame.site.to_numpy()[:, None] == np.array(list("pqrs"))[int(intercept) :]
        return np.column_stack([np.ones((400, int(intercept))), frame.a, levels, frame.b])

    def means(frame, coefs):
        scores = terms(frame) @ coefs.reshape(-1, 6).T
        if family == "multinomial":
            return softmax(np.pad(scores, ((0, 0), (1, 0))), axis=1)
        return {"gaussian": np.array, "binomial": expit, "poisson": np.exp}[family](scores)

    pairs = [({"site": level}, {"site": "p"}, 1) for level in "qrs"]
    first, last = (({c: X[c] + 1e-4}, {c: X[c] - 1e-4}, 2e-4) for c in "ab")
    frames = [(X.assign(**u), X.assign(**v), h) for u, v, h in (first, *pairs, last)]

    def effects(coefs):
        changes = [(means(u, coefs) - means(v, coefs)) / h for u, v, h in frames]
        return np.average(changes, 1, weights).T.ravel()

    def score(coefs):
        residuals = (
            (np.eye(3)[y] - means(X, coefs))[:, 1:]
            if family == "multinomial"
            else y[:, None] - means(X, coefs)
        )
        return (residuals.T @ terms(X)).ravel()

    dispersion = model.summary().statistics["dispersion"] if family == "gaussian" else 1
    covariance, slopes = (
        -dispersion * np.linalg.inv(gradient(score, table.estimate)),
        gradient(effects, table.estimate, 1e-4),
    )
    assert [term.split(": ")[-1] for term in found.terms[:5]] == ["a", "site[q]", "site[r]", "site[s]", "b"]
    assert_allclose(found.estimate, effects(table.estimate), 1e-6, 1e-9)
    assert_allclose(found.stderr**2, np.diag(slopes @ covariance @ slopes.T), 1e-5)
    if family == "multinomial":
        odds = gradient(lambda coefs: logit(means(X, coefs)[0]), table.estimate)
        widths = np.diff(logit(model.predict_interval(X[:1])[0]))[:, 0]
        assert_allclose(
            widths, 2 * stats.norm.ppf(0.975) * np.sqrt(np.diag(odds @ covariance @ odds.T)), 1e-5
        )


def test_the_limits_of_a_risk_score_are_those_of_its_terms():
    X, y, _, _ = small("cox")
    model = CoxRegression().fit(X + 50, y)
    assert_allclose(model.predict_interval(np.eye(3), 0.9), model.coef_table().conf_int(0.9), 1e-5)
    assert_allclose(model.ratio_table().conf_int(), np.exp(model.coef_table().conf_int()))
    assert (model.ratio_table().name, model.ratio_table().plot().get_xscale()) == ("hazard ratio", "log")


def test_adjusted_pvalues():
    X, y, _, _ = sample("gaussian")
    table = GLM().fit(X, y).coef_table()
    pvalues = table.pvalue[1:]
    for method in "bh", "by":
        assert_allclose(
            table.adjusted_pvalues(method), [np.nan, *stats.false_discovery_control(pvalues, method=method)]
        )
    holm = [max(min(1, q * np.sum(pvalues >= q)) for q in pvalues[pvalues <= p]) for p in pvalues]
    assert_allclose(table.adjusted_pvalues()[1:], holm)


@pytest.mark.parametrize(
    ("model", "way"),
    [
        (LogisticRegression(), "C=np.inf.*DebiasedLasso"),
        (LogisticRegression(penalty=None, positive=True), "limits"),
        (GLM("binomial", 0.1), "alpha=0"),
        (GLM("huber"), "MEstimator"),
        (CoxRegression(0.1), "alpha=0"),
    ],
)
def test_a_model_without_a_table_names_the_way_to_one(model, way):
    X, y, _, _ = small("binomial")
    with pytest.raises(ValueError, match=way):
        model.fit(X, y).summary()
    with pytest.raises(ValueError, match=f"groups.*{way}"):
        model.fit(X, y, groups=np.arange(120) % 9)
    with pytest.raises(ValueError, match=r"covariance_type.*no effect"):
        model.set_params(covariance_type="hessian").fit(X, y)


def test_a_stored_model_keeps_its_tables_and_no_rows(tmp_path):
    X, y = framed("poisson", 4000)
    model = GLM("poisson").fit(X, y)
    statblitz.save(model, tmp_path / "model")
    assert len(pickle.dumps(GLM("poisson").fit(X, y))) < 6000
    assert statblitz.load(tmp_path / "model").summary() == GLM("poisson").fit(X, y).summary()
    assert_array_equal(statblitz.load(tmp_path / "model").predict_interval(X), model.predict_interval(X))


def test_a_change_to_the_rows_after_the_fit_is_harmless_or_refused():
    X, y, weights, offset = sample("poisson")
    model = GLM("poisson", frequency_weights=True).fit(X, y, weights, offset=offset)
    expected = GLM("poisson", frequency_weights=True).fit(X, y, weights, offset=offset).summary()
    for values in X, y, weights, offset:
        values[:] = 1
    assert model.summary() == expected
    X = np.random.default_rng(0).normal(size=(40_000, 30))
    model = GLM().fit(X, X[:, 0] ** 2)
    X[77, 3] += 1
    for copy in model, pickle.loads(pickle.dumps(model)):
        with pytest.raises(ValueError, match="X has changed"):
            copy.coef_table()


def test_one_separated_row_among_many_spares_the_rest():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=200_000), np.arange(200_000) == 100])
    y = (rng.random(200_000) < expit(X[:, 0])) * (1 - X[:, 1])
    expected = GLM("binomial").fit(np.delete(X[:, :1], 100, 0), np.delete(y, 100)).coef_table()
    for model, order in (GLM("binomial"), "C"), (LogisticRegression(C=np.inf), "F"):
        with pytest.warns(ConvergenceWarning):
            model.fit(X.copy(order), y)
        assert_allclose(model.coef_table().statistic, [*expected.statistic, np.nan], 1e-6)


def test_a_model_of_no_columns_has_its_intercept():
    y = np.array([1, 4, 2, 0, 3])
    table = GLM("poisson", covariance_type="hessian").fit(pd.DataFrame(index=range(5)), y).coef_table()
    assert table.terms == ("intercept",)
    assert_allclose([table.estimate[0], table.stderr[0]], [np.log(2), 10**-0.5])


def test_a_formula_is_the_model_of_its_columns():
    X, y = framed("poisson")
    data = X.assign(y=y, years=np.log(1 + np.arange(400) % 3), clinic=np.arange(400) % 30)
    model = Formula("y ~ a + I(a**2) + site * b", GLM("poisson")).fit(data, offset="years", groups="clinic")
    products = {level: (X.site == level) * X.b for level in "qrs"}
    by_hand = X.assign(square=X.a**2, **products)
    expected = GLM("poisson").fit(by_hand, y, offset=data.years, groups=data.clinic)
    assert_allclose(sorted(model.coef_table().pvalue), sorted(expected.coef_table().pvalue), 1e-5)
    assert_allclose(model.predict(data[:1]), expected.predict(by_hand[:1], offset=data.years[:1]), 1e-6)
    assert model.score(data) == pytest.approx(expected.score(by_hand, y, offset=data.years))
    tests = model.wald_tests()
    assert (tests.columns[-1], tests.df.tolist()) == ("site:b", [1, 1, 3, 1, 3])
    effects = model.marginal_effects(data)
    slope = (model.predict(data.assign(a=X.a + 1e-5)) - model.predict(data.assign(a=X.a - 1e-5))) / 2e-5
    change = model.predict(data.assign(site="q")) - model.predict(data.assign(site="p"))
    assert effects.terms == ("a", "site[q]", "site[r]", "site[s]", "b")
    assert_allclose(effects.estimate[:2], [slope.mean(), change.mean()], 1e-5)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_interval(data), model.predict_interval(data))


def test_a_plain_formula_has_the_plain_effects():
    X, y = framed("binomial")
    data = X.assign(answer=np.where(y, "yes", "no"))
    for text, intercept in ("answer ~ .", True), ("answer ~ 0 + a + site + b", False):
        found = Formula(text, LogisticRegression(C=np.inf)).fit(data.to_dict("list")).marginal_effects(data)
        expected = GLM("binomial", fit_intercept=intercept).fit(X, y).marginal_effects(X)
        assert_allclose([found.estimate, found.stderr], [expected.estimate, expected.stderr], 1e-5)


def test_a_formula_takes_survival_times_and_splines():
    X, y = framed("cox")
    data = X.assign(time=y[:, 0], event=y[:, 1] > 0)
    model = Formula("time + event ~ a + b", CoxRegression()).fit(data, strata="site")
    assert model.summary() == CoxRegression().fit(X, y, strata="site").summary()
    assert model.score(data) == model.estimator_.score(model.transform(data), y, strata=X.site)
    spline = Formula("np.log(time) ~ bs(a, df=4)").fit(data)
    assert spline.wald_tests().df.tolist() == [4]
    assert spline.marginal_effects(data).stderr[0] < 0.2


def test_a_formula_refuses_what_it_would_misread(tmp_path):
    X, y = framed("gaussian")
    data = X.assign(y=y, age=np.arange(400) % 9)
    model = Formula("y ~ a + site").fit(data)
    for call, message in [
        (lambda: model.predict(data.assign(site="new")), "new"),
        (lambda: model.predict(data.assign(a=np.nan)), "null"),
        (lambda: model.fit(data.assign(a=data.a.mask(data.a > 2))), "null"),
        (lambda: model.fit(data, y), "left side"),
        (lambda: model.fit(data.to_numpy()), "data frame"),
        (lambda: Formula("y ~ absent").fit(data), "absent"),
        (lambda: Formula("a + b").fit(data), "y ~ terms"),
        (lambda: Formula("y ~ I(age > 4)").fit(data).marginal_effects(data), "jumps with 'age'"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises((TypeError, ValueError), match="ModelSpec"):
        statblitz.save(model, tmp_path / "model")
