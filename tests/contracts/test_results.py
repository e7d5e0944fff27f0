"""Every result is a table: a frame of either library, text, and HTML in which users' text stays text."""

import copy
import dataclasses
import inspect
import pickle
import pkgutil
import sys
import typing
from functools import cache
from html.parser import HTMLParser
from importlib import import_module
from operator import attrgetter

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from sklearn.tree import DecisionTreeClassifier

import statblitz
from statblitz import (
    causal,
    choice,
    cluster,
    density,
    forest,
    graphical,
    hashing,
    kernels,
    linear,
    mcmc,
    neural,
    policy,
    robust,
    smoothing,
    transfer,
)
from statblitz._base.results import Estimates, Result, Summary, Tabular
from statblitz.datasets import make_choices
from tests.contracts.public_api import current

pytestmark = pytest.mark.filterwarnings("ignore")

NAME = '<b x="1">$a$ &amp;</td>'
ESTIMATES = ["estimate", "stderr", "statistic", "pvalue", "lower", "upper"]

rng = np.random.default_rng(0)
X = pd.DataFrame({NAME: rng.integers(2, size=300) * 1.0, "b": rng.normal(size=300)})
treated = rng.random(300) < 0.5
y = X["b"].to_numpy() + 4 * treated * X[NAME].to_numpy() + rng.normal(size=300)
array = X.to_numpy()
network = graphical.BayesianNetwork(
    {NAME: ["no", NAME], (1, 2): 2}, {(1, 2): [NAME]}, {NAME: [0.3, 0.7], (1, 2): [[0.9, 0.1], [0.2, 0.8]]}
)
tree = graphical.JunctionTree(network)
mdp = policy.FiniteMDP(np.tile([0.5, 0.25, 0.25], (3, 2, 1)), rng.random((3, 2)), gamma=0.5)
attributes, chosen, situation, person = make_choices([-1.0, 1.0], n_people=30, random_state=0)
attributes = pd.DataFrame(attributes, columns=["price", NAME])
roles = {"situation": situation, "alternative": np.resize([NAME, "b", "c"], len(chosen))}
nuisances = {"outcome_model": linear.LinearRegression(), "propensity_model": linear.LogisticRegression()}


def bowl(z):
    return -(z**2).sum(1) / 2


@cache
def tmle():
    return causal.TMLE(cv=2, random_state=0, **nuisances).fit(X, y > 1, treatment=treated)


@cache
def logit(kind=choice.MultinomialLogit, **options):
    return kind(**options).fit(attributes, chosen, **roles)


@cache
def classifier():
    return forest.RandomForestClassifier(8, oob_score=True, random_state=0).fit(X, treated)


@cache
def variational():
    return neural.VariationalInference(n_steps=3, random_state=0).fit(bowl, [1.0])


def surface():
    return neural.LossSurface(torch.nn.Linear(2, 1, bias=False), [[2, 0], [0, 4]], [1, 1])


def comparison():
    return transfer.TransferComparison({"transfer": {NAME: np.array([0.8, 1.0])}})


def gibbs():
    return network.gibbs(n_draws=20, n_warmup=2, random_state=0)


