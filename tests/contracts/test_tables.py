"""Every estimator reads every kind of column alike in each library, or refuses it by name."""

import inspect

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.base import is_classifier
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.utils import get_tags

from statblitz import causal, choice, kernels, smoothing, transfer
from statblitz.forest import RandomForestRegressor
from statblitz.linear import Ridge
from statblitz.linear._selection.base import Selector
from tests.contracts.discovery import SUBJECTS, answer_of
from tests.contracts.entry_points import entry_points, numbers_in
from tests.contracts.plain_arguments import RULES
from tests.input.frames import FACTORS, LIBRARIES, NUMBERS, TIMES, as_numbers, every_kind
from tests.neural.conftest import one_thread_and_seeded_modules  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore")

FRAME = every_kind()
ROWS = np.arange(len(FRAME))
Y = (FRAME.amount + (FRAME.site == "east") + np.sin(ROWS)).to_numpy()
TREATED = {"treatment": ROWS % 2}
CHOSEN = Y.reshape(-1, 3).max(axis=1).repeat(3) == Y
WITH_TRANSFORMERS = ("cluster", "kernels", "manifold", "neural", "smoothing", "transfer")
QUICK = {"n_estimators": 8, "outcome_model": Ridge(), "propensity_model": Ridge(), "estimator": Ridge()}


def quick(cls, **more):
    known = inspect.signature(cls).parameters
    settings = {name: value for name, value in (QUICK | {"random_state": 0}).items() if name in known}
    return lambda: cls(**settings | more)


def standard(subject):
    y = np.exp(Y / 4) if get_tags(subject.make()).target_tags.positive_only else Y
    return subject.make, lambda X: (np.digitize(Y, [0.3]) if is_classifier(subject.make()) else y, {})


def with_domains(cls, *names, **more):
    def arguments(X):
        return Y, {name: X if name.startswith("X") else Y for name in names}

    return quick(cls, **more), arguments


