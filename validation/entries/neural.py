"""The standard errors of the evidence, of a prior's influence and of a code's length."""

import functools

import numpy as np
import torch
from scipy import signal, special, stats

from statblitz.neural import VAE, VariationalInference, prior_sensitivity
from validation.entries.mcmc import Posterior
from validation.entry import INDEPENDENT_ROWS, Trial, coverage


@coverage("VariationalInference.evidence", 10)
def evidence(trial):
    """Of the regression's slopes and log variance."""
    posterior = Posterior(trial.data)
    root, slopes, half = torch.tensor(posterior.root), torch.tensor(posterior.slopes), (posterior.n - 3) / 2

    def log_density(z):
        squares = posterior.squares + ((z[:, :3] - slopes) @ root.T).square().sum(1)
        return -posterior.n / 2 * z[:, 3] - squares * (-z[:, 3]).exp() / 2

    exact = 1.5 * np.log(2 * np.pi) - np.linalg.slogdet(posterior.root)[1]
    exact += special.gammaln(half) - half * np.log(posterior.squares / 2)
    start = [trial.data.y.mean(), 0, 0, np.log(trial.data.y.var())]
    found = (
        VariationalInference(n_steps=50, random_state=trial.rng).fit(log_density, start).evidence(log_density)
    )
    return abs(found.estimate - exact) <= 1.96 * found.stderr


@coverage("prior_sensitivity", 100)
def sensitivity(trial):
    """Of the mean of y, with a normal prior and contaminant, from an autoregressive chain of exact draws."""
    spread = trial.data.y.std() or 1
    noise, observed = len(trial.data) ** -0.5, trial.data.y.mean() / spread
    variance = 1 / (1 + noise**-2)
    first, second = ((observed / noise**2 + centre) * variance for centre in (0, 1))
    evidences = stats.norm.pdf(observed, [0, 1], np.hypot(1, noise))
    draws = first + variance**0.5 * signal.lfilter([0.6], [1, -0.8], trial.rng.normal(size=4100))[100:]
    found = prior_sensitivity(draws, stats.norm.logpdf(draws), stats.norm.logpdf(draws, 1))
    return abs(found.derivative - evidences[1] / evidences[0] * (second - first)) <= 1.96 * found.stderr


def rows(sample):
    return sample.X[["a", "b"]].assign(y=sample.y)


@functools.cache
def coder(kind):
    """One model for each kind, and its length over very many rows."""
    trial = Trial(kind, 2**31)
    model = VAE(2, hidden_sizes=[8], n_epochs=10, random_state=0).fit(rows(trial.another(1000)))
    return model, model.code_length(rows(trial.another(50_000)), n_draws=10).length


@coverage("VAE.code_length", 100, without=INDEPENDENT_ROWS)
def code_length(trial):
    model, length = coder(trial.kind)
    found = model.code_length(rows(trial.data))
    return abs(found.length - length) <= 1.96 * found.stderr