#: Those whose table holds `NAME`.
NAMED = {
    "coefficients": lambda: linear.LinearRegression().fit(X, y).coef_table(),
    "least squares": lambda: linear.LinearRegression().fit(X, y).summary(),
    "ratios": lambda: linear.GLM("binomial").fit(X, treated).ratio_table(),
    "wald tests": lambda: linear.GLM("binomial").fit(X, treated).wald_tests(),
    "debiased": lambda: linear.DebiasedLasso().fit(X, y).summary(),
    "robust": lambda: robust.MEstimator().fit(X, y).summary(),
    "logit": lambda: logit().summary(),
    "worth": lambda: logit().willingness_to_pay("price"),
    "shares": lambda: logit().predict_shares(attributes, **roles),
    "elasticities": lambda: logit().elasticities(attributes, "price", **roles),
    "balance": lambda: tmle().balance_table(),
    "marginal": lambda: tmle().marginal_effect(NAME),
    "shap": lambda: classifier().shap_values(X[:3]),
    "dependence": lambda: classifier().partial_dependence(X, NAME),
    "subgroups": lambda: (
        causal.CausalTree(1, random_state=0, **nuisances).fit(X, y, treatment=treated).summary()
    ),
    "contrasts": lambda: (
        causal.PartiallyLinearDML().fit(X, y, treatment=np.resize([NAME, "y", "z"], len(y))).ate_
    ),
    "confounders": lambda: tmle().sensitivity(NAME),
    "policy": lambda: (
        causal.PolicyTree(1, random_state=0).fit(X[[NAME]], scores=X[NAME] - X[NAME].mean()).summary()
    ),
    "graph": lambda: causal.pc_algorithm({NAME: y, "b": X["b"]}),
    "marginals": tree.marginals,
    "explanation": tree.most_probable,
    "posteriors": lambda: tree.query_rows({(1, 2): [0, 1, None] * 4}),
    "approximation": network.belief_propagation,
    "gibbs": gibbs,
    "gibbs marginals": lambda: gibbs().marginals,
    "draws": lambda: mcmc.MCMCResult(array.reshape(2, -1, 2), names=[NAME, 1]),
    "nuts": lambda: mcmc.nuts(lambda x: (-x @ x, -2 * x), [0], n_draws=200, names=[NAME], random_state=0),
    "ladder": lambda: mcmc.parallel_tempering(
        lambda x: -x @ x, [0], n_draws=1000, names=[NAME], random_state=0
    ),
    "posterior": lambda: mcmc.BayesianGLM(random_state=0).fit(X, y).summary(),
    "divergence": lambda: transfer.h_delta_h_divergence(X[:50], X[50:]),
    "comparison": comparison,
    "drift": lambda: kernels.DriftDetector().fit(X).test(X.assign(**{NAME: 0.0})),
    "distribution": lambda: density.maximum_entropy([NAME, "b"]),
}
RESULTS = NAMED | {
    "tmle": lambda: tmle().summary(),
    "targeting": lambda: tmle().targeting_curve(NAME),
    "effect": lambda: tmle().ate_,
    "loo": lambda: mcmc.BayesianGLM(random_state=0).fit(X, y).loo(),
    "ratio": lambda: tmle().risk_ratio_,
    "quantiles": lambda: tmle().distributional_effect(n_resamples=5, random_state=0),
    "scan": lambda: (
        causal.TreatmentEffectSubsetScan(n_permutations=3).fit(X[[NAME]], y, treatment=treated).summary()
    ),
    "no edges": lambda: causal.pc_algorithm(array),
    "certificate": lambda: cluster.certify_kmeans([[0], [1], [10], [11]], [0, 1, 0, 1]),
    "scan of k": lambda: cluster.scan_kmeans(array, [1, 2, 3], random_state=0),
    "points": lambda: density.maximum_entropy(array[:3]),
    "diagnostics": lambda: classifier().oob_diagnostics_,
    "nodes": lambda: classifier().estimators_[0].tree_,
    "selection": lambda: graphical.select_ising_graph(np.where(array > 0.5, 1, -1), n_alphas=3),
    "network": lambda: graphical.select_network(array > 0.5),
    "collisions": lambda: hashing.collision_report([["a", "x"], ["b", "y"]], [1, 64], random_state=0),
    "largest weights": lambda: (
        hashing.HashedLogisticRegression(64, text_features="all")
        .fit(["aa", "bb", "cc"], [0, 1, 2])
        .largest_weights(["aa bb"])
    ),
    "cholesky": lambda: kernels.pivoted_cholesky(["a", "b", "a"]),
    "test": lambda: kernels.hsic_test(y[:30], y[30:60], n_permutations=9, random_state=0),
    "lasso bound": lambda: linear.lasso_oracle_bound(array, [1, 0], sigma=1.0),
    "iht bound": lambda: linear.iht_error_bound(array, n_nonzero_coefs=2, sparsity=1, sigma=1.0),
    "glm path": lambda: linear.glm_path(array, y, alphas=4),
    "tradeoff": lambda: linear.tradeoff_curve(array, y),
    "sparse eigenvalues": lambda: linear.sparse_eigenvalues(array, 1),
    "restricted eigenvalue": lambda: linear.restricted_eigenvalue(array, [0]),
    "evidence": lambda: variational().evidence(bowl, n_draws=100),
    "variance": lambda: variational().gradient_variance(bowl, n_repeats=2),
    "rank": lambda: (
        neural.MultilayerRegressor((2,), n_epochs=1).fit(array, y).rank_condition(array[:4], y[:4])
    ),
    "sensitivity": lambda: neural.prior_sensitivity([0, 1], [0, -9], [-9, 0], epsilon=0.5),
    "extremes": lambda: surface().extreme_eigenvalues(),
    "spectrum": lambda: surface().spectral_density(),
    "critical": lambda: surface().critical_points(n_init=1, random_state=0),
    "code": lambda: neural.VAE(1, hidden_sizes=(2,), n_epochs=1).fit(array).code_length(array[:4]),
    "band": lambda: smoothing.SparseAdditiveRegressor().fit(array, y).confidence_bands(array, y, [0])[(0,)],
    "evaluation": lambda: mdp.evaluate(np.full((3, 2), 0.5)),
    "iteration": lambda: mdp.conservative_iteration(max_iter=2),
    "bound": lambda: transfer.ben_david_bound(0.1, 0.2, joint_error=0.05, vc_dimension=10, n_unlabeled=500),
    "joint error": lambda: transfer.estimate_joint_error(
        DecisionTreeClassifier(), array, treated, array, treated
    ),
    "weights": lambda: transfer.kernel_mean_matching(array[:80], array[80:100]),
}


