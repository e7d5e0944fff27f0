"""Runs the core's Gibbs samplers until they have mixed."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from statblitz._base.parameters import check_bool, check_choice, check_int, draw_seed, progress_label
from statblitz._base.typing import FloatArray, IntArray, RandomStateLike
from statblitz._chains import convergence
from statblitz._chains.convergence import MAX_STEPS, Shortfall
from statblitz._chains.diagnostics import rhat_of_moments
from statblitz._runtime.context import native_context
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import graphical as _core
from statblitz.graphical._domain import Domain, Evidence, Marginals
from statblitz.graphical._factors import Factors
from statblitz.mcmc import MCMCResult

#: Ranking costs some fifty times as much as sampling, so in a large model only this many values are ranked.
_MOST_RANKED = 2**17
#: Summed log odds ratios at which a variable's neighbours can hold it in one state.
_STRONG_COUPLING = 6


@dataclass(frozen=True, repr=False, eq=False)
class DiscreteSamples(MCMCResult):
    """An `MCMCResult` that also has the share of draws in each state, even if the draws are not stored.

    Examples
    --------
    >>> from statblitz.graphical import IsingModel
    >>> samples = IsingModel([0.5, 0], [(0, 1)], 0.5).gibbs(random_state=0)
    >>> round(float(samples.marginals[0][1]), 1)
    0.7
    """

    _domain: Domain = field(repr=False)
    _frequencies: FloatArray = field(repr=False)

    @cached_property
    def marginals(self) -> Marginals:
        """{variable: {state: share of the draws}}"""
        return self._domain.marginals(self._frequencies)


def _starting_codes(domain: Domain, initial: Any, n_chains: int) -> IntArray | None:
    if initial is None:
        return None
    starts = [initial] * n_chains if isinstance(initial, Mapping) else initial
    if not isinstance(starts, Collection) or len(starts) != n_chains:
        raise ValueError(
            f"initial must be one mapping from variables to states, or {n_chains}, one for each chain."
        )
    return np.array([domain.encode(start) for start in starts])


def _shortfall(
    result: DiscreteSamples, factors: Factors, counts: IntArray, doubtful: NDArray[np.bool_]
) -> Shortfall | None:
    """``counts`` has each half-chain's count of each state. A variable that never moved is taken to be nearly
    certain, unless it is ``doubtful``."""
    assert result.log_density is not None
    (n_chains, n_draws), firsts = result.log_density.shape, factors.state_starts()[:-1]
    if n_draws < 4:
        return None
    still = (np.maximum.reduceat(counts.sum(axis=1), firsts, axis=1) == n_draws).all(axis=0)
    frozen = [f"variable {result.names[int(v)]!r}" for v in np.flatnonzero(still & doubtful)]
    # The ranks of a state's indicator are a linear function of it, so its R-hat follows from the counts.
    shares = (counts / [[n_draws // 2], [n_draws - n_draws // 2]]).reshape(2 * n_chains, -1).T
    rhats = rhat_of_moments(shares, shares * (1 - shares), n_draws / 2)
    if found := convergence.never_moved(frozen) or convergence.disagreement(rhats, n_chains, n_draws):
        return found
    watched = result.log_density[..., None]
    if result.draws.size:
        worst = np.argsort(-np.fmax.reduceat(rhats, firsts))[: max(8, _MOST_RANKED // (n_chains * n_draws))]
        watched = np.dstack([watched, result.draws[:, :, worst]])
    return convergence.shortfall(MCMCResult(watched))


def sample(
    domain: Domain,
    factors: Factors,
    *,
    n_draws: int,
    n_warmup: int | None,
    n_chains: int,
    thin: int | None,
    evidence: Evidence,
    initial: Any,
    scan: str,
    update: str,
    block: bool,
    store_draws: bool,
    random_state: RandomStateLike,
    n_jobs: int | None,
    verbose: bool,
) -> DiscreteSamples:
    n_draws, n_chains = (
        check_int("n_draws", n_draws, 1, MAX_STEPS),
        check_int("n_chains", n_chains, 1, MAX_STEPS),
    )
    draw_bytes = len(domain.variables) * (1 if factors.cardinalities.max() <= 128 else 4)
    count_bytes = 64 * int(factors.cardinalities.sum())
    chain_bytes = n_draws * (8 + check_bool("store_draws", store_draws) * draw_bytes) + count_bytes
    require_memory(
        n_chains * chain_bytes, "Sampling", "Pass store_draws=False, or lower n_draws and raise thin."
    )
    observed, starts = domain.encode(evidence), _starting_codes(domain, initial, n_chains)
    seed, given_thin = draw_seed(random_state), thin
    # If chains from random starts all settle in one state, that is evidence that it dominates.
    trapped = np.inf if starts is None and n_chains > 1 else _STRONG_COUPLING
    # A round repeats the last one's sweeps and goes on, so that a disagreement is not forgotten.
    for thin in convergence.thinnings(given_thin, n_warmup, n_chains, n_draws):
        sweeps = 200 * (thin if given_thin is None else 1) if n_warmup is None else n_warmup
        with native_context(n_jobs, progress=progress_label(verbose, "Sweeps")) as context:
            run = _core.gibbs(
                factors,
                observed,
                starts,
                n_chains=n_chains,
                n_warmup=check_int("n_warmup", sweeps, 0, MAX_STEPS),
                n_draws=n_draws,
                thin=thin,
                sequential=check_choice("scan", scan, ("colored", "sequential")) == "sequential",
                metropolis=check_choice("update", update, ("gibbs", "metropolis")) == "metropolis",
                block=check_bool("block", block),
                store_draws=store_draws,
                seed=seed,
                context=context,
            )
        result = DiscreteSamples(
            run.draws,
            domain,
            run.counts.sum(axis=(0, 1), dtype=np.int64) / (n_chains * n_draws),
            log_density=run.log_weights,
            acceptance_rate=run.acceptance,
            names=domain.variables,
            thin=thin,
        )
        if (found := _shortfall(result, factors, run.counts, run.trapping >= trapped)) is None:
            return result
    if found:
        convergence.warn_of(found, result.thin, "Raise thin, or use JunctionTree.")
    return result
