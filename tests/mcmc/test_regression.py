import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import statblitz
from statblitz.linear import GLM
from statblitz.mcmc import BayesianGLM, MCMCResult
from statblitz.mcmc._nuts import Nuts
from tests.interruption import assert_interruptible
from tests.mcmc.moments import assert_moments
from validation.priors import Simulation

FAMILIES = ["gaussian", "binomial", "poisson", "negative_binomial", "gamma"]
may_warn = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def fitted(X, y, *arguments, fit=None, **settings):
    return BayesianGLM(*arguments, **{"random_state": 0} | settings).fit(X, y, **(fit or {}))


@may_warn
@pytest.mark.parametrize(
    ("family", "prior", "slopes"),
    [
        ("gaussian", "horseshoe", [0]),
        ("binomial", "horseshoe", [0, 1]),
        ("poisson", "student", [1]),
        ("negative_binomial", "normal", []),
        ("gamma", "horseshoe", [0]),
    ],
)
def test_the_posterior_is_the_prior_weighted_by_the_likelihood(family, prior, slopes, monkeypatch):
    """By brute force, on so few rows that draws from the prior reach it. The gradient is checked too."""
    monkeypatch.setattr(
        Nuts, "run", lambda self, chains, plan, _, run=Nuts.run: run(self, chains, plan, True)
    )
    rng, groups = np.random.default_rng(1), np.arange(12) % 2
    simulation = Simulation(family, prior, rng.normal(size=(12, 2)) * [1, 50] + [3, 0], groups, slopes)
    y = {
        "gaussian": rng.normal(1, 1, 12),
        "gamma": rng.exponential(1.6, 12),
        "binomial": np.arange(12) % 4 > 0,
    }.get(family, rng.poisson(1 + 2 * groups))
    proposals = simulation.parameters(rng, 150_000)
    law = simulation.law(proposals)
    weights = special.softmax(
        np.nan_to_num((law.logpdf if hasattr(law.dist, "pdf") else law.logpmf)(y).sum(1), nan=-np.inf)
    )
    assert 1 / (weights @ weights) > 300
    draws = fitted(
        simulation.X, y, fit={"groups": groups}, n_draws=2500, **simulation.settings
    ).posterior_.draws
    for quantile in np.quantile(draws, [0.1, 0.5, 0.9], axis=(0, 1)):
        found, below = MCMCResult(draws < quantile), proposals < quantile
        expected = weights @ below
        assert (
            np.abs(found.mean - expected)
            < 4 * np.hypot(found.mcse, np.sqrt(weights**2 @ (below - expected) ** 2))
        ).all()


