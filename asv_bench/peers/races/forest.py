import importlib
import os

import numpy as np

from asv_bench.benchmarks.workloads import forest as workloads
from asv_bench.peers.r_session import r_session
from asv_bench.peers.race import Race

MODULES = {
    "statblitz": "statblitz.forest",
    "intelex": "sklearnex.ensemble",
    "scikit-learn": "sklearn.ensemble",
}


def threads():
    return int(os.environ.get("OMP_NUM_THREADS", os.cpu_count()))


def fitting(module, estimator, **params):
    """A contender whose timed call fits a forest and returns its prediction function."""

    def prepare(data):
        forest = getattr(importlib.import_module(module), estimator)
        return lambda: forest(n_jobs=threads(), random_state=0, **params).fit(*data[:2]).predict

    return prepare


def ydf_fitting(estimator, n_estimators, max_features, min_samples_leaf=1):
    def prepare(data):
        import ydf

        classifies = estimator == "RandomForestClassifier"

        def columns(X):
            return {f"x{j}": column for j, column in enumerate(X.T)}

        def fit():
            model = ydf.RandomForestLearner(
                label="y",
                task=ydf.Task.CLASSIFICATION if classifies else ydf.Task.REGRESSION,
                num_trees=n_estimators,
                num_candidate_attributes=max_features,
                min_examples=min_samples_leaf,
                max_depth=-1,
                compute_oob_performances=False,
                num_threads=threads(),
            ).train(columns(data[0]) | {"y": data[1]}, verbose=0)
            if classifies:
                return lambda X: model.predict_class(columns(X)).astype(int)
            return lambda X: model.predict(columns(X))

        return fit

    return prepare


def fitters(estimator, with_ydf=False, **params):
    contenders = {name: fitting(module, estimator, **params) for name, module in MODULES.items()}
    return contenders | ({"ydf": ydf_fitting(estimator, **params)} if with_ydf else {})


def predicting(fitter):
    def prepare(data):
        predict = fitter(data)()
        return lambda: predict(data[2])

    return prepare


def error_rate(data, predict):
    return np.mean(predict(data[2]) != data[3])


def unexplained_variance(data, predict):
    return np.mean((predict(data[2]) - data[3]) ** 2) / np.var(data[3])


def classification(n_rows, n_test=20_000, **shape):
    return lambda seed, scale: workloads.classification(seed, round(n_rows * scale), n_test=n_test, **shape)


def with_integer_codes(contender):
    """For the peers, which take no categories. The coding is not timed."""

    def coded(part):
        if not hasattr(part, "columns"):
            return part
        columns = (column.cat.codes if column.dtype == "category" else column for _, column in part.items())
        return np.column_stack(list(columns)).astype(np.float32)

    return lambda data: contender(tuple(map(coded, data)))


def prediction_race(name, data, target, **params):
    contenders = {
        name: predicting(fitter) if name == "statblitz" else with_integer_codes(predicting(fitter))
        for name, fitter in fitters("RandomForestClassifier", **params).items()
    }
    return Race(name, data, contenders, lambda data, labels: np.mean(labels != data[3]), 0.008, target)


def classification_race(name, data, target, slack=0.008, **params):
    return Race(name, data, fitters("RandomForestClassifier", **params), error_rate, slack, target)


def fastforest_fitting(data):
    from fastforest import FastForest

    return lambda: FastForest(seed=0).fit(*data[:2]).predict


def shap_race(name, data, target, estimator="RandomForestRegressor", **params):
    """Both explain the same trees, on 100 rows. The loss is how far the values miss the predictions."""

    def fitted(data):
        cls = getattr(importlib.import_module("statblitz.forest"), estimator)
        forest = cls(n_jobs=threads(), random_state=0, **params).fit(*data[:2])
        return forest, getattr(forest, "predict_proba", forest.predict)(data[2][:100])

    def ours(data):
        forest, predictions = fitted(data)
        return lambda: ((found := forest.shap_values(data[2][:100])).values, predictions - found.base_values)

    def theirs(data):
        import shap

        from statblitz import to_sklearn

        forest, predictions = fitted(data)
        explainer = shap.TreeExplainer(to_sklearn(forest))
        totals = predictions - explainer.expected_value
        return lambda: (explainer.shap_values(data[2][:100], check_additivity=False), totals)

    def loss(data, output):
        return np.abs(output[0].sum(axis=1) - output[1]).max()

    return Race(name, data, {"statblitz": ours, "shap": theirs}, loss, 1e-9, target)


