"""Slow, obvious versions of the sparse regression methods."""

import itertools

import numpy as np


def objective(X, y, coef, intercept, l1, l2=0.0):
    return np.mean((y - X @ coef - intercept) ** 2) / 2 + np.sum(l1 * np.abs(coef) + l2 * coef**2 / 2)


def kkt_violation(X, y, coef, intercept, l1, l2=0.0, weights=None, positive=False):
    """The largest distance of a gradient from the penalty's subdifferential."""
    weights = np.ones(len(y)) if weights is None else weights
    descent = X.T @ (weights * (y - X @ coef - intercept)) / weights.sum() - l2 * coef
    at_zero = np.maximum((descent if positive else np.abs(descent)) - l1, 0)
    return np.where(coef == 0, at_zero, np.abs(descent - l1 * np.sign(coef))).max()


def subset_rss(X, y, columns):
    design = np.column_stack([np.ones(len(y)), X[:, list(columns)]])
    return np.sum((y - design @ np.linalg.lstsq(design, y, rcond=None)[0]) ** 2)


def best_subset_rss(X, y, k):
    return min(subset_rss(X, y, columns) for columns in itertools.combinations(range(X.shape[1]), k))


def forward_stepwise(X, y, k):
    chosen = []
    for _ in range(k):
        others = [j for j in range(X.shape[1]) if j not in chosen]
        chosen.append(min(others, key=lambda j: subset_rss(X, y, [*chosen, j])))
    return chosen


def hard_threshold(x, k):
    kept = np.argsort(-np.abs(x), kind="stable")[:k]
    result = np.zeros_like(x)
    result[kept] = x[kept]
    return result


def iterative_hard_thresholding(X, y, size, step, n_iter):
    coef = np.zeros(X.shape[1])
    for _ in range(n_iter):
        coef = hard_threshold(coef - step / len(y) * X.T @ (X @ coef - y), size)
    return coef