@pytest.mark.parametrize(("n", "p"), [(200, 3), (12, 20)])
def test_a_gaussian_regression_has_its_closed_form(n, p):
    """Given sigma the coefficients are normal, so one integral remains."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    y, sigmas = X[:, 0] + rng.normal(size=n), np.arange(0.002, 12, 0.004)
    values, axes = np.linalg.eigh(X @ X.T / 4)
    spreads = np.maximum(values, 0) + sigmas[:, None] ** 2
    mass = special.softmax(-(np.log(spreads) + (y @ axes) ** 2 / spreads).sum(axis=1) / 2 - sigmas)
    means = np.c_[(y @ axes / spreads) @ axes.T @ X / 4, sigmas]
    variances = np.c_[1 / 4 - (1 / spreads) @ (axes.T @ X / 4) ** 2, 0 * sigmas]
    model = fitted(X, y, prior_scale=0.5, dispersion_scale=1, fit_intercept=False)
    assert_moments(model.posterior_, mass @ means, mass @ (variances + means**2) - (mass @ means) ** 2)


@pytest.mark.parametrize("family", FAMILIES)
def test_with_many_rows_it_agrees_with_maximum_likelihood(family):
    rng = np.random.default_rng(0)
    X, offset, weights = (
        rng.normal(size=(1000, 2)) * [1e-6, 1e6],
        rng.normal(0, 0.5, 1000),
        rng.integers(4, size=1000),
    )
    simulation = Simulation(family, "normal", np.c_[X, offset], np.zeros(1000, int), [])
    y = simulation.outcomes(rng, np.r_[0.5, 5e5, -3e-7, 1, 0.4, 0])
    given = {"sample_weight": weights, "offset": offset}
    model, best = fitted(X, y, family, fit=given, n_draws=500), GLM(family).fit(X, y, **given)
    gaps = (model.posterior_.mean[:3] - np.r_[best.intercept_, best.coef_]) / model.posterior_.std[:3]
    assert np.abs(gaps).max() < 0.2
    assert_allclose(model.predict(X, offset=offset), best.predict(X, offset=offset), atol=0.02, rtol=0.02)
    outcomes = model.predict_draws(X[:1].repeat(20, axis=0), offset=0, random_state=0)
    law = Simulation(family, "normal", X[:1], np.zeros(1, int), []).law(np.r_[model.posterior_.mean, 0])
    assert_allclose([outcomes.mean(), outcomes.var()], np.ravel(law.stats()), rtol=0.05)


def test_weights_repeats_and_binomial_counts_give_one_posterior():
    x, trials, successes = np.arange(6.0)[:, None], np.arange(5, 11), np.array([0, 2, 2, 5, 8, 9])
    counts, y = np.r_[successes, trials - successes], np.repeat([1, 0], 6)
    models = [
        fitted(np.r_[x, x].repeat(counts, axis=0), y.repeat(counts), "binomial"),
        fitted(np.r_[x, x], y, "binomial", fit={"sample_weight": counts}),
        fitted(x, np.c_[successes, trials - successes], "binomial"),
        fitted(x, successes / trials, "binomial", fit={"sample_weight": trials}),
    ]
    for model in models[1:]:
        assert_allclose(model.posterior_.mean, models[0].posterior_.mean, rtol=0.03)
        assert_allclose(model.posterior_.std, models[0].posterior_.std, rtol=0.08)
    assert models[1].loo().elpd == pytest.approx(models[0].loo().elpd, abs=0.3)
    assert_allclose(
        models[2].predict_draws(x, trials=trials).mean(axis=0), trials * models[2].predict(x), atol=0.15
    )


def test_the_horseshoe_finds_few_effects_among_more_columns_than_rows():
    rng = np.random.default_rng(0)
    X, coef = rng.normal(size=(60, 80)), np.r_[3, -2, 2, np.zeros(77)]
    assert_allclose(fitted(X, X @ coef + rng.normal(0, 0.5, 60), prior="horseshoe").coef_, coef, atol=0.25)


def test_a_rare_level_gets_the_prior_of_a_common_one():
    """Its one row is a success, so the posterior is nearly the prior's upper half: N(0, 5) times expit."""
    effects = np.linspace(-40, 40, 801)
    expected = np.average(effects, weights=stats.norm.pdf(effects, 0, 5) * special.expit(effects))
    X, y = pd.DataFrame({"kind": ["common"] * 999 + ["rare"]}), np.arange(1000) % 2
    assert fitted(X, y, "binomial").coef_[0] == pytest.approx(expected, abs=0.3)


def test_separation_and_an_exact_fit_have_proper_posteriors():
    X = np.random.default_rng(0).normal(size=(100, 2))
    assert 4 < fitted(X, X[:, 0] > 0, "binomial").coef_[0] < 12
    assert_allclose(fitted(X, X @ [1, -2]).coef_, [1, -2], atol=1e-6)


@pytest.fixture(scope="module")
def survey():
    rng, n = np.random.default_rng(0), 600
    school, town = rng.integers(20, size=n), rng.integers(6, size=n)
    frame = pd.DataFrame({"hours": rng.normal(5, 2, n), "sex": rng.choice(["f", "m"], n), "school": school})
    frame["town"], effects = np.array(list("abcdef"))[town], rng.normal(size=(20, 2)) * [2, 0.5]
    scores = frame.hours + effects[school, 0] + effects[school, 1] * (frame.hours - frame.hours.mean())
    frame["mark"] = scores + rng.normal(size=6)[town] + rng.normal(0, 0.5, n)
    model = fitted(frame, "mark", fit={"groups": ["school", "town"]}, group_slopes={"school": ["hours"]})
    return frame, effects, model


def test_crossed_groups_and_slopes_from_a_raw_frame(survey):
    frame, effects, model = survey
    table = model.summary().to_frame().set_index("name")
    spreads = ["sd(school)", "sd(school:hours)", "cor(school, school:hours)", "sd(town)"]
    assert list(table.index) == ["intercept", "hours", "sex[m]", "sigma", *spreads]
    assert table.lower["sigma"] < 0.5 < table.upper["sigma"]
    found = np.array([model.group_effects_["school"][level] for level in range(20)])
    assert_allclose(found - found.mean(axis=0), effects - effects.mean(axis=0), atol=0.35)
    assert model.score(frame, "mark") > 0.95
    assert_allclose(
        model.predict(frame[["hours", "sex"]], groups=frame[["town", "school"]]), model.predict(frame)
    )


