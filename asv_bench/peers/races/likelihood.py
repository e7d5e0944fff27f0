"""Least squares, logistic regression, support vector machines and MM regression."""

import importlib
import os

import numpy as np

from asv_bench.benchmarks.workloads import likelihood as workloads
from asv_bench.peers.race import Race


def fit(module, name, **params):
    def prepare(data):
        model = getattr(importlib.import_module(module), name)(**params)
        return lambda: model.fit(*data)

    return prepare


def twins(name, module="sklearn.linear_model"):
    return {"statblitz": fit("statblitz.linear", name), "scikit-learn": fit(module, name)}


def logistic_loss(data, model):
    X, y = data
    return (np.sum(model.coef_**2) / 2 - model.predict_log_proba(X)[np.arange(len(y)), y].sum()) / len(y)


def hinge_loss(data, model):
    X, y = data
    signs = np.where(y[:, None] == model.classes_[-len(model.coef_) :], 1, -1)
    return (
        np.sum(model.coef_**2) / 2 + np.maximum(0, 1 - signs * (X @ model.coef_.T + model.intercept_)).sum()
    ) / len(y)


def training_loss(data, model):
    """The error rate, or 1 - R2, on every tenth row."""
    return 1 - model.score(data[0][::10], data[1][::10])


def statblitz_mm(data):
    from statblitz.robust import MMEstimator

    return lambda: MMEstimator(random_state=0).fit(*data).scale_


def pylmrob_mm(data):
    import pandas as pd
    from pylmrob import Control, lmrob

    X, y = data
    names = [f"x{j}" for j in range(X.shape[1])]
    frame = pd.DataFrame(X, columns=names).assign(y=y)
    control = Control(n_workers=int(os.environ["OMP_NUM_THREADS"]))
    return lambda: lmrob("y ~ " + " + ".join(names), frame, control=control, seed=0).scale_


LOGISTIC = twins("LogisticRegression") | {
    "scikit-learn, Newton": fit("sklearn.linear_model", "LogisticRegression", solver="newton-cholesky")
}
# LinearSVC penalises its intercept and stops at 1,000 sweeps, so it solves a nearby problem roughly.
LINEAR_SVM = {
    "statblitz": fit("statblitz.linear", "LinearSVM"),
    "LinearSVC": fit("sklearn.svm", "LinearSVC", loss="hinge"),
}
LIBSVM = {"SVC, linear": fit("sklearn.svm", "SVC", kernel="linear")}
SVC = twins("SVC", "sklearn.svm")
MM = {"statblitz": statblitz_mm, "pylmrob": pylmrob_mm}

RACES = [
    Race("logistic-l2", workloads.logistic, LOGISTIC, logistic_loss, slack=1e-5, target=5),
    Race("logistic-spambase", workloads.spambase, LOGISTIC, logistic_loss, slack=1e-5, target=1),
    Race("logistic-letter", workloads.letter, LOGISTIC, logistic_loss, slack=1e-5, target=1),
    Race("logistic-tiny", workloads.tiny, LOGISTIC, logistic_loss, slack=1e-5, target=1),
    Race("svm-linear-letter", workloads.letter, LINEAR_SVM, hinge_loss, slack=1e-5, target=1.5),
    Race("svm-linear-spambase", workloads.spambase, LINEAR_SVM | LIBSVM, hinge_loss, slack=1e-5, target=1.5),
    Race("svm-rbf-letter", workloads.letter, SVC, training_loss, slack=1e-3, target=1.5),
    Race("svm-rbf-spambase", workloads.spambase, SVC, training_loss, slack=1e-3, target=1.5),
    Race("svm-tiny", workloads.tiny, SVC, training_loss, slack=0, target=1),
    Race("mm-regression", workloads.contaminated, MM, lambda data, scale: scale, slack=1e-6, target=20),
    Race("mm-hbk", workloads.hbk, MM, lambda data, scale: scale, slack=1e-6, target=1),
    *(
        Race(f"squares-{label}{size}", workload, twins(name), training_loss, slack=1e-9, target=1)
        for label, name in {"plain": "LinearRegression", "ridge": "Ridge", "loo": "RidgeCV"}.items()
        for size, workload in {
            "": lambda seed, scale: workloads.logistic(seed, scale / 4),
            "-tiny": workloads.tiny,
        }.items()
    ),
]
