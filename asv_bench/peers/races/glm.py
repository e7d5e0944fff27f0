"""Paths of penalised likelihoods, with an intercept and without standardising.

Each contender returns the coefficients, with a column for each alpha, and the intercepts.
"""

import numpy as np
import scipy.sparse as sp

from asv_bench.benchmarks.workloads import glm as workloads
from asv_bench.peers.race import Race
from asv_bench.peers.races.linear import threads


def statblitz_path(data):
    from statblitz.linear import glm_path

    groups = np.arange(data.X.shape[1]) // data.group_size if data.group_size > 1 else None

    def call():
        path = glm_path(data.X, data.y, family=data.family, alphas=data.alphas, feature_groups=groups)
        return path.coefs, path.intercepts

    return call


def adelie_path(n_threads=None):
    def prepare(data):
        import adelie

        def call():
            count = n_threads or threads()
            wrap = adelie.matrix.sparse if sp.issparse(data.X) else adelie.matrix.dense
            if data.family == "cox":
                loss = adelie.glm.cox(np.zeros(len(data.y)), *data.y.T.copy(), tie_method="breslow")
            else:
                loss = getattr(adelie.glm, data.family)(data.y)
            state = adelie.grpnet(
                wrap(data.X, n_threads=count),
                loss,
                groups=np.arange(0, data.X.shape[1], data.group_size),
                lmda_path=data.alphas,
                intercept=data.family != "cox",
                early_exit=False,
                progress_bar=False,
                n_threads=count,
            )
            return state.betas.T, state.intercepts

        return call

    return prepare


def glmnet_path(data):
    import glmnet
    import pandas as pd
    from glmnet.cox import CoxFamily
    from glmnet.paths.fastnet import FastNetControl

    control = FastNetControl(fdev=0, devmax=1, logging=False)
    options = {"lambda_values": data.alphas.astype(np.float64), "standardize": False, "control": control}
    X, y = (values.astype(np.float64, copy=False) for values in (data.X, data.y))
    if data.family == "cox":
        model = glmnet.CoxNet(family=CoxFamily("breslow", event_id="time", status_id="event"), **options)
        y = pd.DataFrame(y, columns=["time", "event"])
    else:
        model = {"binomial": glmnet.LogNet, "poisson": glmnet.FishNet}[data.family](**options)
    return lambda: (model.fit(X, y).coefs_.T, model.intercepts_)


def glum_path(data):
    from glum import GeneralizedLinearRegressor

    alphas = data.alphas.tolist()
    model = GeneralizedLinearRegressor(family=data.family, l1_ratio=1, alpha_search=True, alpha=alphas)
    return lambda: (model.fit(data.X, data.y).coef_path_.T, model.intercept_path_)


def scikit_survival_path(data):
    from sksurv.linear_model import CoxnetSurvivalAnalysis
    from sksurv.util import Surv

    model, y = CoxnetSurvivalAnalysis(alphas=data.alphas, l1_ratio=1), Surv.from_arrays(*data.y.T[::-1])
    return lambda: (model.fit(data.X, y).coef_, np.zeros(len(data.alphas)))


def half_deviance(family, y, scores):
    if family == "cox":  # no two times are equal
        order = np.argsort(-y[:, 0])
        return y[order, 1] @ (np.logaddexp.accumulate(scores[order]) - scores[order]) / len(y)
    y = y[:, None]
    if family == "binomial":
        return np.mean(np.logaddexp(0, scores) - y * scores, axis=0)
    if family == "poisson":
        return np.mean(np.exp(scores) - y * (scores + 1 - np.log(np.maximum(y, 1))), axis=0)
    return np.mean((y - scores) ** 2, axis=0) / 2


def path_loss(data, output):
    """The mean objective along the path, as a share of the null model's."""
    coefs, intercepts = output
    coefs = coefs.toarray() if sp.issparse(coefs) else coefs
    norms = np.linalg.norm(coefs.reshape(-1, data.group_size, len(data.alphas)), axis=1)
    objectives = half_deviance(data.family, data.y, data.X @ coefs + intercepts)
    objectives += data.alphas * np.sqrt(data.group_size) * norms.sum(axis=0)
    return objectives.mean() / objectives[0]


GROUPS = {"statblitz": statblitz_path, "adelie": adelie_path(), "adelie, 1 thread": adelie_path(1)}
PATHS = GROUPS | {"glmnet": glmnet_path}

RACES = [
    Race(name, workload, contenders, path_loss, slack=5e-5, target=target)
    for name, workload, contenders, target in [
        ("logistic-path", workloads.logistic, PATHS, 3),
        ("logistic-path-sparse", workloads.text, PATHS, 2),
        ("logistic-path-spambase", workloads.spambase, PATHS, 1),
        ("logistic-path-tiny", workloads.tiny, PATHS, 1),
        ("poisson-path", workloads.poisson, PATHS | {"glum": glum_path}, 3),
        ("cox-path", workloads.cox, PATHS | {"scikit-survival": scikit_survival_path}, 3),
        ("group-path", workloads.groups, GROUPS, 2),
    ]
]
