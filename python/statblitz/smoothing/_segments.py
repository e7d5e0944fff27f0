"""Estimates a piecewise constant rho and sigma together, by REML with a BIC-like penalty on each piece.

The spline is a posterior mean under a prior whose m-th derivative is white noise of variance 1 / rho. So both
functions are variance components: a piece's precision is right when its sum of squares, in units of the
noise, equals its degrees of freedom. Pieces are cut where that fails most, while the likelihood gains enough.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from statblitz._base.typing import FloatArray, IntArray
from statblitz.smoothing import _criteria
from statblitz.smoothing._noise import has_rare_events, kurtosis
from statblitz.smoothing._problem import SplineProblem

_TRIES = 4  # proposals refitted in each round
_LEAST_NOISE_DF = 8  # fewer residuals could be small by luck, and would then be interpolated
_LOG_RANGES = 25.0, 12.0  # how far rho and 1 / sigma^2 may move from where they start


class Pieces(NamedTuple):
    """A step function over the gaps or the knots."""

    edges: IntArray
    logs: FloatArray

    def values(self) -> FloatArray:
        return np.exp(self.logs).repeat(np.diff(self.edges))

    def cut(self, places: list[int]) -> "Pieces":
        edges = np.union1d(self.edges, places)
        return Pieces(edges, self.logs[np.searchsorted(self.edges, edges[:-1], side="right") - 1])


@dataclass(frozen=True)
class _Fit:
    pieces: tuple[Pieces, Pieces]  # the factors on the penalty and on the weights
    deviance: float
    squares: tuple[FloatArray, FloatArray]
    df: tuple[FloatArray, FloatArray]

    def criterion(self, price: float) -> float:
        return self.deviance + price * sum(len(pieces.logs) for pieces in self.pieces)


def _evaluate(base: SplineProblem, penalty: float, pieces: tuple[Pieces, Pieces]) -> _Fit:
    precisions = pieces[1].values()
    problem = base.reweighted(pieces[0].values(), precisions)
    solution, contrasts = problem.solve(penalty), base.n_observations - base.m
    noise = max(solution.objective + problem.scatter.sum(), _criteria.EXACT_FIT) / contrasts
    # The likelihood is that of the other observations given one at each of the first m knots.
    scaling = base.counts @ np.log(precisions) - np.log(precisions[base.counts > 0][: base.m]).sum()
    residuals = problem.weights * (problem.y - solution.derivatives[:, 0]) ** 2 + problem.scatter
    return _Fit(
        pieces,
        contrasts * np.log(noise) + solution.log_determinant - scaling,
        (solution.roughness / noise, residuals / noise),
        (solution.df.clip(0), (problem.counts - problem.weights * solution.variances[:, 0]).clip(0)),
    )


def _refit(base: SplineProblem, penalty: float, pieces: tuple[Pieces, Pieces]) -> _Fit:
    """Fellner and Schall's iteration, which multiplies each precision by its df over its sum of squares."""
    fit, step = _evaluate(base, penalty, pieces), 1.0
    for _ in range(50):
        moved = []
        for (edges, logs), squares, df, limit in zip(
            fit.pieces, fit.squares, fit.df, _LOG_RANGES, strict=True
        ):
            change = np.log(np.add.reduceat(df, edges[:-1]) + 1e-9)
            change -= np.log(np.add.reduceat(squares, edges[:-1]) + 1e-9)
            moved.append(Pieces(edges, np.clip(logs + step * change.clip(-4, 4), -limit, limit)))
        trial = _evaluate(base, penalty, (moved[0], moved[1]))
        gain = fit.deviance - trial.deviance
        fit, step = (trial, min(1.5 * step, 2.0)) if gain > 0 else (fit, step / 3)
        if abs(gain) < 0.03:
            break
    return fit


