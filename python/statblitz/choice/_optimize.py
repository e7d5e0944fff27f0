"""Maximises a simulated likelihood, less an optional sparse-group penalty, by proximal BFGS."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from statblitz._base.typing import BoolArray, FloatArray, IntArray
from statblitz._numerics import penalized
from statblitz._numerics.large_squares import safe_threads
from statblitz._runtime.context import native_context
from statblitz.choice._mixing import Simulator


@dataclass(frozen=True)
class Penalty:
    """``sum singles_i |t_i| + sum grouped_l |t_(l)|`` in ``t = units * params``."""

    units: FloatArray
    singles: FloatArray
    groups: IntArray
    grouped: FloatArray

    def __mul__(self, lam: float) -> "Penalty":
        return Penalty(self.units, lam * self.singles, self.groups, lam * self.grouped)

    def norms(self, t: FloatArray) -> FloatArray:
        return np.sqrt(np.bincount(self.groups, t * t, len(self.grouped)))

    def __call__(self, params: FloatArray) -> float:
        t = self.units * params
        return float(self.singles @ np.abs(t) + self.grouped @ self.norms(t))

    def shrink(self, t: FloatArray, steps: FloatArray) -> FloatArray:
        """The proximal map, for one step size in each group."""
        t = np.sign(t) * np.maximum(np.abs(t) - steps[self.groups] * self.singles, 0)
        norms = self.norms(t)
        return t * (np.maximum(norms - steps * self.grouped, 0) / np.maximum(norms, 1e-300))[self.groups]

    def minimize(
        self, params: FloatArray, gradient: FloatArray, hessian: FloatArray, free: BoolArray
    ) -> FloatArray:
        """The step to the least of the penalty plus a quadratic, which is least squares on a root of it."""
        gradient, hessian = gradient / self.units, hessian / self.units / self.units[:, None]
        start, sizes = self.units * params, np.sqrt(hessian.diagonal())
        with safe_threads(len(params)):
            values, vectors = np.linalg.eigh(hessian / sizes / sizes[:, None])
        roots = np.sqrt(values.clip(1e-14))
        X = roots[:, None] * vectors.T * sizes
        y = X @ start - vectors.T @ (gradient / sizes) / roots
        used, groups = np.unique(self.groups, return_inverse=True)
        terms = penalized.Penalty(
            np.where(free, self.singles, np.inf),
            groups=groups,
            sparse_ratio=1.0,
            group_weights=np.resize(self.grouped[used], len(params)),
        )
        task = penalized.Loss("gaussian", y[None]), [penalized.Grid(1.0, np.array([1 / len(y)]))]
        with native_context() as context:
            (fit,) = penalized.Solver(False, terms, 1e-13, 200).fit(
                X, [task], context, np.append(start, 0)[None]
            )
        moved = penalized.dense_coefs(fit.paths[0], len(params))[0]
        return np.where(moved == 0, -params, (moved - start) / self.units)


class Optimum(NamedTuple):
    params: FloatArray
    log_likelihood: float
    n_iter: int
    converged: bool


@dataclass(frozen=True)
class Likelihood:
    simulator: Simulator
    weights: FloatArray  # of the people
    tol: float
    max_iter: int

    def gradient(self, params: FloatArray) -> FloatArray:
        return self.weights @ self.simulator(params).scores

    def information(self, params: FloatArray, free: BoolArray) -> FloatArray:
        """Minus the Hessian in the ``free`` parameters, by differences of the exact gradient."""
        size = 1e-7  # for standardised terms, rounding and truncation then both cost about that share
        moved = [self.gradient(params + step) for step in size * np.eye(len(params))[free]]
        rows = (self.gradient(params) - np.array(moved))[:, free] / size
        return (rows + rows.T) / 2

    def is_unbounded(self, params: FloatArray) -> bool:
        """Whether the tastes are huge for standardised terms, and the choices do not reject twice as much.

        Nearly collinear terms without an effect pass that test too, but lose as much by doubling as at zero.
        """
        if np.abs(params).max() < 30:
            return False
        none, here, doubled = (
            float(self.weights @ self.simulator(k * params).log_likelihoods) for k in range(3)
        )
        return here - doubled < min(2, (here - none) / 4)

    def _outer_products(self, scores: FloatArray) -> FloatArray:
        """BHHH's estimate of the information. The ridge helps with few people."""
        return (scores.T * self.weights) @ scores + 1e-3 * self.weights.sum() * np.eye(scores.shape[1])

    def maximize(self, params: FloatArray, free: BoolArray, penalty: Penalty | None = None) -> Optimum:
        """The parameters that are not ``free`` are 0."""
        params, block, total = params * free, np.ix_(free, free), self.weights.sum()
        cost = penalty or (lambda _: 0.0)
        at = self.simulator(params)
        value, gradient = self.weights @ at.log_likelihoods, self.weights @ at.scores
        hessian = self._outer_products(at.scores)
        for n_iter in range(self.max_iter):
            if penalty is None:
                step: FloatArray = np.zeros(len(params))
                with safe_threads(len(params)):
                    step[free] = np.linalg.solve(hessian[block], gradient[free])
            else:
                step = penalty.minimize(params, -gradient, hessian, free)
            expected = gradient @ step - cost(params + step) + cost(params)
            if expected <= self.tol * total:
                return Optimum(np.where(params + step == 0, 0, params), float(value), n_iter, True)
            share = min(1.0, 2 / np.abs(step).max())  # the terms are standardised, so a step of 2 is long
            for _ in range(40):
                at = self.simulator(trial := params + share * step)
                reached = self.weights @ at.log_likelihoods
                if reached - cost(trial) >= value - cost(params) + 1e-4 * share * expected:
                    break
                share /= 2
            else:
                return Optimum(params, float(value), n_iter, False)
            slope = self.weights @ at.scores
            hessian = _damped_update(hessian, trial - params, gradient - slope)
            # Where the tastes run off, the curvature vanishes, and rounding would leave it negative.
            if _is_near_singular(hessian):
                hessian = self._outer_products(at.scores)
            params, value, gradient = trial, reached, slope
        return Optimum(params, float(value), self.max_iter, False)


def _damped_update(hessian: FloatArray, step: FloatArray, change: FloatArray) -> FloatArray:
    """BFGS with Powell's damping, which stays positive definite where the likelihood is not concave."""
    predicted = hessian @ step
    expected, found = step @ predicted, step @ change
    if expected < 1e-200:  # the step was lost in rounding
        return hessian
    if found < 0.2 * expected:
        change = predicted + 0.8 * expected / (expected - found) * (change - predicted)
    return hessian - np.outer(predicted, predicted) / expected + np.outer(change, change) / (step @ change)


def _is_near_singular(hessian: FloatArray) -> bool:
    with safe_threads(len(hessian)):
        values = np.linalg.eigvalsh(hessian)
    return bool(values[0] <= 1e-13 * values[-1])
