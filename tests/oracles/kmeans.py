"""k-means, slowly and plainly."""

import itertools

import numpy as np
from scipy.spatial.distance import cdist


def squared_distances(X, centers):
    return cdist(np.asarray(X, dtype=float), np.asarray(centers, dtype=float), "sqeuclidean")


def nearest(X, centers):
    return squared_distances(X, centers).argmin(axis=1)


def lloyd(X, centers, n_iter):
    """Centres and labels after n_iter iterations, in none of which a cluster may be empty."""
    for _ in range(n_iter):
        labels = nearest(X, centers)
        centers = np.array([X[labels == j].mean(axis=0, dtype=float) for j in range(len(centers))], X.dtype)
    return centers, nearest(X, centers)


def cost(X, labels):
    return sum(((X[labels == j] - X[labels == j].mean(axis=0)) ** 2).sum() for j in set(labels))


def partitions(n, k):
    """Every partition of n rows into k clusters, once."""
    for labels in itertools.product(range(k), repeat=n):
        if list(dict.fromkeys(labels)) == list(range(k)):
            yield np.array(labels)


def same_partition(a, b):
    return len(set(zip(a, b, strict=True))) == len(set(a)) == len(set(b))


def unit_rows(X):
    return X / np.linalg.norm(np.asarray(X, dtype=float), axis=1, keepdims=True)


def spherical_lloyd(X, centers, n_iter, weights):
    X, centers = unit_rows(X), unit_rows(centers)
    for _ in range(n_iter):
        labels = (X @ centers.T).argmax(axis=1)
        centers = unit_rows([weights[labels == j] @ X[labels == j] for j in range(len(centers))])
    return centers, (X @ centers.T).argmax(axis=1)


def silhouettes(distances, labels):
    names, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    sums = np.column_stack([distances[:, labels == j].sum(axis=1) for j in range(len(names))])
    values = np.zeros(len(labels))
    for i, own in enumerate(labels):
        if sizes[own] > 1:
            a, b = sums[i, own] / (sizes[own] - 1), np.delete(sums[i] / sizes, own).min()
            values[i] = (b - a) / max(a, b) if max(a, b) else 0
    return values
