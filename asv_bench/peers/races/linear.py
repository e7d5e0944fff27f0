"""Lasso paths, without intercept or standardising, and best subsets."""

import dataclasses
import os

import numpy as np
import scipy.sparse as sp

from asv_bench.benchmarks.workloads import linear as workloads
from asv_bench.peers.race import Race


def threads():
    return int(os.environ["OMP_NUM_THREADS"])


def statblitz_path(data):
    from statblitz.linear import lasso_path

    return lambda: lasso_path(data.X, data.y, alphas=data.alphas)[1]


def sklearn_path(data):
    from sklearn.linear_model import lasso_path

    return lambda: lasso_path(data.X, data.y, alphas=data.alphas, copy_X=False)[1]


def celer_path(data):
    from celer import celer_path

    return lambda: celer_path(data.X, data.y, "lasso", alphas=data.alphas, tol=1e-4, prune=True)[1]


def adelie_path(n_threads=None):
    def prepare(data):
        import adelie

        def call():
            count = n_threads or threads()
            wrap = adelie.matrix.sparse if sp.issparse(data.X) else adelie.matrix.dense
            return adelie.grpnet(
                wrap(data.X, n_threads=count),
                adelie.glm.gaussian(data.y),
                lmda_path=data.alphas,
                intercept=False,
                early_exit=False,
                progress_bar=False,
                n_threads=count,
            ).betas.T

        return call

    return prepare


def glmnet_path(data):
    from glmnet import GaussNet
    from glmnet.paths.fastnet import FastNetControl

    control = FastNetControl(fdev=0, devmax=1, logging=False)
    alphas = data.alphas.astype(np.float64)
    model = GaussNet(lambda_values=alphas, standardize=False, fit_intercept=False, control=control)
    # Its sparse solver takes only float64.
    X, y = (values.astype(np.float64, copy=False) for values in (data.X, data.y))
    return lambda: model.fit(X, y).coefs_.T


def path_loss(data, coefs):
    """The mean objective along the path, as a share of the null model's."""
    coefs = coefs.toarray() if sp.issparse(coefs) else coefs
    squares = np.mean((data.y[:, None] - data.X @ coefs) ** 2, axis=0)
    return np.mean(squares + 2 * data.alphas * np.abs(coefs).sum(axis=0)) / np.mean(data.y**2)


def statblitz_subset(data):
    from statblitz.linear import BestSubset

    return lambda: BestSubset(data.k).fit(data.X, data.y)


def abess_subset(data):
    from abess import LinearRegression

    return lambda: LinearRegression(support_size=[data.k], thread=threads()).fit(data.X, data.y)


def model_loss(data, model):
    """The residual sum of squares, as a share of the null model's."""
    return np.mean((data.y - data.X @ model.coef_ - model.intercept_) ** 2) / np.mean(data.y**2)


def single_fit(module):
    def prepare(data):
        model = __import__(module, fromlist=["Lasso"]).Lasso(data.alphas[50])
        return lambda: model.fit(data.X, data.y)

    return prepare


def single_loss(data, model):
    return model_loss(data, model) + 2 * data.alphas[50] * np.abs(model.coef_).sum()


def cross_validation(module):
    def prepare(data):
        model = __import__(module, fromlist=["LassoCV"]).LassoCV(alphas=data.alphas, cv=10, n_jobs=threads())
        return lambda: model.fit(data.X, data.y)

    return prepare


def held_out_loss(data, model):
    return model.mse_path_.mean(axis=1).min()


def by_rows(workload):
    """The same problem in NumPy's default order, which most peers must copy."""

    def convert(seed, scale):
        problem = workload(seed, scale)
        return dataclasses.replace(problem, X=np.ascontiguousarray(problem.X))

    return convert


PATHS = {
    "statblitz": statblitz_path,
    "adelie": adelie_path(),
    "adelie, 1 thread": adelie_path(1),
    "glmnet": glmnet_path,
    "celer": celer_path,
    "scikit-learn": sklearn_path,
}
SINGLE = {"statblitz": single_fit("statblitz.linear"), "scikit-learn": single_fit("sklearn.linear_model")}
FOLDS = {
    "statblitz": cross_validation("statblitz.linear"),
    "scikit-learn": cross_validation("sklearn.linear_model"),
}
SUBSETS = {"statblitz": statblitz_subset, "abess": abess_subset}

RACES = [
    Race("lasso-wide", workloads.wide, PATHS, path_loss, slack=2e-5, target=5),
    Race("lasso-tall", workloads.tall, PATHS, path_loss, slack=2e-5, target=2.2),
    Race("lasso-sparse", workloads.sparse, PATHS, path_loss, slack=2e-5, target=3),
    Race("lasso-cv", workloads.folds, FOLDS, held_out_loss, slack=1e-4, target=15),
    Race("lasso-riboflavin", workloads.riboflavin, PATHS, path_loss, slack=2e-5, target=1),
    Race("lasso-by-rows", by_rows(workloads.wide), PATHS, path_loss, slack=2e-5, target=2),
    Race(
        "lasso-single",
        workloads.wide,
        SINGLE | {"celer": single_fit("celer")},
        single_loss,
        slack=2e-5,
        target=1,
    ),
    Race("lasso-tiny", workloads.tiny, SINGLE, single_loss, slack=2e-5, target=1),
    Race("best-subset", workloads.subset, SUBSETS, model_loss, slack=1e-12, target=2),
    Race("subset-riboflavin", workloads.riboflavin, SUBSETS, model_loss, slack=1e-12, target=1),
]
