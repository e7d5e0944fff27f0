"""Metropolis-Hastings sampling and convergence diagnostics."""

from statblitz._chains.result import MCMCResult
from statblitz._storage import publish
from statblitz.mcmc._metropolis import metropolis_hastings

__all__ = ["MCMCResult", "metropolis_hastings"]
publish(__name__)