@cache
def result(name):
    return RESULTS[name]()


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


def descendants(cls):
    return {cls}.union(*map(descendants, cls.__subclasses__()))


def test_every_kind_of_result_is_tried():
    for module in pkgutil.walk_packages(statblitz.__path__, "statblitz."):
        if not module.name.endswith("__main__") and "._cuda." not in module.name:
            import_module(module.name)
    assert descendants(Tabular) - {Tabular, Result, Estimates} == {type(result(name)) for name in RESULTS}


def test_every_public_call_returns_its_records_and_summaries_as_tables():
    is_input = {kernels.Kernel, density.expectation().__class__, type(density.expectation() == 0)}
    for path in current():
        owner, _, name = path.rpartition(".")
        call = getattr(attrgetter(owner)(statblitz) if owner else statblitz, name, None)
        returned = getattr(getattr(call, "fget", call), "__annotations__", {}).get("return")
        for kind in filter(inspect.isclass, [returned, *typing.get_args(returned)]):
            is_record = dataclasses.is_dataclass(kind) or hasattr(kind, "_field_defaults")
            assert issubclass(kind, Tabular) or kind in is_input or not is_record, path
        assert name != "summary" or returned is Summary, path


@pytest.mark.parametrize("name", RESULTS)
def test_both_libraries_hold_the_same_table(name):
    first, second = result(name).to_frame(), result(name).to_frame("polars")
    assert (type(first), type(second)) == (pd.DataFrame, pl.DataFrame)
    assert (list(first), len(first)) == (second.columns, len(second))
    assert len(first) or name == "no edges"
    assert pl.Object not in second.dtypes
    for column in first:
        if second[column].dtype.is_numeric():
            np.testing.assert_array_equal(first[column], second[column])
        else:
            assert list(map(str, first[column].dropna())) == list(map(str, second[column].drop_nulls()))


