"""Deviances and Akaike's criterion, as R's ``glm`` and ``coxph`` define them."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

from statblitz._base.rare_events import event_sums
from statblitz._base.typing import FloatArray
from statblitz.linear._inference.likelihood import Likelihood, PartialLikelihood

#: Those whose variance has a factor that is estimated.
DISPERSED = ("gaussian", "gamma", "tweedie")


class RowSums(NamedTuple):
    """What the figures need of the rows that have weight. Each adds up over parts of them."""

    #: As frequency weights count them, and as they are stored.
    n_rows: float
    n_stored: float
    weight: float
    pearson: float
    #: The terms of the log-likelihood that no coefficient changes.
    constant: float
    #: The `event_sums` of a Gaussian model.
    events: FloatArray = np.zeros((1, 6))

    @classmethod
    def of(cls, likelihood: Likelihood, trials: FloatArray, counts: FloatArray | None) -> "RowSums":
        used = likelihood.used
        n_rows = len(used) if counts is None else counts[used].sum()
        if isinstance(likelihood, PartialLikelihood):
            return cls(n_rows, len(used), np.nan, np.nan, likelihood.log_likelihood(0.0))
        sums = cls(
            n_rows, len(used), likelihood.prior.sum(), likelihood.pearson(), _constant(likelihood, trials)
        )
        if likelihood.loss.family != "gaussian":
            return sums
        residuals = likelihood.residuals[:, used] / np.sqrt(likelihood.prior[used])
        copies = np.ones(len(used)) if counts is None else counts[used]
        return sums._replace(events=event_sums(likelihood.loss.y[:, used], residuals, copies))

    def log_likelihood(self, family: str, loss: float) -> float:
        """From half the deviance. NaN for a Tweedie law, which has no closed form."""
        if family == "tweedie" or (family in DISPERSED and loss <= 0):
            return np.nan
        if family == "gaussian":
            # Weights are precisions, unless they count the rows.
            precisions = self.constant if self.n_rows == self.n_stored else 0.0
            return precisions - self.n_rows / 2 * (np.log(4 * np.pi * loss / self.n_rows) + 1)
        if family == "gamma":
            shape = self.weight / (2 * loss)
            return (
                self.weight * (shape * np.log(shape) - shape - gammaln(shape)) + self.constant - shape * loss
            )
        return self.constant - loss


def _constant(likelihood: Likelihood, trials: FloatArray) -> float:
    used, family = likelihood.used, likelihood.loss.family
    y, weights, trials = likelihood.loss.y[0, used], likelihood.prior[used], trials[used]
    if family in ("multinomial", "tweedie"):
        return 0.0
    if family in DISPERSED:
        return float(np.log(weights).sum() / 2 if family == "gaussian" else -weights @ np.log(y))
    if family == "binomial":
        mixed = (y > 0) & (y < 1)
        y, weights = y[mixed], weights[mixed]
        total = np.where(trials[mixed] > 1, trials[mixed], weights)
        choices = gammaln(total + 1) - gammaln(total * y + 1) - gammaln(total * (1 - y) + 1)
        return float(weights @ (choices / total + xlogy(y, y) + xlogy(1 - y, 1 - y)))
    y, places = np.unique(y, return_inverse=True)
    saturated = xlogy(y, y) - gammaln(y + 1)
    if family == "poisson":
        saturated -= y
    else:
        theta = likelihood.loss.parameter
        saturated += gammaln(y + theta) - gammaln(theta) - y * np.log(y + theta) - theta * np.log1p(y / theta)
    return float(np.bincount(places, weights) @ saturated)


def measure_lines(figures: dict[str, float]) -> list[str]:
    if "n_events" in figures:
        lines = [f"{figures['n_rows']:.10g} rows, {figures['n_events']:.10g} events"]
    else:
        lines = [
            f"Deviance {figures['deviance']:.7g} on {figures['df_residual']:.10g} degrees of freedom, "
            f"null {figures['null_deviance']:.7g}; Pearson's dispersion {figures['dispersion']:.4g}"
        ]
    if "aic" in figures:
        lines.append(f"Log-likelihood {figures['log_likelihood']:.7g}, AIC {figures['aic']:.7g}")
    return lines