def scikit_survival_fitting(**params):
    def prepare(data):
        from sksurv.ensemble import RandomSurvivalForest

        y = np.rec.fromarrays([data[1][:, 1] > 0, data[1][:, 0]], names="event,time")
        forest = RandomSurvivalForest(n_jobs=threads(), random_state=0, low_memory=True, **params)
        return lambda: forest.fit(data[0], y).predict

    return prepare


def ranger_fitting(n_estimators):
    """In an R process that holds the data. It searches a grid of 150 times, which is its fast mode."""

    def prepare(data):
        evaluate = r_session("ranger")

        def fit():
            evaluate(
                f"forest <- ranger(x=X, y=y, num.trees={n_estimators}, min.node.size=5, min.bucket=3, "
                f"time.interest=150, oob.error=FALSE, verbose=FALSE, num.threads={threads()}, seed=1)"
            )
            return lambda X: evaluate("cat(rowSums(predict(forest, rows)$chf))", rows=X)

        evaluate("y <- survival::Surv(y[[1]], y[[2]])", X=data[0], y=data[1])
        return fit

    return prepare


def discordance(data, predict):
    risks, (times, events) = predict(data[2]), data[3].T
    comparable = (events[:, None] > 0) & (times[:, None] < times)
    return np.mean((1 - np.sign(risks[:, None] - risks)[comparable]) / 2)


def survival_race(name, data, target, n_estimators=100, slack=0.01):
    contenders = {
        "statblitz": fitting("statblitz.forest", "RandomSurvivalForest", n_estimators=n_estimators),
        "ranger": ranger_fitting(n_estimators),
        "scikit-survival": scikit_survival_fitting(n_estimators=n_estimators),
    }
    return Race(name, data, contenders, discordance, slack, target)


def extra_race(name, data, target, estimator="ExtraTreesClassifier", slack=0.008, **params):
    loss = error_rate if estimator.endswith("Classifier") else unexplained_variance
    return Race(name, data, fitters(estimator, **params), loss, slack, target)


def regression(n_rows, **shape):
    return lambda seed, scale: workloads.regression(seed, round(n_rows * scale), **shape)


RACES = [
    classification_race(
        "forest-classify", classification(100_000), 2.5, with_ydf=True, n_estimators=32, max_features=5
    ),
    Race(
        "forest-regress",
        regression(100_000),
        fitters("RandomForestRegressor", with_ydf=True, n_estimators=32, max_features=10, min_samples_leaf=5),
        unexplained_variance,
        slack=0.012,
        target=2.5,
    ),
    prediction_race("forest-predict", classification(100_000, 500_000), 3.5, n_estimators=32, max_features=5),
    prediction_race("forest-predict-adult", lambda seed, scale: workloads.adult(), 1),
    prediction_race(
        "forest-predict-sparse",
        lambda seed, scale: workloads.words(seed, round(5_000 * scale)),
        1,
        n_estimators=20,
    ),
    classification_race("forest-wide", classification(5_000, n_features=1_000), 1, slack=0.02),
    classification_race("forest-ten-classes", classification(50_000, n_classes=10), 1, n_estimators=32),
    classification_race("forest-letter", lambda seed, scale: workloads.letter(), 1),
    classification_race("forest-tiny", classification(100, n_features=10), 1, slack=0.02),
    Race(
        "forest-large",
        lambda seed, scale: workloads.interaction(seed, round(1_000_000 * scale)),
        {
            "statblitz": fitting(
                "statblitz.forest",
                "RandomForestRegressor",
                n_estimators=12,
                min_samples_leaf=8,
                split_samples=100,
            ),
            "fastforest": fastforest_fitting,
        },
        unexplained_variance,
        slack=0.005,
        target=10,
    ),
    shap_race("forest-shap", regression(20_000), 20, n_estimators=20, min_samples_leaf=2),
    shap_race(
        "forest-shap-letter",
        lambda seed, scale: workloads.letter(),
        1,
        "RandomForestClassifier",
        n_estimators=10,
    ),
    shap_race("forest-shap-tiny", regression(100, n_features=10), 1, n_estimators=10, max_depth=3),
    extra_race("extra-classify", classification(100_000), 10, n_estimators=32),
    extra_race("extra-regress", regression(100_000), 10, "ExtraTreesRegressor", n_estimators=32),
    extra_race("extra-letter", lambda seed, scale: workloads.letter(), 1),
    extra_race("extra-tiny", classification(100, n_features=10), 1, slack=0.02),
    survival_race(
        "survival-forest", lambda seed, scale: workloads.survival(seed, round(20_000 * scale)), 5, 2
    ),
    survival_race("survival-forest-nhefs", lambda seed, scale: workloads.mortality(), 1),
    survival_race(
        "survival-forest-tiny",
        lambda seed, scale: workloads.survival(seed, round(100 * scale)),
        1,
        slack=0.02,
    ),
]
