"""The posterior of an Ising model's parameters, whose partition function is replaced by simulation."""

import itertools

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, special
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.parameters import check_float, check_generator, check_int, draw_seed
from statblitz._base.typing import FloatArray, IntArray, MatrixLike, RandomStateLike
from statblitz._base.warnings import warn
from statblitz._numerics.large_squares import safe_threads
from statblitz._runtime.context import native_context
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import graphical as _core
from statblitz.graphical._domain import UNOBSERVED
from statblitz.graphical._ising import fit_parameters
from statblitz.graphical._ising_family import IsingFamily
from statblitz.graphical._pairwise import IsingModel
from statblitz.mcmc import MCMCResult, metropolis_hastings

_ENUMERATED_VARIABLES = 12
_CHAINS = 32


def _advance(
    family: IsingFamily,
    theta: FloatArray,
    spins: FloatArray | IntArray,
    n_draws: int,
    thin: int,
    rng: np.random.Generator,
    block: bool = False,
) -> IntArray:
    """Gibbs draws of shape (n_draws, rows, variables), one chain from each row of ``spins``.

    The chains are copies of the graph in one large model, which fills the lanes of the vector kernel.
    """
    (n, p), (fields, couplings) = spins.shape, family.unpack(theta)
    edges = (family.edges + p * np.arange(n)[:, None, None]).reshape(-1, 2)
    factors = IsingModel(np.tile(fields, n), edges, np.tile(couplings, n))._factors
    with native_context() as context:
        run = _core.gibbs(
            factors,
            np.full(n * p, UNOBSERVED, np.int32),
            (spins > 0).astype(np.int32).reshape(1, -1),
            n_chains=1,
            n_warmup=0,
            n_draws=n_draws,
            thin=thin,
            sequential=False,
            metropolis=False,
            block=block,
            store_draws=True,
            seed=draw_seed(rng),
            context=context,
        )
    return (2 * run.draws - 1).reshape(n_draws, n, p)


def _covariance(family: IsingFamily, theta: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Of the statistics."""
    k, per_draw = family.n_parameters, _CHAINS * (family.spins.shape[1] + len(family.edges))
    require_memory(32 * k**2 + 3200 * per_draw, "Simulating the model", "Use ising_maximum_likelihood.")
    draws = _advance(family, theta, _first_chains(family, rng), 200, 2, rng)[100:]
    with safe_threads(k):
        return np.atleast_2d(np.cov(family.statistics(draws).reshape(-1, k), rowvar=False))


def _first_chains(family: IsingFamily, rng: np.random.Generator) -> FloatArray:
    return family.spins[rng.integers(len(family.spins), size=_CHAINS)]


def _enough_sweeps(family: IsingFamily, theta: FloatArray, rng: np.random.Generator) -> tuple[int, bool]:
    """The sweeps, and whether with blocks, after which chains have forgotten their statistics."""
    for n_sweeps, block in [(50, False), (2, True), *((50 * 2**power, False) for power in range(1, 7))]:
        statistics = family.statistics(
            _advance(family, theta, _first_chains(family, rng), 13, n_sweeps, rng, block)
        )
        deviations = statistics - statistics.mean(axis=(0, 1))
        # Over 384 pairs a correlation has a standard error of 0.05.
        if ((deviations[1:] * deviations[:-1]).mean(axis=(0, 1)) <= 0.25 * deviations.var(axis=(0, 1))).all():
            return n_sweeps, block
    warn(
        f"Simulated data still depend on their start after {n_sweeps} sweeps, so the posterior is too wide.",
        ConvergenceWarning,
    )
    return n_sweeps, block


def ising_posterior(
    samples: MatrixLike,
    edges: ArrayLike | None = None,
    *,
    tied: bool = False,
    prior_scale: float = 1.0,
    n_sweeps: int | None = None,
    n_draws: int = 2000,
    n_warmup: int = 500,
    n_chains: int = 4,
    thin: int | None = None,
    random_state: RandomStateLike = None,
    verbose: bool = False,
) -> MCMCResult:
    """Sample an Ising model's parameters from their posterior, by the exchange algorithm.

    Each proposal comes with a data set simulated from it, which cancels the partition functions in the
    acceptance ratio. With up to 12 variables that simulation is exact. With more it is ``n_sweeps`` Gibbs
    sweeps from the data.

    Parameters
    ----------
    samples, edges, tied
        As in :func:`ising_pseudo_likelihood`.
    prior_scale : float, default=1.0
        The standard deviation of independent normal priors centred on 0.
    n_sweeps : int, optional
        By default, as many as a trial shows are needed to forget the start.
    n_draws, n_warmup, n_chains, thin, random_state, verbose
        As in :func:`statblitz.mcmc.metropolis_hastings`.

    Returns
    -------
    MCMCResult
        The dimensions are the fields and then the couplings. ``log_density`` lacks the partition function.

    Examples
    --------
    >>> from statblitz.graphical import ising_posterior
    >>> samples = 30 * [[1, 1], [-1, -1]] + 10 * [[1, -1], [-1, 1]]
    >>> posterior = ising_posterior(samples, tied=True, n_draws=1000, n_warmup=100, random_state=0)
    >>> posterior.names, bool(0.5 < posterior.mean[1] < 0.6)
    (('field', 'coupling'), True)
    """
    family, rng = IsingFamily.check(samples, edges, tied), check_generator(random_state)
    (n, p), k = family.spins.shape, family.n_parameters
    precision = check_float("prior_scale", prior_scale, 1e-100, 1e100) ** -2
    sweeps, block = check_int("n_sweeps", 1 if n_sweeps is None else n_sweeps, 1, 2**31 - 1), False
    observed = family.total_statistics(family.spins)
    center = fit_parameters(family, 0, ridge=precision / n)
    # Steps follow the posterior's normal approximation. The auxiliary data double the noise, so they are
    # shorter than a plain random walk's.
    information = n * _covariance(family, center, rng)
    # The last bits of SciPy's inverse depend on the BLAS thread count, even for a tiny matrix.
    with safe_threads(k):
        spread = linalg.cholesky(np.linalg.inv(information + precision * np.eye(k)))
    everything = (
        family.statistics(np.array(list(itertools.product([-1, 1], repeat=p))))
        if p <= _ENUMERATED_VARIABLES
        else None
    )
    if everything is None and n_sweeps is None:
        sweeps, block = _enough_sweeps(family, center, rng)

    def simulate(thetas: FloatArray) -> FloatArray:
        if everything is not None:
            return rng.multinomial(n, special.softmax(thetas @ everything.T, axis=1)) @ everything
        draws = (_advance(family, theta, family.spins, 1, sweeps, rng, block)[0] for theta in thetas)
        return np.array([family.total_statistics(spins.astype(np.float64)) for spins in draws])

    def propose(thetas: FloatArray, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
        steps = 1.7 / np.sqrt(k) * rng.normal(size=thetas.shape) @ spread
        return thetas + steps, -np.sum(steps * simulate(thetas + steps), axis=1)

    return metropolis_hastings(
        lambda thetas: thetas @ observed - precision * np.sum(thetas**2, axis=1) / 2,
        center + rng.normal(size=(check_int("n_chains", n_chains, 1, 10**6), k)) @ spread,
        n_draws=n_draws,
        n_warmup=n_warmup,
        thin=thin,
        proposal=propose,
        vectorized=True,
        names=family.names(),
        random_state=rng,
        verbose=verbose,
    )
