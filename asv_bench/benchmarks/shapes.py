"""Ordinary data on which a solver tuned for other shapes is many times slower."""

from functools import partial

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import OneHotEncoder, normalize

from statblitz import cluster, graphical, linear, manifold, semi_supervised


def _text(rng, n=2000, n_words=30_000):
    y, rows = rng.integers(8, size=n), np.repeat(np.arange(n), 100)
    words, is_topical = (n_words ** rng.random(len(rows))).astype(int), rng.random(len(rows)) < 0.08
    words[is_topical] = 100 + 300 * y[rows[is_topical]] + rng.integers(300, size=is_topical.sum())
    return normalize(sp.csr_matrix((np.ones(len(rows)), (rows, words)), (n, n_words))), y


def _few_labels(rng):
    X, y = _text(rng)
    return X, np.where(np.arange(len(y)) < 200, y, -1)


def _repeated_text(rng):
    return _text(rng, 200, 2**18)[0][(200 * rng.random(20_000) ** 3).astype(int)], None


def _one_hot(rng):
    X = OneHotEncoder().fit_transform(rng.integers([10, 50, 200, 700], size=(50_000, 4)))
    return X, X @ rng.normal(size=X.shape[1]) + rng.normal(size=50_000)


def _embeddings(rng, n=3000, p=768):
    y = rng.integers(30, size=n)
    return rng.normal(size=(n, p)) + 0.15 * rng.normal(size=(30, p))[y], y


def _square(rng):
    X = rng.normal(size=(1000, 1000)) + rng.normal(size=(1000, 5)) @ rng.normal(size=(5, 1000)) / 3
    return X, X[:, :20].sum(axis=1) > 4 * rng.normal(size=1000)


def _normal(n, p, n_targets, rng):
    return rng.normal(size=(n, p)), rng.normal(size=(n, n_targets))


def _constant_column(rng):
    return rng.normal(size=(50_000, 300)) * (np.arange(300) > 0), None


def _counts(make, rng):
    X = make(rng)[0]
    return X, rng.poisson(np.exp(1 + np.tanh(X @ rng.normal(size=X.shape[1]))))


# The models are built late, so that a commit that lacks one runs the others.
FITS = {
    "PoissonRegressor, text": (lambda: linear.PoissonRegressor(alpha=1e-3), partial(_counts, _text)),
    "PoissonRegressor, wide": (
        lambda: linear.PoissonRegressor(),
        partial(_counts, partial(_normal, 300, 10_000, 1)),
    ),
    "LogisticRegressionCV, many classes": (
        lambda: linear.LogisticRegressionCV(),
        partial(_embeddings, n=600, p=100),
    ),
    "LogisticRegressionCV, square": (lambda: linear.LogisticRegressionCV(), _square),
    "SVC, many small classes": (lambda: linear.SVC(), partial(_embeddings, n=300, p=100)),
    "SVC, embeddings": (lambda: linear.SVC(), _embeddings),
    "Ridge, text": (lambda: linear.Ridge(), _text),
    "RidgeCV, text": (lambda: linear.RidgeCV(), _text),
    "Isomap, embeddings": (lambda: manifold.Isomap(), _embeddings),
    "Isomap, few rows": (lambda: manifold.Isomap(), partial(_normal, 200, 20, 1)),
    "SpectralEmbedding, text": (lambda: manifold.SpectralEmbedding(random_state=0), _text),
    "PCA, text": (lambda: manifold.PCA(20), _text),
    "PCA, constant column": (lambda: manifold.PCA(), _constant_column),
    "KernelPCA, text": (lambda: manifold.KernelPCA(20, kernel="cosine"), _text),
    "SVC, text": (lambda: linear.SVC(), _text),
    "LinearSVC, text": (lambda: linear.LinearSVC(), _text),
    "LinearSVM, text": (lambda: linear.LinearSVM(), _text),
    "LabelSpreading, text": (lambda: semi_supervised.LabelSpreading(kernel="knn"), _few_labels),
    "KMeans, repeated text": (lambda: cluster.KMeans(20, random_state=0), _repeated_text),
    "LogisticRegression, many classes": (lambda: linear.LogisticRegression(), _embeddings),
    "LinearRegression, one-hot": (lambda: linear.LinearRegression(), _one_hot),
    "Ridge, wide": (lambda: linear.Ridge(0.1), partial(_normal, 1000, 5000, 1)),
    "Ridge, many targets": (lambda: linear.Ridge(), partial(_normal, 5000, 300, 2000)),
    "RidgeCV, many targets": (lambda: linear.RidgeCV(), partial(_normal, 5000, 300, 2000)),
    "BestSubset, large": (lambda: linear.BestSubset(300), partial(_normal, 1000, 5000, 1)),
}


class Fits:
    params = (list(FITS),)
    param_names = ("case",)

    def setup(self, case):
        build, make = FITS[case]
        self.model, self.data = build(), make(np.random.default_rng(0))

    def time_fit(self, case):
        self.model.fit(*self.data)

    peakmem_fit = time_fit


class Loops:
    def setup(self):
        self.rng = np.random.default_rng(0)

    def time_streaming_predictions(self):
        model = cluster.StreamingKMeans(50, random_state=0)
        for batch in self.rng.normal(size=(100, 1000, 20)):
            model.partial_fit(batch).predict(batch)

    def time_dense_gibbs(self):
        edges = np.c_[np.triu_indices(400, 1)]
        model = graphical.IsingModel(np.zeros(400), edges, 0.025 * self.rng.normal(size=len(edges)))
        model.gibbs(n_draws=2000, n_warmup=0, n_chains=1, random_state=0)

    def peakmem_potts_couplings(self):
        edges = graphical.grid_edges(128, 128)
        model = graphical.PottsModel(
            self.rng.normal(size=(128 * 128, 40)), edges, self.rng.random(len(edges))
        )
        model.gibbs(n_draws=3, n_warmup=0, n_chains=1, random_state=0)