@pytest.mark.parametrize("name", RESULTS)
def test_html_is_a_table_in_which_text_stays_text(name):
    page = Page(result(name)._repr_html_())
    assert {"table", "th"} <= set(page.tags) <= {"div", "table", "thead", "tbody", "tr", "th", "td"}
    assert page.tags.count("tr") <= 62
    assert name not in NAMED or any(NAME in text for text in page.texts)


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_keeps_its_table_when_copied_and_shares_nothing_with_a_frame(name):
    before, frame = result(name).to_frame().copy(), result(name).to_frame()
    for column in frame.select_dtypes(float):
        frame.loc[:, column] = -1.0
    for twin in (result(name), copy.deepcopy(result(name)), pickle.loads(pickle.dumps(result(name)))):
        pd.testing.assert_frame_equal(twin.to_frame(), before)
    assert b"statblitz." not in pickle.dumps(result(name))
    if isinstance(result(name), Result):
        summary = result(name).summary()
        assert isinstance(summary, str)
        assert repr(summary) == str(summary) != ""
        pd.testing.assert_frame_equal(summary.to_frame(), before)


@pytest.mark.parametrize("name", ["coefficients", "worth", "marginal", "effect", "ratio"])
def test_estimates_have_the_same_columns_and_their_tests_agree_with_their_limits(name):
    frame, nothing = result(name).to_frame(level=0.8), 1 if name == "ratio" else 0
    assert list(frame)[:7] == [NAME if name == "marginal" else "term", *ESTIMATES]
    np.testing.assert_array_equal(frame["estimate"], result(name).estimate)
    np.testing.assert_array_equal(frame[["lower", "upper"]], np.atleast_2d(result(name).conf_int(0.8)))
    for row, pvalue in enumerate(frame["pvalue"]):
        if pvalue > 1e-9:
            limits = result(name).to_frame(level=1 - pvalue).loc[row, ["lower", "upper"]]
            assert np.abs(limits - nothing).min() < 1e-5


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_missing_library_is_named(library, monkeypatch):
    table = result("coefficients")
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ModuleNotFoundError, match=f"its '{library}' extra"):
        table.to_frame(library)
    assert "intercept" in table._repr_html_()
    with pytest.raises(ValueError, match="library"):
        table.to_frame("arrow")


def test_a_line_break_or_terminal_code_in_a_name_is_spelled_out():
    name = "a\nb\x1b[2J"
    table = linear.LinearRegression().fit(X.rename(columns={NAME: name}), y).coef_table()
    assert table.summary().splitlines()[2].startswith(r"a\nb\x1b[2J ")
    assert table.to_frame()["term"][1] == name


def test_a_long_table_shows_its_ends_in_a_notebook_and_its_summary_shows_all():
    weights = result("weights")
    assert "20 more rows" in Page(weights._repr_html_()).texts
    assert Page(weights.summary()._repr_html_()).tags.count("tr") == 81


def test_posteriors_are_listed_by_row_variable_and_state():
    frame = result("posteriors").to_frame().query("variable == @NAME and state == @NAME")
    np.testing.assert_allclose(frame["probability"], [0.14 / 0.41, 0.56 / 0.59, 0.7] * 4)
    assert frame["row"].tolist() == list(range(12))
    expected = [[NAME, "no", 0.3], [NAME, NAME, 0.7], [(1, 2), 0, 0.41], [(1, 2), 1, 0.59]]
    assert result("marginals").to_frame().round(9).to_numpy().tolist() == expected


def test_draws_that_have_no_diagnostics_still_show_in_a_notebook():
    assert mcmc.MCMCResult(np.zeros((2, 3, 1)))._repr_html_() is None
    assert mcmc.MCMCResult(np.full((2, 9, 1), np.nan))._repr_html_() is None


@pytest.mark.parametrize("unit", ["M", "D", "s", "ns"])
def test_dates_are_dates_in_any_unit(unit):
    table = density.maximum_entropy(np.array(["2020-01", "2020-02"], f"datetime64[{unit}]"))
    assert table.to_frame()["value"].dt.month.tolist() == [1, 2]
    assert table.to_frame("polars")["value"].dt.month().to_list() == [1, 2]
    assert "2020-02" in table.summary()