def _gain(squares: FloatArray, df: FloatArray) -> FloatArray:
    """About how far the deviance falls if a stretch gets a precision of its own."""
    ratio = (squares + 1e-9) / (df + 1e-9)
    # Lowering the precision (ratio > 1) adds at least one degree of freedom, even on a short stretch.
    # Raising it can remove only the degrees of freedom that the stretch has now.
    return np.where(ratio > 1, np.maximum(df, 1), df) * (ratio - 1 - np.log(np.maximum(ratio, 0.02)))


def _stretches(size: int) -> Iterator[tuple[IntArray, IntArray]]:
    """The starts and ends of stretches that need one cut, and then of those that need two."""
    cuts = np.arange(1, size, 1 + size // 4096)
    yield np.zeros_like(cuts), cuts
    widths = np.unique(np.geomspace(1, size, 2 * size.bit_length()).astype(np.int64))
    starts = [np.arange(1, size - width, 1 + width // 8) for width in widths]
    yield (
        np.concatenate(starts),
        np.concatenate([at + width for at, width in zip(starts, widths, strict=True)]),
    )


def _proposals(fit: _Fit, side: int, price: float) -> Iterator[tuple[float, int, list[int]]]:
    """The best cut and the best pair of cuts in each piece, with what they should gain."""
    edges, least = fit.pieces[side].edges, _LEAST_NOISE_DF * side
    for first, last in itertools.pairwise(edges):
        squares, df = (np.r_[0, np.cumsum(values[side][first:last])] for values in (fit.squares, fit.df))
        for n_cuts, (starts, ends) in enumerate(_stretches(int(last - first)), 1):
            inner = df[ends] - df[starts]
            shortest = np.minimum(np.minimum(inner, df[-1] - df[ends]), np.where(starts, df[starts], np.inf))
            inside = squares[ends] - squares[starts]
            gains = _gain(inside, inner) + _gain((squares[-1] - inside).clip(0), (df[-1] - inner).clip(0))
            gains[shortest < least] = 0
            if len(gains) and gains[best := gains.argmax()] > n_cuts * price / 4:
                yield gains[best] - n_cuts * price, side, [first + starts[best], first + ends[best]]


def _grow(base: SplineProblem, penalty: float, fit: _Fit, limits: tuple[int, int], price: float) -> _Fit:
    while True:
        proposals = [item for side in (0, 1) if limits[side] > 1 for item in _proposals(fit, side, price)]
        trials: list[_Fit] = []
        for _, side, places in sorted(proposals, reverse=True):
            finer = fit.pieces[side].cut(places)
            if len(finer.logs) <= limits[side] and len(trials) < _TRIES:
                pieces = (fit.pieces[0], finer) if side else (finer, fit.pieces[1])
                trials.append(_refit(base, penalty, pieces))
        best = min([fit, *trials], key=lambda trial: trial.criterion(price))
        if best is fit:
            return fit
        fit = best


def estimate_pieces(base: SplineProblem, limits: tuple[int, int]) -> tuple[Pieces, Pieces]:
    """The factors on the penalty of each gap and the weight of each knot, in at most ``limits`` pieces."""
    price, penalty = 1.5 * np.log(base.n_observations), _criteria.minimize(base, _criteria.reml)
    whole = [Pieces(np.array([0, size]), np.zeros(1)) for size in (len(base.rho), len(base.x))]
    start = _evaluate(base, penalty, (whole[0], whole[1]))
    if base.score(np.array([penalty])).objective[0] <= _criteria.EXACT_FIT:
        return start.pieces
    if has_rare_events(base):
        # Runs without an event are no quiet stretches, and one event is no peak.
        limits = limits[0], 1
        price *= max(1, (kurtosis(start.squares[1], base.counts) - 1) / 2)
    fit = _grow(base, penalty, start, limits, price)
    if limits[0] > 1 and len(fit.pieces[1].logs) > 1:  # a jump may have been taken for a burst of noise
        other = _grow(base, penalty, _grow(base, penalty, start, (limits[0], 1), price), limits, price)
        fit = min(fit, other, key=lambda trial: trial.criterion(price))
    return fit.pieces
