"""Leave-one-out by Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry 2024), and
by refitting where that fails."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.special import exprel, softmax

from statblitz._base.results import Result
from statblitz._base.typing import FloatArray, IntArray
from statblitz._numerics.mean_error import USUAL_SKEWNESS, skewness, tail_widening

_MOST_FOLDS = 20
#: Of refits, on the way from the posterior without a row to the one with it.
_MOST_STEPS = 30


@dataclass(frozen=True, repr=False, eq=False)
class LOOResult(Result):
    """How well a model predicts each row from the others.

    Attributes
    ----------
    elpd : float
        The sum of the rows' expected log predictive densities. Higher is better.
    stderr : float
        The root of n times the rows' standard deviation; up to four times that if their terms have a heavy
        tail.
    p_loo : float
        The effective number of parameters.
    n_influential : int
        The rows whose terms come from refits. Their ``pareto_k`` is above 0.7, or a lower limit if there are
        few draws; or it is above 0.4, and they add 0.2 or more to ``p_loo``.
    pointwise, pareto_k : ndarray of shape (n_rows,)
        Each row's term of ``elpd``, and the shape of the tail of its importance weights. Rows of weight 0 are
        left out.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.mcmc import BayesianGLM
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> loo = BayesianGLM(random_state=0).fit(X[:, :2], X.sum(axis=1)).loo()
    >>> round(loo.p_loo), loo.n_influential
    (4, 0)
    """

    elpd: float
    stderr: float
    p_loo: float
    n_influential: int
    pointwise: FloatArray = field(repr=False)
    pareto_k: FloatArray = field(repr=False)


def _log_mean(logs: FloatArray) -> FloatArray:
    """Of the exponentials, along the last axis."""
    highest = logs.max(axis=-1, keepdims=True)
    return highest[..., 0] + np.log(np.exp(logs - highest).mean(axis=-1))


def _fit_pareto(excesses: FloatArray) -> tuple[FloatArray, FloatArray]:
    """For each sorted row, the shape (drawn towards 1/2) and the scale, by Zhang and Stephens (2009)."""
    n = excesses.shape[1]
    count = 30 + int(np.sqrt(n))
    steps = 1 - np.sqrt(count / (np.arange(count) + 0.5))
    rates = 1 / excesses[:, -1:] + steps / (3 * excesses[:, int(n / 4 + 0.5) - 1, None])
    shapes = np.column_stack([np.log1p(-rate[:, None] * excesses).mean(axis=1) for rate in rates.T])
    rate = (softmax(n * (np.log(-rates / shapes) - shapes - 1), axis=1) * rates).sum(axis=1)
    shape = np.log1p(-rate[:, None] * excesses).mean(axis=1)
    return (n * shape + 5) / (n + 10), -shape / rate


def leave_one_out(log_likelihoods: FloatArray, shares: FloatArray) -> FloatArray:
    """From rows x draws, the rows' log densities when left out and when kept, and their Pareto shapes.

    Leaving a row out takes its share, which is at most 1, from its weight.
    """
    n_draws = log_likelihoods.shape[1]
    size = int(np.ceil(min(n_draws / 5, 3 * np.sqrt(n_draws))))
    logs = np.partition(log_likelihoods, size, axis=1)
    logs[:, :size].sort(axis=1)
    weights = np.exp(shares[:, None] * (logs[:, :1] - logs))
    tail, cutoff = weights[:, size - 1 :: -1].copy(), weights[:, size, None]
    with np.errstate(all="ignore"):
        shape, scale = _fit_pareto(tail - cutoff)
        depths = -np.log1p(-(np.arange(size) + 0.5) / size)
        smoothed = np.minimum(cutoff + scale[:, None] * depths * exprel(shape[:, None] * depths), 1)
    is_fitted = np.isfinite(smoothed).all(axis=1)
    weights[is_fitted, size - 1 :: -1] = smoothed[is_fitted]
    with np.errstate(divide="ignore"):
        left_out = _log_mean(np.log(weights) + logs) - np.log(weights.mean(axis=1))
    # Equal weights have no tail to fit, and need none.
    shape = np.where(is_fitted, shape, np.where(cutoff[:, 0] > 0.5, 0, np.inf))
    return np.array([left_out, _log_mean(logs), shape])


def sum_error(terms: FloatArray, repeats: FloatArray, y: FloatArray) -> float:
    """The standard error of ``elpd``. Rare events make the terms skewed without a heavy tail."""
    n = float(repeats.sum())
    plain = float(np.sqrt(repeats @ (terms - repeats @ terms / n) ** 2))
    counts = np.bincount(np.unique(y, return_inverse=True)[1], repeats)
    if len(counts) <= 2:  # so y has no tail
        return plain
    commonest = counts.max()
    usual = USUAL_SKEWNESS + (commonest / max(n - commonest, 1)) ** 0.5
    return plain * tail_widening(skewness(terms, repeats), n, usual)


def _effective_share(logs: FloatArray) -> float:
    return float(np.exp(2 * _log_mean(logs) - _log_mean(2 * logs)))


def by_refitting(
    rows: IntArray, repeats: FloatArray, refit: Callable[[FloatArray, IntArray], FloatArray]
) -> FloatArray:
    """These rows' log densities when left out, or NaN. Neighbours in ``rows`` are never left out together.

    ``refit(repeats, some)`` gives the log-likelihoods of some rows, in draws from the posterior under those
    repeats. If few draws explain a row, its weight rises to 1 in steps, whose mean likelihoods multiply.
    """
    found = np.full(len(rows), np.nan)
    for fold in range(min(len(rows), _MOST_FOLDS)):
        places = np.arange(fold, len(rows), _MOST_FOLDS)
        without = repeats.copy()
        without[rows[places]] = np.maximum(repeats[rows[places]] - 1, 0)
        for place, logs in zip(places, refit(without, rows[places]), strict=True):
            current, total, left = without.copy(), 0.0, 1.0
            for _ in range(_MOST_STEPS):
                if _effective_share(left * logs) * len(logs) >= min(40, len(logs) / 10):
                    found[place] = total + _log_mean(left * logs)
                    break
                step = 0.7 * left
                while _effective_share(step * logs) < 0.1:
                    step *= 0.7
                total, left = total + float(_log_mean(step * logs)), left - step
                current[rows[place]] += step
                (logs,) = refit(current, rows[[place]])
    return found
