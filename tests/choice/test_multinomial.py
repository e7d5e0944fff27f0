import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LogisticRegression

from statblitz.choice import MixedLogit, MultinomialLogit, wide_to_long
from statblitz.choice._clusters import InformationRoot, jackknife_scores
from statblitz.datasets import make_choices
from tests.shared_data import read_reference, read_table

ROLES = {"situation": "task", "person": "who"}
MODELS = pytest.mark.parametrize(
    "model",
    [MultinomialLogit(covariance_type="hessian"), MixedLogit({"b": "normal"}, n_draws=64, random_state=0)],
    ids=["plain", "mixed"],
)


def table(n_people=80):
    """Every person numbers their own tasks from 0."""
    X, y, situation, person = make_choices([-1, 1], [[0, 0], [0, 1]], n_people=n_people, random_state=0)
    a, b = np.round(64 * X.T) / 64
    return pd.DataFrame({"a": a, "b": b, "y": y, "task": situation % 10, "who": [f"p{i:04}" for i in person]})


def electricity():
    frame = read_table("choice/electricity_long.csv.gz").drop(columns="alt")
    return MultinomialLogit(covariance_type="hessian").fit(frame, "choice", situation="chid", person="id")


def travelmode():
    frame = read_table("choice/travelmode.csv")
    X = frame[["gcost", "wait"]].assign(air_income=frame["income"] * (frame["mode"] == "air"))
    model = MultinomialLogit(covariance_type="hessian", constants=True, reference="car")
    return model.fit(X, frame["choice"], situation=frame["individual"], alternative=frame["mode"])


def swissmetro():
    wide = read_table("choice/swissmetro.csv.gz").query("PURPOSE in (1, 3) and CHOICE != 0").copy()
    wide.loc[wide["GA"] == 1, ["TRAIN_CO", "SM_CO"]] = 0
    wide.loc[wide["SP"] == 0, ["TRAIN_AV", "CAR_AV"]] = 0
    wide["CHOICE"] = wide["CHOICE"].map({1: "train", 2: "sm", 3: "car"})
    suffixes = {"time": "TT", "cost": "CO", "open": "AV"}
    sources = {name: {m: f"{m.upper()}_{s}" for m in ("train", "sm", "car")} for name, s in suffixes.items()}
    long = wide_to_long(wide, sources, choice="CHOICE")
    roles = {"situation": long["situation"], "alternative": long["alternative"], "available": long["open"]}
    return MultinomialLogit(covariance_type="hessian", constants=True, reference="sm").fit(
        long[["time", "cost"]] / 100, long["chosen"], **roles
    )


@pytest.mark.parametrize(("case", "fit"), list(enumerate([electricity, travelmode, swissmetro])))
def test_it_matches_mlogit(case, fit):
    reference, model = read_reference("mnl")["cases"][case], fit()
    names = [term.replace("constant", "(Intercept)") for term in model.terms_]
    assert model.log_likelihood_ == pytest.approx(reference["loglik"], abs=1e-8)
    assert_allclose(model.coef_, [reference["coef"][name] for name in names], rtol=1e-6)
    assert_allclose(model.stderr_, [reference["se"][name] for name in names], rtol=1e-6)


@pytest.mark.parametrize("kind", ["hessian", "robust", "cluster"])
def test_two_alternatives_are_a_logistic_regression(kind):
    X, y, situation, person = make_choices([-1, 1], np.eye(2), n_people=100, n_alternatives=2, random_state=0)
    model = MultinomialLogit(constants=True, covariance_type=kind)
    model.fit(X, y, situation=situation, person=person, alternative=np.arange(len(y)) % 2)
    design = np.c_[X[1::2] - X[::2], np.ones(1000)]
    peer = LogisticRegression(C=1e12, fit_intercept=False, solver="newton-cholesky", tol=1e-12).fit(
        design, y[1::2]
    )
    p = peer.predict_proba(design)[:, 1]
    inverse, scores = np.linalg.inv(design.T * (p * (1 - p)) @ design), design * (y[1::2] - p)[:, None]
    if kind == "cluster":
        scores = scores.reshape(100, 10, 3).sum(axis=1) * np.sqrt(100 / 99)
    assert_allclose(model.coef_, peer.coef_[0], atol=1e-7)
    expected = inverse if kind == "hessian" else inverse @ scores.T @ scores @ inverse
    assert_allclose(model.params_covariance_, expected, rtol=1e-6)
    assert "constant:1" in model.summary()


