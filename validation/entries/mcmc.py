"""Monte Carlo errors and credible intervals, on the posterior of a regression, which has a closed form; and
simulation-based calibration of Bayesian regression."""

from functools import cache
from itertools import product

import numpy as np
from scipy import special, stats

from statblitz.mcmc import BayesianGLM, metropolis_hastings, nuts, parallel_tempering
from validation.entry import INDEPENDENT_ROWS, Trial, coverage, level
from validation.priors import Simulation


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

    def with_gradient(self, point):
        errors, variance = self.root @ (point[:3] - self.slopes), point[3]
        squares = self.squares + errors @ errors
        gradient = np.append(-errors @ self.root, squares / variance / 2 - self.n / 2 - 1) / variance
        return -(self.n / 2 + 1) * np.log(variance) - squares / variance / 2, gradient

    def log_integral(self):
        half = (self.n - 3) / 2
        volume = 1.5 * np.log(2 * np.pi) - np.linalg.slogdet(self.root)[1]
        return volume + special.gammaln(half) - half * np.log(self.squares / 2)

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


@coverage("nuts, mean ± 1.96 mcse", 15)
def nuts_mean(trial):
    posterior = Posterior(trial.data)
    result = nuts(
        posterior.with_gradient, [0, 0, 0, 1], n_draws=500, bounds={3: (0, None)}, random_state=trial.rng
    )
    return np.abs(result.mean - [law.mean() for law in posterior.laws()]) <= 1.96 * result.mcse


@coverage("parallel_tempering, log_evidence ± 1.96 mcse", 20)
def evidence(trial):
    posterior = Posterior(trial.data)
    start = [*posterior.slopes, trial.data.y.var()]
    result = parallel_tempering(
        posterior.log_density, start, bounds={3: (0, None)}, vectorized=True, random_state=trial.rng
    )
    return abs(result.log_evidence - posterior.log_integral()) <= 1.96 * result.log_evidence_mcse


MODELS = list(
    product(
        ["gaussian", "binomial", "poisson", "negative_binomial", "gamma"], ["normal", "student", "horseshoe"]
    )
)


@cache
def ranks(kind, seed):
    """Parameters are drawn from the prior, and y from them. If the sampler is right, each true value's rank
    among its draws is uniform. The trials go through every family and prior, on the grid's columns."""
    trial = Trial(kind, seed)
    X = trial.data.numbers.to_numpy()
    groups = np.arange(len(X)) % 8 if trial.data.groups is None else trial.data.groups
    simulation = Simulation(*MODELS[seed % len(MODELS)], X, groups, group_slopes=[0])
    truth = simulation.parameters(trial.rng, 1)
    model = BayesianGLM(**simulation.settings, n_draws=250, thin=1, random_state=trial.rng, n_jobs=1)
    draws = model.fit(X, simulation.outcomes(trial.rng, truth[0]), groups=groups).posterior_.draws
    below = (draws < truth).sum(axis=(0, 1))
    return (below + trial.rng.random(below.shape)) / (draws[..., 0].size + 1)


@level("BayesianGLM, true values among the outer 5% of draws", 30)
def outer_ranks(trial):
    return 1 - np.abs(2 * ranks(trial.kind, trial.seed) - 1)


@level("BayesianGLM, true values among the central 5% of draws", 30)
def central_ranks(trial):
    """A posterior that is too wide would fail here."""
    return np.abs(2 * ranks(trial.kind, trial.seed) - 1)


@coverage("BayesianGLM.loo, elpd ± 1.96 stderr", 100, without=INDEPENDENT_ROWS)
def predictive_density(trial):
    """Against the fitted model's log density of many new rows."""
    data, new = trial.data, trial.another(2000)
    model = BayesianGLM(n_draws=250, random_state=trial.seed).fit(data.X, data.y)
    sigmas = model.posterior_.draws[..., -1].reshape(-1, 1)[::4]
    densities = stats.norm.logpdf(new.y, model.predict_draws(new.X, kind="mean")[::4], sigmas)
    found, truth = model.loo(), len(data) * special.logsumexp(densities, axis=0, b=1 / len(sigmas)).mean()
    return abs(found.elpd - truth) <= 1.96 * found.stderr