def test_a_new_level_has_one_effect_for_all_its_rows(survey):
    frame, _, model = survey
    new = frame[:4].assign(hours=frame.hours.mean(), sex="f", town="a", school=[0, 77, 77, 78])
    draws = model.predict_draws(new, kind="mean", random_state=0)
    assert_array_equal(draws[:, 1], draws[:, 2])
    spread = model.posterior_.to_dict()["sd(school)"]
    assert (draws[:, 1] - draws[:, 3]).var() == pytest.approx(2 * np.mean(spread**2), rel=0.1)
    assert_allclose(draws.mean(axis=0), model.predict(new), atol=0.12)


def test_a_mean_for_a_new_level_averages_over_its_effect():
    rng, groups = np.random.default_rng(0), np.arange(200) % 40
    X, y = pd.DataFrame(index=range(200)), rng.poisson(np.exp(1 + rng.normal(0, 0.8, 40)[groups]))
    model = fitted(X, y, "poisson", fit={"groups": groups})
    intercept, spread = model.posterior_.draws.T[:2]
    assert model.predict(X[:1])[0] == pytest.approx(np.exp(intercept + spread**2 / 2).mean(), rel=0.02)


def test_text_labels():
    X = np.random.default_rng(0).normal(size=(50, 1))
    labels = np.where(X[:, 0] + np.random.default_rng(1).normal(size=50) > 0, "yes", "no")
    model = fitted(X, labels, "binomial")
    assert_array_equal(model.coef_, fitted(X, labels == "yes", "binomial").coef_)
    assert model.classes_.tolist() == ["no", "yes"]
    assert model.score(X, labels) > 0.2


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")
def test_leave_one_out_equals_arvizs_on_scipys_densities(family):
    import arviz

    rng, groups = np.random.default_rng(0), np.arange(60) % 4
    simulation = Simulation(family, "normal", rng.normal(size=(60, 2)), groups, [1])
    y = simulation.outcomes(rng, simulation.parameters(rng, 1)[0])
    # Thinning leaves no repeated draws, which ArviZ drops from the end of a tail.
    model = fitted(simulation.X, y, fit={"groups": groups}, n_draws=250, thin=4, **simulation.settings)
    data, law, ours = model.to_arviz(), simulation.law(model.posterior_.draws), model.loo(refit=False)
    assert_allclose(
        data.log_likelihood.y, (law.logpdf if hasattr(law.dist, "pdf") else law.logpmf)(y), atol=1e-4
    )
    theirs = arviz.loo(data, pointwise=True, reff=1)
    assert_allclose(ours.pareto_k, theirs.pareto_k, atol=1e-6)
    assert_allclose(ours.pointwise, theirs.loo_i if hasattr(theirs, "loo_i") else theirs.elpd_i, atol=1e-8)
    assert ours.stderr == pytest.approx(theirs.se)


def test_leave_one_out_equals_refitting():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 2)), rng.normal(size=30)
    settings = {"prior_scale": 1, "dispersion_scale": 1, "fit_intercept": False}
    rest = fitted(X[1:], y[1:], **settings)
    law = stats.norm(rest.predict_draws(X[:1], kind="mean")[:, 0], rest.posterior_.draws[..., -1].ravel())
    assert fitted(X, y, **settings).loo().pointwise[0] == pytest.approx(
        np.log(law.pdf(y[0]).mean()), abs=0.02
    )


def log_evidence(X, y, weights):
    """Of a Gaussian model with unit priors. Only sigma needs a grid."""
    sigmas = np.geomspace(0.01, 100, 2000)
    values, vectors = np.linalg.eigh(X.T * weights @ X)
    precisions = 1 + values / sigmas[:, None] ** 2
    fit = ((weights * y @ X @ vectors / sigmas[:, None] ** 2) ** 2 / precisions - np.log(precisions)).sum(1)
    noise = weights @ y**2 / sigmas**2 + weights.sum() * np.log(2 * np.pi * sigmas**2)
    return special.logsumexp((fit - noise) / 2 - sigmas + np.log(sigmas))