@MODELS
def test_row_order_library_offsets_and_units_do_not_matter(model):
    frame = table()
    expected = clone(model).fit(frame, "y", **ROLES)
    order = np.random.default_rng(0).permutation(len(frame))
    other = pl.from_pandas(frame.assign(a=frame["a"] + 1.7e9, b=frame["b"] * 2.0**-30).iloc[order])
    moved = pickle.loads(pickle.dumps(clone(model).fit(other, "y", **ROLES)))
    assert_allclose(moved.coef_ * [1, 2.0**-30], expected.coef_, rtol=1e-9)
    assert_allclose(moved.stderr_ * [1, 2.0**-30], expected.stderr_, rtol=1e-6)
    assert_allclose(moved.predict_proba(other, **ROLES), expected.predict_proba(frame, **ROLES)[order])
    assert moved.score(other, "y", **ROLES) * 800 == pytest.approx(expected.log_likelihood_)


@MODELS
def test_unavailable_rows_and_rows_of_weight_zero_are_absent(model):
    frame = table()
    available = (frame["y"] == 1) | (np.random.default_rng(0).random(len(frame)) < 0.6)
    weights = frame["who"] != "p0003"
    expected = clone(model).fit(frame[available & weights], "y", **ROLES)
    frame.loc[~(available & weights), "a"] = np.nan
    frame.loc[~weights, "y"] = 1
    fitted = clone(model).fit(frame, "y", available=available, sample_weight=weights, **ROLES)
    assert_array_equal(fitted.params_, expected.params_)
    probabilities = fitted.predict_proba(frame[weights], available=available[weights], **ROLES)
    assert_array_equal(probabilities > 0, available[weights])
    assert_allclose(probabilities.reshape(-1, 4).sum(axis=1), 1)
    chosen = fitted.predict(frame[weights], available=available[weights], **ROLES)
    assert_array_equal(chosen.reshape(-1, 4), np.eye(4)[probabilities.reshape(-1, 4).argmax(axis=1)])


@pytest.mark.parametrize("kind", ["auto", "hessian", "robust", "cluster"])
def test_frequency_weights_are_repeats(kind):
    frame = table()
    counts = 1 + frame["task"] % 3
    copies = pd.concat([frame[counts > k].assign(task=lambda f, k=k: f["task"] + 10 * k) for k in range(3)])
    weighted = MultinomialLogit(covariance_type=kind, frequency_weights=True).fit(
        frame, "y", sample_weight=counts, **ROLES
    )
    repeated = MultinomialLogit(covariance_type=kind).fit(copies, "y", **ROLES)
    for name in ("coef_", "stderr_", "bic_"):
        assert_allclose(getattr(weighted, name), getattr(repeated, name))


@pytest.mark.parametrize("kind", ["auto", "hessian", "robust", "cluster"])
def test_the_scale_of_other_weights_has_no_effect(kind):
    frame, model = table(), MultinomialLogit(covariance_type=kind)
    small, large = (
        model.fit(frame, "y", sample_weight=k * (1 + frame["task"] % 3), **ROLES).summary()
        for k in (1e-4, 1e4)
    )
    assert small == large
    assert "Standard errors: " in small


def test_default_errors_allow_for_people_whose_tastes_differ():
    covered = []
    for seed in range(100):
        X, y, situation, person = make_choices(
            [0, 1], [[4, 0], [0, 0]], n_people=25, n_choices=20, random_state=seed
        )
        covered.append(
            MultinomialLogit().fit(X, y, situation=situation, person=person).coef_table().pvalue[0] > 0.05
        )
    assert np.mean(covered) >= 0.9
    with pytest.raises(ValueError, match="covariance_type"):
        MultinomialLogit(covariance_type="hessian").fit(X, y, situation=situation, cluster=person)


