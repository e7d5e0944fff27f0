"""The maxima of a family's pseudo-likelihood and of its likelihood. Losses are means over the samples."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.parameters import check_choice, check_float, check_generator, check_int, draw_seed
from statblitz._base.typing import FloatArray, IntArray, RandomStateLike
from statblitz._base.warnings import warn
from statblitz._numerics.conjugate_gradients import ConjugateGradients
from statblitz._runtime.context import serial_blas
from statblitz._runtime.memory import memory_limit
from statblitz._statblitz import Context
from statblitz._statblitz import graph_learning as _core
from statblitz._statblitz import graphical as _inference
from statblitz.graphical._domain import UNOBSERVED
from statblitz.graphical._factors import Factors
from statblitz.graphical._families import Family

#: The error of a fit, as a share of its sampling error.
FINE, ROUGH = 1e-3, 0.2
_MAX_ITERATIONS, _PATIENCE = 5000, 8
#: The largest junction tree that is quicker than simulation.
_MOST_EXACT_ENTRIES = 2e6
_CELLS_AT_ONCE = 2**24


def check_precision(prior_scale: Any) -> float:
    return 0.0 if prior_scale is None else check_float("prior_scale", prior_scale, 1e-3, 1e100) ** -2


def _prior(family: Family, precision: float) -> FloatArray | float:
    """The curvature that the prior adds to the mean loss, in each weight."""
    return precision * family.prior_shares / family.n_samples


def _data_means(family: Family, context: Context) -> FloatArray:
    """Of the weights' statistics."""
    structure, n = family.factors(family.start()), family.n_samples
    return _core.statistics(structure, family.n_tables, family.samples.codes, np.full(n, 1 / n), context)


def _minimize(
    family: Family,
    loss: Callable[[FloatArray, FloatArray], tuple[float, FloatArray]],
    precision: float,
    start: FloatArray,
    tol: float,
    context: Context,
) -> FloatArray:
    """``loss`` takes theta and its weights, and gives the gradient in the weights."""
    prior, directions = _prior(family, precision), family.directions(_data_means(family, context))
    # An error of tol standard errors in each parameter costs about this much.
    least_gain, values = tol**2 * family.degrees.sum() / family.n_samples / 2, []

    def objective(steps: FloatArray) -> tuple[float, FloatArray]:
        weights = family.weights(theta := start + directions @ steps)
        value, gradient = loss(theta, weights)
        value, gradient = value + float(weights @ (prior * weights)) / 2, gradient + prior * weights
        return value, family.pull_back(gradient) @ directions

    def stop_if_stalled(intermediate_result: Any) -> None:
        values.append(intermediate_result.fun)
        if len(values) > _PATIENCE and values[-1 - _PATIENCE] - values[-1] < least_gain:
            raise StopIteration

    options = {"ftol": 1e-15, "gtol": tol / family.n_samples**0.5, "maxiter": _MAX_ITERATIONS}
    with serial_blas:
        result = minimize(
            objective, 0 * start, jac=True, method="L-BFGS-B", options=options, callback=stop_if_stalled
        )
    if result.status == 1:
        warn("The fit did not converge: the data barely determine it. Lower prior_scale.", ConvergenceWarning)
    return start + directions @ result.x


class PseudoLikelihood:
    def __init__(self, family: Family, context: Context) -> None:
        self.family, self._context = family, context
        structure = family.factors(family.start())
        self._native = _core.PseudoLikelihood(structure, family.n_tables, family.samples.codes, context)

    def _loss(self, theta: FloatArray, weights: FloatArray) -> tuple[float, FloatArray]:
        value, gradient = self._native.evaluate(weights, self._context)
        return value / self.family.n_samples, gradient / self.family.n_samples

    def maximum(self, precision: float, start: FloatArray | None = None, tol: float = FINE) -> FloatArray:
        theta = self.family.start() if start is None else start
        return _minimize(self.family, self._loss, precision, theta, tol, self._context)

    def deviance(self, theta: FloatArray) -> float:
        return 2 * self._native.evaluate(self.family.weights(theta), self._context).value

    def importances(self, theta: FloatArray) -> FloatArray:
        """For each factor, the rise in the deviance if it goes and nothing is refitted."""
        return 2 * self._native.importances(self.family.weights(theta), self._context)


