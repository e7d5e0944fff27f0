"""How the treatment changes the outcome's whole distribution."""

import math
from dataclasses import dataclass

import numpy as np

from statblitz._base.display import ResultTable
from statblitz._base.results import Result
from statblitz._base.typing import BoolArray, FloatArray, IntArray
from statblitz.causal._design import safe_scale
from statblitz.kernels import gram_operator

_MMD_POINTS, _BANDWIDTH_POINTS = 4096, 500
_LEAST_STRATUM_ROWS = 4


@dataclass(frozen=True, repr=False, eq=False)
class DistributionalEffect(Result):
    """Distances between the distributions of Y(1) and Y(0), each estimated by inverse propensity weights.

    If the propensity was estimated, the weights are calibrated so that each arm has the whole sample's
    distribution of predicted outcomes. That removes most of the confounding that the propensity missed.

    Attributes
    ----------
    ks, wasserstein : float
        The largest gap between the distribution functions, and the area between them.
    mmd : float
        The maximum mean discrepancy, not squared, under an RBF kernel with the median heuristic.
    pvalue : float
        Of ``ks``, against equal distributions. Sampling noise alone makes all three distances positive.
    quantiles, quantile_effects, quantile_stderrs : ndarray of shape (n_quantiles,)
        Each quantile of Y(1) less that of Y(0).

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.causal import CausalForest
    >>> rng = np.random.default_rng(0)
    >>> X, treated = rng.random((2000, 2)), rng.random(2000) < 0.5
    >>> y = rng.normal(size=2000) * (1 + treated)  # the same mean, twice the spread
    >>> forest = CausalForest(100, random_state=0).fit(X, y, treatment=treated)
    >>> effect = forest.distributional_effect(quantiles=[0.1, 0.9], random_state=0)
    >>> effect.pvalue < 0.01, effect.quantile_effects.round().tolist()
    (True, [-1.0, 1.0])
    """

    ks: float
    wasserstein: float
    mmd: float
    pvalue: float
    quantiles: FloatArray
    quantile_effects: FloatArray
    quantile_stderrs: FloatArray

    def _table(self) -> ResultTable:
        columns = {"quantile": self.quantiles, "estimate": self.quantile_effects}
        return ResultTable(columns | {"stderr": self.quantile_stderrs}, [self._scalar_line()])


def _mmd(values: FloatArray, y: FloatArray, excess: FloatArray) -> float:
    """``excess`` is one distribution's mass less the other's at the sorted ``values``."""
    if len(values) == 1:
        return 0.0
    scale = safe_scale(y)
    points = (values - values[len(values) // 2]) / scale
    sample = points[np.linspace(0, len(points) - 1, min(len(points), _BANDWIDTH_POINTS)).astype(int)]
    median = np.median(np.subtract.outer(sample, sample)[np.tril_indices(len(sample), -1)])
    if len(points) > _MMD_POINTS:  # neighbours are pooled, so that the cost is not quadratic
        pools = np.arange(len(points)) * _MMD_POINTS // len(points)
        points = np.bincount(pools, points) / np.bincount(pools)
        excess = np.bincount(pools, excess).astype(np.float64)
    kernel = gram_operator(points[:, None], gamma=float(1 / (2 * median**2)))
    return float(np.sqrt(max(0, excess @ (kernel @ excess))))


def _strata(prognosis: FloatArray, treated: BoolArray, weights: FloatArray) -> IntArray:
    """Runs of like predicted outcomes, each with a few observed rows of both arms."""
    order = np.argsort(prognosis, kind="stable")
    seen = np.cumsum([((treated == arm) & (weights > 0))[order] for arm in (0, 1)], axis=1)
    least, cuts, before = max(_LEAST_STRATUM_ROWS, seen[:, -1].min() ** 0.5 / 2), [], np.zeros(2)
    while (end := max(np.searchsorted(seen[arm], before[arm] + least) for arm in (0, 1))) < len(order):
        before = seen[:, np.searchsorted(prognosis[order], prognosis[order[end]], "right") - 1]
        if (seen[:, -1] - before).min() < least:
            break
        cuts.append(prognosis[order[end]])
    return np.searchsorted(cuts, prognosis)


def compare_distributions(
    y: FloatArray,
    treated: BoolArray,
    weights: FloatArray,
    sampling: FloatArray,
    units: IntArray,
    prognosis: FloatArray | None,
    df: float,
    unseen: float,
    quantiles: FloatArray,
    n_resamples: int,
    rng: np.random.Generator,
) -> DistributionalEffect:
    """Errors come from the Bayesian bootstrap of the units, with the propensities held fixed.

    A missing outcome, or one of another arm, has weight 0. ``sampling`` are the sampling weights. With
    finite ``df`` the bootstrap's spread is drawn too, as in a t law. An arm with no events has none in any
    resample, so the gaps also get normal noise with the spread ``unseen``.
    """
    y = np.where(weights > 0, y, np.nanmin(y))
    values, ranks = np.unique(y, return_inverse=True)
    cells, units = ranks + len(values) * treated, np.unique(units, return_inverse=True)[1]
    strata = None if prognosis is None else _strata(prognosis, treated, weights)

    def contrast(counts: FloatArray) -> tuple[FloatArray, FloatArray]:
        counts = counts * sampling
        masses = weights * counts
        if strata is not None:
            own = 2 * strata + treated
            masses *= np.bincount(strata, counts)[strata] / np.bincount(own, masses)[own]
        cdfs = np.bincount(cells, masses, 2 * len(values)).reshape(2, -1).cumsum(axis=1)
        control, exposed = cdfs / cdfs[:, -1:]
        places = [np.searchsorted(cdf, quantiles * (1 - 1e-12)) for cdf in (control, exposed)]
        return exposed - control, values[places[1]] - values[places[0]]

    gaps, effects = contrast(np.ones(len(y)))
    # The bootstrap of m units has (m - 1) / (m + 1) of a mean's variance, in a stratum too.
    ks, n_larger, resampled, widening = float(np.abs(gaps).max()), 0, [], math.sqrt(1 + 2 / df)
    if strata is not None:
        both = weights * sampling
        shares = both / np.bincount(2 * strata + treated, both)[2 * strata + treated]
        widening = max(widening, np.average((1 - shares) / (1 + shares), weights=both**2) ** -0.5)
    for _ in range(n_resamples):
        new_gaps, new_effects = contrast(rng.exponential(size=units.max() + 1)[units])
        spread = widening * (math.sqrt(df / rng.chisquare(df)) if df < math.inf else 1)
        noise = unseen * rng.normal() if unseen else 0
        n_larger += int(np.abs(spread * (new_gaps - gaps) + noise).max() >= ks - 1e-12)
        resampled.append(new_effects)
    return DistributionalEffect(
        ks,
        float(np.abs(gaps[:-1]) @ np.diff(values)),
        _mmd(values, y, np.diff(gaps, prepend=0)),
        (1 + n_larger) / (1 + n_resamples),
        quantiles,
        effects,
        widening * np.std(resampled, axis=0, ddof=1),
    )