@pytest.mark.parametrize(("sizes", "n_exposed"), [([600] + [20] * 19, 10), ([400, 5, 5] + [30] * 17, 3)])
def test_default_errors_allow_for_a_cluster_that_dominates_a_term(sizes, n_exposed):
    cluster = np.repeat(np.arange(20), sizes)
    rows, offer = np.arange(len(cluster)).repeat(2), np.tile([1, 0], len(cluster))
    X, rejected = np.column_stack([offer, offer * (cluster[rows] < n_exposed)]), []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        taken = rng.normal(0, 0.7, 20)[cluster] + rng.logistic(size=len(cluster)) > 0
        model = MultinomialLogit().fit(X, taken[rows] == offer, situation=rows, cluster=cluster[rows])
        rejected.append(model.coef_table().pvalue[1] < 0.05)
    assert np.mean(rejected) <= 0.08


def test_a_cluster_of_high_leverage_is_left_out_of_a_newton_step():
    rng = np.random.default_rng(0)
    rows, scores = rng.normal(size=(120, 3)), rng.normal(size=(60, 3))
    codes = rng.permutation(np.repeat(np.arange(4), [30, 10, 10, 10]))
    totals, _ = jackknife_scores(scores, InformationRoot(rows, 2), codes)
    for cluster, total in enumerate(totals):
        others = rows[codes.repeat(2) != cluster]
        step = np.linalg.solve(others.T @ others, scores[codes == cluster].sum(axis=0))
        assert_allclose(np.linalg.solve(rows.T @ rows, total), step)


def test_only_a_term_that_rests_on_one_person_has_no_error():
    frame = table()
    frame["c"] = np.random.default_rng(0).normal(size=len(frame)) * (frame["who"] == "p0003")
    model = MultinomialLogit().fit(frame, "y", **ROLES)
    without = MultinomialLogit().fit(frame.drop(columns="c"), "y", **ROLES)
    assert_allclose(model.stderr_, [*without.stderr_, np.nan], rtol=0.02)
    assert "one cluster" in model.summary()
    worth = model.willingness_to_pay("a").stderr
    assert_allclose(worth, [*without.willingness_to_pay("a").stderr, np.nan], rtol=0.02)


def test_a_reference_without_constants_is_refused():
    with pytest.raises(ValueError, match="constants=True"):
        MultinomialLogit(reference="w").fit(table(), "y", **ROLES)


def test_shares_and_elasticities_have_their_closed_forms():
    frame = table()
    frame["a"] += 5
    roles = {**ROLES, "alternative": np.resize(list("wxyz"), len(frame))}
    model = MultinomialLogit(constants=True).fit(frame, "y", **roles)
    observed = frame["y"].to_numpy().reshape(-1, 4).mean(axis=0)
    assert_allclose(list(model.predict_shares(frame, **roles).values()), observed, atol=1e-7)
    p, a = model.predict_proba(frame, **roles).reshape(-1, 4), frame["a"].to_numpy().reshape(-1, 4)
    expected = model.coef_[0] * (np.diag((p * a).sum(axis=0)) - (p * a).T @ p) / p.sum(axis=0)
    assert_allclose(
        [list(row.values()) for row in model.elasticities(frame, "a", **roles).values()], expected
    )


def test_willingness_to_pay_inverts_the_test_of_a_ratio():
    model = MultinomialLogit(covariance_type="hessian").fit(table(10), "y", **ROLES)
    worth, V = model.willingness_to_pay("a"), model.params_covariance_
    assert worth.terms == ("b",)
    assert worth.estimate[0] == pytest.approx(-model.coef_[1] / model.coef_[0])
    slope = np.array([worth.estimate[0], 1]) / model.coef_[0]
    assert worth.stderr[0] == pytest.approx(np.sqrt(slope @ V @ slope))

    def excess(ratio):
        contrast = np.array([ratio, 1])
        return abs(contrast @ model.coef_) / np.sqrt(contrast @ V @ contrast) - 1.959964

    assert_allclose(
        worth.conf_int()[0], [brentq(excess, worth.estimate[0], end) for end in (-9, 9)], rtol=1e-6
    )
    assert np.isinf(worth.conf_int(1 - 1e-14)).all()