@pytest.mark.parametrize("case", ["outlier", "leverage", "fractions", "many columns"])
def test_leave_one_out_of_influential_rows_equals_the_integral(case):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 24 if case == "many columns" else 2))
    X[0] *= 100 if case == "leverage" else 1
    y = X @ rng.normal(size=X.shape[1]) + rng.normal(size=30) + 40 * (case == "outlier") * np.eye(30)[0]
    weights = rng.uniform(0.1, 2, 30) if case == "fractions" else np.ones(30)
    settings = {"prior_scale": 1, "dispersion_scale": 1, "fit_intercept": False, "target_accept": 0.9}
    model = fitted(X, y, fit={"sample_weight": weights}, **settings)
    exact = []
    for row in np.eye(30):
        without = np.maximum(weights - row, 0)
        exact.append(log_evidence(X, y, without + row) - log_evidence(X, y, without))
    loo = model.loo()
    assert_allclose(loo.pointwise, exact, atol=0.25, rtol=0.01)
    assert loo.elpd == pytest.approx(weights @ exact, abs=0.6)
    if case in ("outlier", "many columns"):
        with pytest.warns(UserWarning, match=f"unreliable for {loo.n_influential} influential row"):
            assert model.loo(refit=False).elpd > weights @ exact + 1


def test_leave_one_out_where_each_row_has_its_own_effect():
    rng = np.random.default_rng(0)
    y = rng.poisson(np.exp(rng.normal(4, 1, 40)))
    model = fitted(np.zeros((40, 1)), y, "poisson", fit={"groups": np.arange(40)}, n_draws=500)
    # Given the intercept and the spread, the rows are independent, and each one's effect has a grid.
    means, spreads = model.posterior_.draws[:, :, :2].reshape(-1, 2).T
    scores = np.linspace(-3, 10, 1300)
    laws = stats.norm.pdf(scores, means[:, None], spreads[:, None]) / 100
    exact = -np.log((1 / (laws @ stats.poisson.pmf(y, np.exp(scores)[:, None]))).mean(axis=0))
    loo = model.loo()
    assert loo.n_influential > 20
    assert loo.elpd == pytest.approx(exact.sum(), abs=1)


@may_warn
def test_leave_one_out_gives_no_figure_for_a_row_out_of_reach():
    y = np.r_[1e4, np.random.default_rng(0).normal(size=500)]
    with pytest.warns(UserWarning, match="1 row.s. lie so far"):
        loo = fitted(np.zeros((501, 1)), y, n_draws=100, thin=1).loo()
    assert np.isnan(loo.elpd)
    assert np.isnan(loo.pointwise).nonzero()[0].tolist() == [0]


@may_warn
def test_a_single_row_cannot_be_left_out():
    with pytest.raises(ValueError, match="at least two rows"):
        fitted([[1.0]], [3], "poisson", n_draws=50).loo()


def test_a_saved_model_resumes_if_it_kept_its_rows(survey, tmp_path):
    frame, _, model = survey
    statblitz.save(model, tmp_path / "whole", keep_data=True)
    longer = statblitz.load(tmp_path / "whole").resume(200)
    assert_array_equal(longer.posterior_.draws[:, :1000], model.posterior_.draws)
    assert_allclose(longer.posterior_.draws[:, 1000:].mean(axis=(0, 1)), model.posterior_.mean, atol=0.1)
    statblitz.save(model, tmp_path / "light")
    assert_array_equal((light := statblitz.load(tmp_path / "light")).predict(frame), model.predict(frame))
    for method in (light.resume, light.loo):
        with pytest.raises(ValueError, match="keep_data=True"):
            method()


@may_warn
def test_threads_change_no_draw(survey):
    fit = {"groups": "school"}
    assert_array_equal(
        *(fitted(survey[0], "mark", fit=fit, n_draws=9, n_jobs=n).posterior_.draws for n in (1, 3))
    )


@pytest.mark.parametrize(
    ("settings", "fit", "message"),
    [
        ({"family": "cox"}, {}, "family must be"),
        ({"family": "gamma"}, {}, "above 0, but row"),
        ({"family": "binomial"}, {}, "from 0 to 1"),
        ({"df": 3}, {}, "df=3 would have no effect"),
        ({"group_slopes": ["hours"]}, {}, "no effect without groups"),
        ({"group_slopes": ["days"]}, {"groups": "town"}, "'days', which is not a column"),
        ({"group_slopes": {"city": ["hours"]}}, {"groups": "town"}, "names 'city'"),
        ({"prior_scale": {"hours": -1}}, {}, "prior_scale"),
        ({"prior": "horseshoe", "expected_nonzero": 99}, {}, "expected_nonzero must be below"),
        ({}, {"groups": ["school", "city"]}, "no 'city'"),
        ({}, {"groups": [1, 2]}, "label for each"),
        ({}, {"groups": [None, *range(599)]}, "missing values"),
    ],
)
def test_errors_name_their_cause(survey, settings, fit, message):
    with pytest.raises(ValueError, match=message):
        fitted(survey[0], "mark", fit=fit, **settings)


def test_ctrl_c_stops_a_fit(survey):
    assert_interruptible(lambda: fitted(survey[0], "mark", thin=10**9))
