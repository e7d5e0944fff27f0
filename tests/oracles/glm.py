"""Penalised likelihoods, written out slowly: data, negative log-likelihoods, and CVXPY's minimum."""

import cvxpy as cp
import numpy as np
from scipy.special import expit, logsumexp, softmax

#: Each family, with the value of its own argument.
FAMILIES = {
    "gaussian": {},
    "binomial": {},
    "multinomial": {},
    "poisson": {},
    "negative_binomial": {"theta": 2.0},
    "gamma": {},
    "tweedie": {"power": 1.4},
    "huber": {"delta": 0.8},
    "cox": {"ties": "breslow"},
}


def sample(family, n=120, p=8, seed=0, density=1.0):
    """X, y, weights and an offset. Survival times have ties."""
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, p)) + 0.6 * rng.normal(size=(n, 1)) + 0.3) * rng.uniform(0.5, 2, p)
    X *= rng.random((n, p)) < density
    shape = (3,) if family == "multinomial" else ()
    offset = 0.3 * rng.normal(size=(n, *shape))
    scores = X[:, :4] @ (0.4 * rng.normal(size=(4, *shape))) + offset + 0.3
    mean = np.exp(scores)
    if family == "multinomial":
        y = (softmax(scores, axis=1).cumsum(axis=1) < rng.random((n, 1))).sum(axis=1)
    elif family == "cox":
        y = np.column_stack([np.ceil(8 * rng.exponential(1 / mean)), rng.random(n) < 0.75])
    else:
        y = {
            "gaussian": lambda: scores + rng.normal(size=n),
            "huber": lambda: scores + rng.standard_t(2, n),
            "binomial": lambda: (rng.random(n) < expit(scores)) * 1.0,
            "poisson": lambda: rng.poisson(mean),
            "negative_binomial": lambda: rng.poisson(mean * rng.gamma(2, 0.5, n)),
            "gamma": lambda: mean * rng.gamma(3, 1 / 3, n),
            "tweedie": lambda: rng.gamma(rng.poisson(mean), 1.0),
        }[family]()
    return X, y, rng.integers(1, 4, n).astype(float), offset


def partial_likelihood(y, scores, weights, strata=None, ties="breslow"):
    """Minus its logarithm, one time at a time."""
    *starts, stops, events = y.T
    starts, strata = starts[0] if starts else -np.inf, np.zeros(len(y)) if strata is None else strata
    total = -(weights * events) @ scores
    for stratum, time in {*zip(strata[events > 0], stops[events > 0], strict=True)}:
        at_risk = (strata == stratum) & (starts < time) & (time <= stops)
        fails = at_risk & (stops == time) & (events > 0)
        for step in np.arange(fails.sum()) / fails.sum() * (ties == "efron"):
            total += weights[fails].mean() * logsumexp(
                scores[at_risk], b=(weights * (1 - step * fails))[at_risk]
            )
    return total


def loss_expression(family, y, scores, weights):
    """The mean negative log-likelihood, up to a constant, of a CVXPY expression of shape (rows, outputs)."""
    if family == "multinomial":
        rows = cp.log_sum_exp(scores, axis=1) - cp.sum(cp.multiply(np.eye(3)[y], scores), axis=1)
        return weights @ rows / weights.sum()
    if family == "gaussian":
        return weights @ cp.sum(cp.square(y.reshape(len(y), -1) - scores), axis=1) / 2 / weights.sum()
    scores, times = scores[:, 0], cp.multiply
    if family == "cox":
        failing = weights * y[:, 1]
        risks = [
            failing[y[:, 0] == time].sum() * cp.log_sum_exp((scores + np.log(weights))[y[:, 0] >= time])
            for time in np.unique(y[failing > 0, 0])
        ]
        return (sum(risks) - failing @ scores) / weights.sum()
    rows = {
        "huber": lambda: cp.huber(y - scores, 0.8) / 2,
        "binomial": lambda: cp.logistic(scores) - times(y, scores),
        "poisson": lambda: cp.exp(scores) - times(y, scores),
        "negative_binomial": lambda: times(y + 2, cp.logistic(scores - np.log(2))) - times(y, scores),
        "gamma": lambda: times(y, cp.exp(-scores)) + scores,
        "tweedie": lambda: times(y, cp.exp(-0.4 * scores)) / 0.4 + cp.exp(0.6 * scores) / 0.6,
    }[family]()
    return weights @ rows / weights.sum()


class Objective:
    """That of `glm_path` for a convex penalty, as its docstring states it."""

    def __init__(self, family, X, y, weights, offset, **settings):
        n_outputs, p = offset.size // len(X), X.shape[1]
        self.coefs, self.intercepts = cp.Variable((p, n_outputs)), cp.Variable((1, n_outputs))
        scores = X @ self.coefs + offset.reshape(len(X), -1)
        has_intercept = settings.get("fit_intercept", True)
        if has_intercept and family != "cox":
            scores = scores + np.ones((len(X), 1)) @ self.intercepts
        self.loss = loss_expression(family, y, scores, weights)
        centred = X - has_intercept * np.average(X, axis=0, weights=weights)
        scales = np.sqrt(np.average(centred**2, axis=0, weights=weights)) ** settings.get(
            "standardize", False
        )
        scaled = np.diag(scales) @ self.coefs
        factors, groups = (
            np.array(settings.get("penalty_factor", np.ones(p))),
            settings.get("feature_groups", range(p)),
        )
        joined = settings.get("group_classes") or family == "gaussian"
        norms = [
            np.linalg.norm(factors[members]) * cp.norm(scaled[members][:, outputs], "fro")
            for group in set(groups)
            if (members := np.equal(groups, group) & (factors > 0)).any()
            for outputs in ([slice(None)] if joined else [slice(k, k + 1) for k in range(n_outputs)])
        ]
        share, ratio = settings.get("sparse_ratio", 0), settings.get("l1_ratio", 1)
        l1 = share * cp.sum(factors @ cp.abs(scaled)) + (1 - share) * sum(norms)
        self.penalty = ratio * l1 + (1 - ratio) * cp.sum(factors @ cp.square(scaled)) / 2
        self.limits = [self.coefs >= settings["lower_limits"]] if "lower_limits" in settings else []
        self.limits += [self.coefs <= settings["upper_limits"]] if "upper_limits" in settings else []

    def least(self, alpha):
        return cp.Problem(cp.Minimize(self.loss + alpha * self.penalty), self.limits).solve("CLARABEL")

    def at(self, alpha, coefs, intercepts):
        self.coefs.value, self.intercepts.value = np.atleast_2d(coefs).T, np.reshape(intercepts, (1, -1))
        assert all(np.max(limit.violation()) == 0 for limit in self.limits)
        return self.loss.value + alpha * self.penalty.value