def test_separation_is_reported():
    frame = table()
    frame["gift"] = frame["y"] * (frame.index < 32)
    with pytest.warns(ConvergenceWarning, match=r"Separation.*\['gift'\]"):
        model = MultinomialLogit().fit(frame, "y", **ROLES)
    assert_array_equal(np.isnan(model.stderr_), [False, False, True])


@MODELS
@pytest.mark.parametrize(
    ("change", "roles", "message"),
    [
        (
            lambda f: f.assign(y=f["y"] * (f.index // 4 != 13)),
            {},
            "Situation 3 of person 'p0001' has no chosen",
        ),
        (
            lambda f: f.assign(y=f["y"] | (f.index // 4 == 13)),
            {},
            "Situation 3 of person 'p0001' has more than",
        ),
        (
            lambda f: f.assign(v=f.index // 4 != 13),
            {"available": "v"},
            "3 of person 'p0001' has an unavailable",
        ),
        (lambda f: f.assign(a=f.index // 40, b=1), {}, "No column of X varies"),
        (lambda f: f.assign(c=f["a"] + f["task"]), {}, r"\['a', 'c'\] are collinear"),
        (lambda f: f.assign(a=f["a"].where(f.index != 7)), {}, "NaN at row 7, column 'a'"),
        (lambda f: f.assign(note=f.index.astype(str)), {}, "'note'.*identifier"),
        (lambda f: f.assign(y=2 * f["y"]), {}, "y must be 0 or 1"),
        (lambda f: f.assign(who=f["who"].where(f.index != 7)), {}, "person has missing"),
        (lambda f: f.assign(w=f.index), {"sample_weight": "w"}, "differ in sample_weight"),
        (lambda f: f, {"situation": "nothing"}, "situation='nothing'"),
        (lambda f: f, {"situation": [1, 2]}, "situation must have shape"),
    ],
)
def test_bad_data_are_named(model, change, roles, message):
    with pytest.raises(ValueError, match=message):
        clone(model).fit(change(table(5)), "y", **ROLES | roles)


@MODELS
def test_prediction_checks_its_input(model):
    frame = table()
    with pytest.raises(NotFittedError):
        model.predict(frame, **ROLES)
    fitted = clone(model).fit(frame, "y", **ROLES)
    with pytest.raises(ValueError, match="Out of place"):
        fitted.predict(frame[frame.columns[::-1]], **ROLES)
    with pytest.raises(TypeError, match="availble"):
        fitted.predict(frame, availble="y", **ROLES)


@pytest.mark.parametrize("library", [pd, pl])
def test_wide_to_long(library):
    wide = library.DataFrame(
        {"pick": [2, 1], "c1": [1.5, None], "c2": [3, 4], "seat": [1, 0], "id": ["u", "v"]}
    )
    long = wide_to_long(wide, {"cost": {1: "c1", 2: "c2"}, "seat": {2: "seat"}}, choice="pick")
    assert type(long) is type(wide)
    assert list(long["id"]) == list("uuvv")
    expected = [[0, 1, 0, 1.5, 0], [0, 2, 1, 3, 1], [1, 1, 1, np.nan, 0], [1, 2, 0, 4, 0]]
    assert_array_equal(
        long[["situation", "alternative", "chosen", "cost", "seat"]].to_numpy().astype(float), expected
    )
    for attributes, message in [
        ({"cost": {1: "c1", 3: "c2"}}, "Row 0 chose 2"),
        ({"cost": {1: "c1", 2: "c3"}}, "no column 'c3'"),
        ({"cost": {1: "c1", 2: "id"}}, "'id' must hold numbers"),
        ({"id": {1: "c1", 2: "c2"}}, "two columns named 'id'"),
    ]:
        with pytest.raises(ValueError, match=message):
            wide_to_long(wide, attributes, choice="pick")


@MODELS
def test_later_calls_use_the_columns_that_fit_named(model):
    frame = table().eval("open = (y == 1) | (a < 1)")
    fitted = clone(model).fit(frame, "y", available="open", **ROLES)
    assert_array_equal(fitted.predict_proba(frame), fitted.predict_proba(frame, available="open", **ROLES))
    with pytest.raises(ValueError, match="person is needed"):
        fitted.predict(frame[["a", "b"]], situation=frame["task"], available=None)
