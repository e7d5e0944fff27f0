"""Metropolis-Hastings sampling and convergence diagnostics."""

from statblitz._storage import publish
from statblitz.mcmc._metropolis import metropolis_hastings
from statblitz.mcmc._result import MCMCResult

__all__ = ["MCMCResult", "metropolis_hastings"]
publish(__name__)