#: For each estimator, how to make it, and the y and other arguments of its fit to a table.
ESTIMATORS = {
    **{subject.cls.__name__: standard(subject) for subject in SUBJECTS},
    **{
        cls.__name__: (quick(cls), lambda X: (Y, TREATED))
        for cls in (
            causal.CausalForest,
            causal.CausalTree,
            causal.DRLearner,
            causal.PartiallyLinearDML,
            causal.PolicyTree,
            causal.SLearner,
            causal.TLearner,
            causal.TMLE,
        )
    },
    "InstrumentalForest": (
        quick(causal.InstrumentalForest),
        lambda X: (Y, TREATED | {"instrument": ROWS % 2}),
    ),
    "CausalBART": (
        quick(causal.CausalBART, outcome_model=RULES["causal.CausalBART"]["outcome_model"]),
        lambda X: (Y, TREATED),
    ),
    "MultinomialLogit": (choice.MultinomialLogit, lambda X: (np.roll(CHOSEN, 3), {"situation": ROWS // 3})),
    "MixedLogit": (
        quick(choice.MixedLogit, random={"amount": "normal"}, n_draws=8, max_iter=3),
        lambda X: (np.roll(CHOSEN, 3), {"situation": ROWS // 3}),
    ),
    "ImportanceWeighting": with_domains(transfer.ImportanceWeighting, "X_target"),
    "CovarianceAlignment": with_domains(transfer.CovarianceAlignment, "X_target"),
    "DomainMixture": with_domains(transfer.DomainMixture, "X_target", "y_target", target_share=0.5),
    "ProxyTransferRegressor": with_domains(transfer.ProxyTransferRegressor, "X_proxy", "y_proxy", n_steps=2),
}


def fitted(name, X):
    make, arguments = ESTIMATORS[name]
    y, others = arguments(X)
    return make().fit(X, y, **others)


def answer(model, X):
    if isinstance(model, choice.MultinomialLogit | choice.MixedLogit):
        return model.predict_proba(X, situation=ROWS // 3)
    if isinstance(model, Selector):  # whose output may hold text
        return np.append(model.support_, model.transform(X).shape)
    if isinstance(model, causal.PartiallyLinearDML):
        return model.outcome_residuals_
    return model.scores_ if isinstance(model, causal.TMLE) else answer_of(model, X)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_each_library_gives_the_same_answer_or_names_the_column(name):
    usable = NUMBERS + TIMES + FACTORS
    for _ in range(3):
        try:
            model = fitted(name, FRAME[usable])
            break
        except (TypeError, ValueError) as error:
            refused = [column for column in FACTORS + TIMES if f"Column {column!r}" in str(error)]
            assert refused, error  # noqa: PT017
            for library in LIBRARIES.values():
                with pytest.raises(type(error), match=f"Column {refused[0]!r}"):
                    fitted(name, library(FRAME[usable]))
            kind = FACTORS if refused[0] in FACTORS else TIMES
            usable = [column for column in usable if column not in kind]
    expected = answer(model, FRAME[usable])
    for label, library in LIBRARIES.items():
        table = library(FRAME[usable])
        is_spelt = label == "polars" and "region" in usable
        if not is_spelt:
            assert_array_equal(answer(model, table), expected, label)
        if not (is_spelt and name.startswith("Hashed")) and label in ("polars", "Arrow"):
            assert_allclose(answer(fitted(name, table), table), expected, 1e-6, 1e-9, err_msg=label)


@pytest.mark.parametrize("name", [name for name in ESTIMATORS if not name.startswith("Hashed")])
def test_times_are_microseconds_and_keep_their_kind(name):
    spares_times = name in ("LassoCV", "ElasticNetCV", "GLMCV", "CoxRegressionCV")  # from their penalty
    needs_one_unit = ESTIMATORS[name][0]()._needs_one_unit or spares_times
    frame = FRAME[["stamp", "wait"] + ["amount"] * (not needs_one_unit)]
    model, numbers = fitted(name, frame), pd.DataFrame(as_numbers(frame), columns=frame.columns)
    assert_allclose(answer(model, frame), answer(fitted(name, numbers), numbers), 1e-6, 1e-9)
    if any(hasattr(model, method) for method in ("predict", "transform")):
        for changed in frame.stamp.dt.tz_localize("UTC"), frame.wait, numbers.stamp:
            with pytest.raises(ValueError, match="Column 'stamp'"):
                answer(model, frame.assign(stamp=changed))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_numbers_with_a_mark_are_refused(name):
    marked = FRAME[NUMBERS].assign(count=FRAME["count"].astype(str).mask(ROWS == 70, "?"))
    with pytest.raises(ValueError, match=r"Column 'count'.*'\?'"):
        fitted(name, marked)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_rows_may_be_named_and_must_keep_one_order(name):
    make, arguments = ESTIMATORS[name]
    X = FRAME[NUMBERS]
    y, others = arguments(X)
    rows = {"y": y} | {key: value for key, value in others.items() if not key.startswith("X")}
    if "sample_weight" in inspect.signature(make().fit).parameters:
        rows["sample_weight"] = 1.0 + (ROWS // 3) % 2
    tables = [key for key in others if key.startswith("X")]
    expected = answer(make().fit(X, **rows, **dict.fromkeys(tables, X)), X)
    whole = LIBRARIES["Arrow"](X.assign(**{f"my {role}": values for role, values in rows.items()}))
    model = make().fit(whole, **{role: f"my {role}" for role in rows}, **dict.fromkeys(tables, whole))
    assert_allclose(answer(model, whole), expected, 1e-6, 1e-9)
    assert_allclose(answer(model, X), expected, 1e-6, 1e-9)
    with pytest.raises(ValueError, match="same index in different orders"):
        make().fit(X, **rows | {"y": pd.Series(y)[::-1]}, **dict.fromkeys(tables, X))


def test_tests_and_curves_read_each_library_alike():
    def answers(table):
        return [
            kernels.hsic(table, Y),
            kernels.mmd(table[:45], table[45:]),
            kernels.conditional_hsic_test(table["stamp"], Y, table).statistic,
            kernels.distance_correlation(table["day"], table["zoned"]),
            len(causal.pc_algorithm(table, alpha=0.3).undirected),
            *smoothing.SmoothingSpline(df=4).fit(FRAME["stamp"], Y).predict(table["stamp"]),
        ]

    for label, library in LIBRARIES.items():
        assert_allclose(answers(library(FRAME)), answers(FRAME), 1e-9, 1e-12, err_msg=label)


@pytest.mark.parametrize("name", [name for name in entry_points() if name.startswith(WITH_TRANSFORMERS)])
def test_the_global_output_setting_changes_no_number(name):
    for call in entry_points()[name]:
        if not call.is_offered() or call.path.endswith("score") or "plot" in call.path:
            continue
        expected = [array.squeeze() for _, array in numbers_in(call())]
        with sklearn.config_context(transform_output="pandas"):
            assert_equal([array.squeeze() for _, array in numbers_in(call())], expected, call.path)


@pytest.mark.parametrize(
    "subject",
    [s for s in SUBJECTS if "groups" in inspect.signature(s.cls.fit).parameters],
    ids=lambda s: s.cls.__name__,
)
def test_routed_groups_go_to_the_splitters_that_use_them(subject):
    (X, y), groups = subject.data(), ROWS // 6
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(
            subject.make(), {}, cv=GroupKFold(2), scoring=lambda *_: 0, error_score="raise"
        ).fit(X, y, groups=groups)
        assert_array_equal(answer_of(search.best_estimator_, X), subject.answer(X, y))
        if "cv" in subject.make().get_params():
            search.set_params(estimator__cv=GroupKFold(3)).fit(X, y, groups=groups)
            expected = subject.answer(X, y, params={"cv": GroupKFold(3)}, groups=groups)
            assert_array_equal(answer_of(search.best_estimator_, X), expected)


def test_routing_can_be_asked_for_and_serves_required_arguments():
    with sklearn.config_context(enable_metadata_routing=True):
        forest = RandomForestRegressor(3).set_fit_request(groups=True)
        assert forest.get_metadata_routing().consumes("fit", ["groups"])
        assert causal.CausalForest().get_metadata_routing().consumes("fit", ["treatment", "groups"]) == {
            "treatment"
        }
