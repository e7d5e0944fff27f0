"""Monte Carlo errors and credible intervals, on the posterior of a regression, which has a closed form."""

import numpy as np
from scipy import stats

from statblitz.mcmc import metropolis_hastings
from validation.entry import coverage


class Posterior:
    """Of the slopes on a constant, ``a`` and ``idle``, and of the variance, under the prior 1 / variance."""

    def __init__(self, sample):
        X = np.column_stack([np.ones(len(sample)), sample.X[["a", "idle"]]])
        self.root = np.linalg.qr(X, mode="r")
        self.n, self.slopes = len(X), np.linalg.solve(self.root, np.linalg.qr(X).Q.T @ sample.y)
        self.squares = np.sum((sample.y - X @ self.slopes) ** 2)

    def log_density(self, points):
        variances = np.abs(points[:, 3]) + 1e-300
        squares = self.squares + np.sum(((points[:, :3] - self.slopes) @ self.root.T) ** 2, axis=1)
        return np.where(
            points[:, 3] > 0, -(self.n / 2 + 1) * np.log(variances) - squares / variances / 2, -np.inf
        )

    def laws(self):
        degrees = self.n - 3
        spreads = np.linalg.norm(np.linalg.inv(self.root), axis=1) * np.sqrt(self.squares / degrees)
        slopes = [stats.t(degrees, *pair) for pair in zip(self.slopes, spreads, strict=True)]
        return [*slopes, stats.invgamma(degrees / 2, scale=self.squares / 2)]


def sampled(trial):
    posterior = Posterior(trial.data)
    start = [trial.data.y.mean(), 0, 0, trial.data.y.var()]
    return metropolis_hastings(
        posterior.log_density, start, vectorized=True, random_state=trial.rng
    ), posterior.laws()


@coverage("metropolis_hastings, mean ± 1.96 mcse", 15)
def mean(trial):
    result, laws = sampled(trial)
    return np.abs(result.mean - [law.mean() for law in laws]) <= 1.96 * result.mcse


@coverage("metropolis_hastings, credible interval", 4)
def interval(trial):
    """The exact posterior mass between the draws' quantiles."""
    result, laws = sampled(trial)
    limits = np.quantile(result.draws, [0.025, 0.975], axis=(0, 1)).T
    return [np.diff(law.cdf(pair))[0] for law, pair in zip(laws, limits, strict=True)]
