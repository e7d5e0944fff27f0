"""The Metropolis-Hastings sampler."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import LowLevelCallable

from statblitz._memory import require_memory
from statblitz._parameters import (
    check_bool,
    check_choice,
    check_generator,
    check_int,
    draw_seed,
    progress_label,
)
from statblitz._runtime import native_context
from statblitz._statblitz import mcmc as _core
from statblitz._typing import FloatArray, RandomStateLike
from statblitz._validation import as_array, check_matrix, check_vector
from statblitz.mcmc import _diagnostics, _proposals
from statblitz.mcmc._result import MCMCResult, check_names

MAX_STEPS = 2**31 - 1
_SIGNATURES = {"log_density": "double (int, double *{})", "gradient": "void (int, double *, double *{})"}


def _check_function(name: str, function: Any) -> Any:
    """A Python callable, or the capsule of a compiled one."""
    if isinstance(function, LowLevelCallable):
        allowed = [_SIGNATURES[name].format(data) for data in ("", ", void *")]
        if function.signature not in allowed:
            raise ValueError(
                f"A compiled {name} must have the signature {' or '.join(allowed)}, got {function.signature}."
            )
        return tuple.__getitem__(function, 0)
    if not callable(function):
        raise TypeError(f"{name} must be a function or a scipy.LowLevelCallable, got {function!r}.")
    return function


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


def _warn_unless_mixed(result: MCMCResult, means: FloatArray, variances: FloatArray) -> None:
    """From the moments of each half of each chain; the rank diagnostics cost far more than sampling."""
    n_chains, n_draws, d = result.draws.shape
    if n_draws < 4:
        return
    still = variances.reshape(n_chains, 2, d).sum(axis=1) == 0
    frozen = [f"chain {c}" for c in np.flatnonzero(still.all(axis=1))]
    frozen = frozen or [f"dimension {result.names[int(i)]}" for i in np.flatnonzero(still.all(axis=0))]
    rhats = _diagnostics.rhat_of_moments(means.reshape(-1, d).T, variances.reshape(-1, d).T, n_draws // 2)
    _diagnostics.warn_unless_mixed(rhats, frozen, "Raise n_warmup and n_draws, or change the proposal.")


def metropolis_hastings(
    log_density: Any,
    x0: ArrayLike,
    *,
    n_draws: int = 5000,
    n_warmup: int | None = None,
    n_chains: int | None = None,
    thin: int = 1,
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

    It warns if a chain never moves or if split R-hat exceeds 1.1.

    Parameters
    ----------
    log_density : callable or scipy.LowLevelCallable
        Maps an array of shape (d,) to a number, which is ``-inf`` outside the support. A compiled one is
        ``double (int d, double *x)``, optionally with a last ``void *user_data``. It must not write to ``x``
        and must be thread-safe: the chains then run in parallel, without the GIL.
    x0 : array of shape (d,) or (n_chains, d)
        Where the chains start. Scattered starts make R-hat more telling.
    n_draws : int, default=5000
        The draws that each chain keeps.
    n_warmup : int, optional
        The steps that it first discards: 2,000 by default. A random walk that adapts takes ``10 * d**2`` if
        that is more, but then no more than ``n_draws * thin``.
    n_chains : int, optional
        The rows of a 2-D ``x0`` by default, or else 4.
    thin : int, default=1
        Steps for each kept draw.
    proposal : {"random_walk", "langevin"}, distribution or callable, default="random_walk"
        A distribution, with SciPy's ``rvs`` and ``logpdf``, gives independent proposals. A callable is
        ``proposal(x, rng) -> (new_x, log_ratio)``, with ``log_ratio = log q(x | new_x) - log q(new_x | x)``.
    gradient : callable or scipy.LowLevelCallable, optional
        Of the log density, for "langevin". A compiled one is ``void (int d, double *x, double *out)``,
        optionally with a last ``void *user_data``.
    covariance : float or array of shape (d,) or (d, d), optional
        Of a random-walk or Langevin step, before adaptation. By default it is diagonal, with each scale found
        by probing the density around the first start.
    adapt : bool, default=True
        Fit the step's scale and covariance to all chains during warm-up. They never change after it.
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
    require_memory(8 * n_chains * n_draws * (d + 1), "Storing the draws", "Lower n_draws and raise thin.")
    if names is not None and len(set(map(str, check_names(names, d)))) != d:
        raise ValueError(f"names must hold {d} distinct names, one for each dimension of x0.")
    propose = None
    if hasattr(proposal, "rvs") and hasattr(proposal, "logpdf"):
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
    thin, adapt = check_int("thin", thin, 1, MAX_STEPS), check_bool("adapt", adapt)
    if n_warmup is None:
        learning = min(10 * d**2, n_draws * thin, MAX_STEPS) if adapt and proposal == "random_walk" else 0
        n_warmup = max(2000, learning)

    with native_context(n_jobs, progress=progress_label(verbose, "Sampling")) as context:
        draws, log_densities, acceptance, step_covariance, means, variances = _core.metropolis_hastings(
            log_density=_check_function("log_density", log_density),
            gradient=None if gradient is None else _check_function("gradient", gradient),
            propose=propose,
            vectorized=vectorized,
            starts=starts,
            n_draws=n_draws,
            n_warmup=check_int("n_warmup", n_warmup, 0, MAX_STEPS),
            thin=thin,
            covariance=None if covariance is None else _check_covariance(covariance, d),
            adapt=adapt,
            seed=draw_seed(rng),
            context=context,
        )
    if not np.isfinite(variances).all():
        raise ValueError(
            "The chains ran off to infinity; log_density does not seem to have a finite integral."
        )
    result = MCMCResult(
        draws,
        log_density=log_densities,
        acceptance_rate=acceptance,
        names=() if names is None else tuple(names),
        step_covariance=None if propose else step_covariance.reshape(d, d),
    )
    _warn_unless_mixed(result, means, variances)
    return result
