"""The Metropolis-Hastings sampler."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statblitz._base.parameters import (
    check_bool,
    check_choice,
    check_generator,
    check_int,
    draw_seed,
    progress_label,
)
from statblitz._base.typing import FloatArray, RandomStateLike
from statblitz._chains import convergence
from statblitz._chains.convergence import MAX_STEPS, Shortfall
from statblitz._chains.result import MCMCResult, check_names
from statblitz._input import as_array, check_matrix, check_vector
from statblitz._runtime.context import native_context
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import mcmc as _core
from statblitz.mcmc import _proposals
from statblitz.mcmc._distributions import is_distribution
from statblitz.mcmc._functions import check_function

#: Above this R-hat, the draws so far are more use as warm-up than as draws.
_UNSETTLED_RHAT = 1.1


def _check_starts(x0: ArrayLike, n_chains: int | None) -> FloatArray:
    starts = check_matrix(np.atleast_2d(as_array(x0, "x0")), "x0").astype(np.float64)
    if n_chains is None:
        n_chains = len(starts) if np.ndim(x0) == 2 else 4
    if len(starts) not in (1, check_int("n_chains", n_chains, 1, MAX_STEPS)):
        raise ValueError(f"x0 has {len(starts)} rows, but there are n_chains={n_chains} chains to start.")
    return np.broadcast_to(starts, (n_chains, starts.shape[1]))


def _check_covariance(covariance: ArrayLike, d: int) -> FloatArray:
    if np.ndim(covariance) < 2:
        return np.diag(
            check_vector(np.full(d, covariance) if np.ndim(covariance) == 0 else covariance, "covariance", d)
        )
    matrix = check_matrix(covariance, "covariance", order="C").astype(np.float64)
    scales = np.sqrt(np.abs(matrix.diagonal()))
    if matrix.shape != (d, d) or (np.abs(matrix - matrix.T) > 1e-6 * np.outer(scales, scales)).any():
        raise ValueError(f"covariance must be a symmetric matrix of order {d}.")
    return matrix


def _tolerant(log_density: Any, vectorized: bool) -> Callable[[FloatArray], FloatArray]:
    """For the search for modes, which goes far beyond where a density may have been meant to work."""

    def evaluate(points: FloatArray) -> FloatArray:
        values = np.full(len(points), -np.inf)
        with np.errstate(all="ignore"):
            if vectorized:
                with suppress(Exception):
                    return np.reshape(log_density(points.copy()), len(points))
            for row, point in enumerate(points):
                with suppress(Exception):
                    values[row : row + 1] = log_density(point[None] if vectorized else point)
        return values

    return evaluate


def _continued(earlier: FloatArray, later: FloatArray) -> FloatArray:
    """Every other one of the earlier draws, up to the last, and then the later ones."""
    return np.concatenate([earlier[:, 1 - earlier.shape[1] % 2 :: 2], later], axis=1)


def _shortfall(result: MCMCResult, lost_a_mode: bool) -> Shortfall | None:
    if not (np.abs(result.draws[:, -1]) < 1e150).all():
        raise ValueError(
            "The chains ran off to infinity; log_density does not seem to have a finite integral."
        )
    if result.draws.shape[1] < 4:
        return None
    frozen = [f"chain {c}" for c in np.flatnonzero(result._still.all(axis=1))]
    frozen = frozen or [
        f"dimension {result.names[int(i)]}" for i in np.flatnonzero(result._still.all(axis=0))
    ]
    if lost_a_mode and not frozen:
        return Shortfall("no chain has returned to a mode that one was in during warm-up")
    return convergence.never_moved(frozen) or convergence.shortfall(result)


def metropolis_hastings(
    log_density: Any,
    x0: ArrayLike,
    *,
    n_draws: int = 5000,
    n_warmup: int | None = None,
    n_chains: int | None = None,
    thin: int | None = None,
    proposal: Any = "random_walk",
    gradient: Any = None,
    covariance: ArrayLike | None = None,
    adapt: bool = True,
    vectorized: bool = False,
    names: Sequence[Hashable] | None = None,
    random_state: RandomStateLike = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> MCMCResult:
    """Sample from a density known up to a constant.

    The chains run on, thinned so that the result keeps its shape, until every R-hat is at most 1.01 and every
    effective sample size at least 400. It warns if they fall short at 64 times the steps.

    Parameters
    ----------
    log_density : callable or scipy.LowLevelCallable
        Maps an array of shape (d,) to a number, which is ``-inf`` outside the support. A compiled one is
        ``double (int d, const double *x)``, optionally with a last ``void *user_data``. With or without the
        ``const`` it must not write to ``x``, and it must be thread-safe:
        the chains then run in parallel, without the GIL.
    x0 : array of shape (d,) or (n_chains, d)
        Where the chains start. A random walk or Langevin warm-up scatters a single start.
    n_draws : int, default=5000
        The draws that each chain keeps.
    n_warmup : int, optional
        The steps that it first discards: 2,000 by default. A random walk that adapts takes ``10 * d**2`` if
        that is more, but then no more than ``n_draws * thin``.
    n_chains : int, optional
        The rows of a 2-D ``x0`` by default, or else 4.
    thin : int, optional
        Steps for each kept draw. By default it doubles from 1 until the diagnostics pass. It stays at 1 if
        ``n_warmup`` is 0, or if fewer than 400 draws are kept in all.
    proposal : {"random_walk", "langevin"}, distribution or callable, default="random_walk"
        A SciPy distribution, or any object with ``rvs`` and ``logpdf``, gives independent proposals. One over
        single numbers draws each dimension apart, and one over matrices is flattened. A callable is
        ``proposal(x, rng) -> (new_x, log_ratio)``, with ``log_ratio = log q(x | new_x) - log q(new_x | x)``.
    gradient : callable or scipy.LowLevelCallable, optional
        Of the log density, for "langevin". A compiled one is ``void (int d, const double *x, double *out)``,
        optionally with a last ``void *user_data``.
    covariance : float or array of shape (d,) or (d, d), optional
        Of a random-walk or Langevin step, before adaptation. By default it is diagonal, with each scale found
        by probing the density around the first start.
    adapt : bool, default=True
        During warm-up, fit the step's scale and covariance to the spread within chains, and learn to jump
        between the modes that they find. Nothing changes over the draws that are kept.
    vectorized : bool, default=False
        Whether the Python functions take and return one row for each point.
    names : sequence, optional
        Of the dimensions.
    random_state : int, Generator or RandomState, optional
    n_jobs : int, optional
        The number of threads; all cores by default.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    MCMCResult

    Examples
    --------
    >>> from statblitz.mcmc import metropolis_hastings
    >>> result = metropolis_hastings(lambda x: -0.5 * (x[0] - 3) ** 2, [0.0], random_state=0)
    >>> result.draws.shape, result.mean.round(1), result.std.round(1)
    ((4, 5000, 1), array([3.]), array([1.]))
    """
    starts, rng = _check_starts(x0, n_chains), check_generator(random_state)
    (n_chains, d), vectorized = starts.shape, check_bool("vectorized", vectorized)
    n_draws = check_int("n_draws", n_draws, 1, MAX_STEPS)
    require_memory(
        8 * n_chains * n_draws * (d + 1) * (2.5 if thin is None else 1),
        "Storing the draws",
        "Lower n_draws and raise thin.",
    )
    if names is not None and len(set(map(str, check_names(names, d)))) != d:
        raise ValueError(f"names must hold {d} distinct names, one for each dimension of x0.")
    propose = None
    if is_distribution(proposal):
        propose = _proposals.from_distribution(proposal, rng, starts)
    elif callable(proposal):
        propose = _proposals.from_function(proposal, rng, vectorized)
    else:
        check_choice("proposal", proposal, ("random_walk", "langevin"))
        require_memory(8 * (n_chains + 4) * d**2, "The step's covariance", "Pass a proposal of your own.")
    if (gradient is not None) != (proposal == "langevin"):
        raise ValueError("Pass gradient if and only if proposal='langevin'.")
    if propose and covariance is not None:
        raise ValueError("covariance applies only to the 'random_walk' and 'langevin' proposals.")
    thins, adapt = convergence.thinnings(thin, n_warmup, n_chains, n_draws), check_bool("adapt", adapt)
    if n_warmup is None:
        walks = adapt and proposal == "random_walk"
        n_warmup = max(2000, min(10 * d**2, n_draws * (thin or 1), MAX_STEPS) if walks else 0)
    density, found = check_function("log_density", log_density), None

    with native_context(n_jobs, progress=progress_label(verbose, "Sampling")) as context:
        chains = _core.Chains(
            log_density=density,
            tolerant=_tolerant(density, vectorized) if callable(density) else density,
            gradient=None if gradient is None else check_function("gradient", gradient),
            propose=propose,
            vectorized=vectorized,
            starts=starts,
            covariance=None if covariance is None else _check_covariance(covariance, d),
            seed=draw_seed(rng),
            context=context,
        )
        chains.warm_up(check_int("n_warmup", n_warmup, 0, MAX_STEPS), adapt)
        for thin in thins:
            if found and adapt and not propose and found.rhat > _UNSETTLED_RHAT:
                chains.warm_up(n_draws * thin // 2, adapt)
                found = None
            if found is None:
                run = chains.sample(n_draws, thin)
                draws, log_densities = run.draws, run.log_densities
            else:
                run = chains.sample(n_draws // 2, thin)
                draws, log_densities = (
                    _continued(draws, run.draws),
                    _continued(log_densities, run.log_densities),
                )
            result = MCMCResult(
                draws,
                log_density=log_densities,
                acceptance_rate=chains.acceptance(),
                names=() if names is None else tuple(names),
                step_covariance=None if propose else chains.covariance().reshape(d, d),
                thin=thin,
            )
            if (found := _shortfall(result, chains.lost_a_mode())) is None:
                return result
    if found:
        convergence.warn_of(found, result.thin, "Raise thin, reparametrise, or change the proposal.")
    return result