class _Simulation:
    """The moments of a family's statistics, from Gibbs chains that go on as theta moves."""

    def __init__(self, family: Family, n_draws: int | None, rng: np.random.Generator, context: Context):
        self._family, self._rng, self._context = family, rng, context
        codes = family.samples.codes
        self._n_chains = 32 if len(codes) <= 2**13 else 8
        self._states = np.ascontiguousarray(codes[:, rng.integers(family.n_samples, size=self._n_chains)].T)
        self._at_once = max(1, _CELLS_AT_ONCE // self._states.size)
        usual = max(-(-2 * family.n_samples // self._n_chains), min(800, -(-self._at_once // 4)))
        self._n_draws = usual if n_draws is None else n_draws

    def _draw(self, factors: Factors, n_warmup: int, n_draws: int) -> IntArray:
        """Of shape (variables, chains, draws)."""
        run = _inference.gibbs(
            factors,
            np.full(len(factors.cardinalities), UNOBSERVED, np.int32),
            self._states,
            n_chains=self._n_chains,
            n_warmup=n_warmup,
            n_draws=n_draws,
            thin=1,
            sequential=False,
            metropolis=False,
            block=True,
            store_draws=True,
            seed=draw_seed(self._rng),
            context=self._context,
        )
        self._states = run.draws[:, -1].astype(np.int32)
        return np.ascontiguousarray(run.draws.transpose(2, 0, 1))

    def _sums(self, factors: Factors, draws: IntArray, multipliers: FloatArray) -> FloatArray:
        return _core.statistics(factors, self._family.n_tables, draws, multipliers, self._context)

    def run(self, theta: FloatArray) -> FloatArray:
        """Each chain's mean of the statistics of theta. Keeps some draws for `covariance_times`."""
        factors, sums = self._family.factors(theta), np.zeros((self._n_chains, len(theta)))
        for done in range(0, self._n_draws, self._at_once):
            count = min(self._at_once, self._n_draws - done)
            draws = self._draw(factors, 0 if done else max(20, min(self._n_draws // 8, 200)), count)
            for chain in range(self._n_chains):
                own = draws[:, chain].astype(np.int32)
                sums[chain] += self._family.pull_back(self._sums(factors, own, np.ones(count)))
            if not done:
                step = -(-count * self._n_chains * len(factors.table_starts) // _CELLS_AT_ONCE)
                self.kept = draws[:, :, ::step].reshape(len(draws), -1).astype(np.int32)
        return sums / self._n_draws

    def covariance_times(self, direction: FloatArray) -> FloatArray:
        factors = self._family.factors(direction)
        scores = _core.log_weights(factors, self.kept, self._context)
        return self._family.pull_back(self._sums(factors, self.kept, (scores - scores.mean()) / len(scores)))


def _simulated_maximum(
    family: Family, target: FloatArray, precision: float, theta: FloatArray, n_steps: int, chains: _Simulation
) -> FloatArray:
    """Damped Newton steps, of which the second half are averaged. The Hessian is never formed."""
    k, prior, total = int(family.degrees.sum()), _prior(family, precision), np.zeros(len(theta))

    def shrinkage(theta: FloatArray) -> FloatArray:
        return family.pull_back(prior * family.weights(theta))

    def curvature(column: FloatArray) -> FloatArray:
        # With more parameters than draws, the covariance misses most directions. Their variance is near 1.
        n_kept, direction = chains.kept.shape[1], column[:, 0]
        damping = 1.5 * k / (k + n_kept) + 10 / n_kept
        return (chains.covariance_times(direction) + shrinkage(direction) + damping * direction)[:, None]

    for iteration in range(n_steps):
        gradient = target - chains.run(theta).mean(axis=0) - shrinkage(theta)
        solver = ConjugateGradients(curvature, lambda residual: residual, gradient[:, None], 0.05)
        solver.run_until(30)
        step = solver.solution[:, 0]
        # The quadratic model holds only while the distribution changes little, or as much as by chance.
        radius = np.sqrt(max(1.0, k / family.n_samples + k / chains.kept.shape[1]))
        excess = max(1.0, np.sqrt(abs(step @ gradient)) / radius, np.abs(family.weights(step)).max())
        theta = theta + 0.7 * step / excess
        if iteration >= n_steps // 2:
            total += theta
    theta = total / (n_steps - n_steps // 2)

    means = chains.run(theta)
    allowed = 7 * means.std(axis=0, ddof=1) / len(means) ** 0.5 + 0.5 / family.n_samples**0.5
    if (np.abs(target - means.mean(axis=0) - shrinkage(theta)) > allowed).any():
        warn(
            "The model's moments do not yet match the data's. Raise n_steps and n_draws.", ConvergenceWarning
        )
    return theta


def _elimination_order(family: Family, method: str, context: Context) -> IntArray | None:
    """None if the moments are to be simulated."""
    if method == "gibbs":
        return None
    limit = _MOST_EXACT_ENTRIES if method == "auto" else memory_limit() / 32
    structure = family.factors(family.start())
    entries = np.multiply.reduceat(
        structure.cardinalities[structure.scopes] * 1.0, structure.scope_starts[:-1]
    )
    if entries.sum() <= limit:
        found = _inference.find_order(family.tabulated(family.start()), 0, context)
        if len(found.order) and found.entries <= limit:
            return found.order
    if method == "exact":
        raise MemoryError("The junction tree of this graph does not fit in memory. Use method='gibbs'.")
    return None


def maximum_likelihood(
    family: Family,
    precision: float,
    method: str,
    n_steps: int,
    n_draws: int | None,
    random_state: RandomStateLike,
    context: Context,
) -> FloatArray:
    """From the pseudo-likelihood's maximum."""
    method, rng = check_choice("method", method, ("auto", "exact", "gibbs")), check_generator(random_state)
    n_steps = check_int("n_steps", n_steps, 1)
    n_draws = None if n_draws is None else check_int("n_draws", n_draws, 1)
    order = _elimination_order(family, method, context)
    theta = PseudoLikelihood(family, context).maximum(max(precision, 0.1), tol=ROUGH)
    target = _data_means(family, context)
    if order is None:
        chains = _Simulation(family, n_draws, rng, context)
        with serial_blas:
            return _simulated_maximum(family, family.pull_back(target), precision, theta, n_steps, chains)

    def loss(theta: FloatArray, weights: FloatArray) -> tuple[float, FloatArray]:
        log_partition, counts = _core.log_partition(
            family.tabulated(theta), order, memory_limit() / 8, context
        )
        return log_partition - float(weights @ target), family.statistics_of_tables(counts) - target

    return _minimize(family, loss, precision, theta, FINE, context)
