"""Exact Newton steps to a likelihood's maximum, with or without Firth's penalty."""

from typing import NamedTuple

import numpy as np

from statblitz._base.typing import FloatArray
from statblitz._numerics.lapack import lapack
from statblitz.linear._inference.likelihood import Likelihood

#: An eigenvalue of a matrix of correlations keeps nine digits above this.
_CLEAR_OF_ROUNDING = 1e-7
#: The most that the last step may change a linear score. The information changes by as much, relatively.
_LAST_CHANGE = 1e-6
_MOST_STEPS, _MOST_IDLE_STEPS = 500, 40
#: Scores beyond this have lost their exponentials.
_EXTREME_SCORE = 700


class Factor(NamedTuple):
    """The information's inverse is ``root @ root.T``, in the directions that it identifies."""

    root: FloatArray
    #: The other directions. They have unit length on columns of unit length.
    null: FloatArray
    #: The information is ``dual.T @ dual``.
    dual: FloatArray
    is_well_conditioned: bool

    @classmethod
    def of(cls, likelihood: Likelihood) -> "Factor":
        (matrix, lengths), active = likelihood.information(), likelihood.active
        varying = np.flatnonzero(active & (lengths > 0))
        scales = lengths[varying, None] ** -0.5

        def in_full(directions: FloatArray) -> FloatArray:
            full = np.zeros((len(matrix), directions.shape[1]))
            full[varying] = directions * scales
            return full

        scaled = matrix[np.ix_(varying, varying)] * scales * scales.T
        values, vectors = lapack(scaled.size, lambda: np.linalg.eigh(scaled))
        roots = np.sqrt(values.clip(1e-13))
        if not (is_clear := bool(values.min(initial=1) > _CLEAR_OF_ROUNDING)):
            # A second pass on nearly orthonormal columns is as accurate as a QR factorisation.
            second = likelihood.information_along(in_full(vectors / roots))
            sizes, turns = lapack(second.size, lambda: np.linalg.eigh(second))
            factor = (vectors * roots) @ (turns * np.sqrt(sizes.clip(0)))
            vectors, roots, _ = lapack(factor.size, lambda: np.linalg.svd(factor))
        kept = roots > likelihood.noise
        # A column that does not vary has no unit, and any change in it is unknown.
        flat = 1e60 * np.eye(len(matrix))[:, active & (lengths <= 0)]
        null = np.column_stack([in_full(vectors[:, ~kept]), flat])
        dual = in_full(vectors[:, kept] * roots[kept] / scales**2).T
        return cls(in_full(vectors[:, kept] / roots[kept]), null, dual, is_clear and not null.size)

    def log_ratio(self, other: "Factor") -> float:
        """Half the logarithm of this information's determinant over the other's."""
        if len(self.dual) != len(other.dual):
            return np.inf * (len(self.dual) - len(other.dual))
        return float(np.linalg.slogdet(self.dual @ other.root)[1])


class Optimum(NamedTuple):
    centres: FloatArray
    #: For the centred columns.
    coefs: FloatArray
    factor: Factor
    #: Half the deviance.
    loss: float
    n_steps: int


def uncentred(centres: FloatArray, coefs: FloatArray) -> FloatArray:
    rows = coefs.reshape(-1, len(centres) + 1)
    return np.column_stack([rows[:, :-1], rows[:, -1] - rows[:, :-1] @ centres])


def maximize(likelihood: Likelihood, start: FloatArray, firth: bool) -> Optimum:
    """``start`` is outputs x (terms + 1), with the intercepts last. The likelihood is left at the result."""
    coefs = np.column_stack([start[:, :-1], start[:, -1] + start[:, :-1] @ likelihood.centres]).ravel()
    loss = likelihood.move_to(scores := likelihood.scores(coefs))
    if not np.abs(scores).max() < _EXTREME_SCORE:  # the start has run away, and may be worse than none
        coefs = coefs * (loss <= likelihood.move_to(np.zeros(scores.shape)))
        loss = likelihood.move_to(scores := likelihood.scores(coefs))
    coefs, n_informative = likelihood.recentre(coefs), np.count_nonzero(likelihood.weights)
    factor, length, n_idle = Factor.of(likelihood), 1.0, 0
    # The last step, and the slope along it where it began.
    last: tuple[FloatArray, float] | None = None
    for n_steps in range(1, _MOST_STEPS + 1):
        extra = likelihood.firth_residuals(factor.root) if firth else 0
        gradient = likelihood.transposed_times(likelihood.residuals + extra)
        if last and (fall := last[1] - gradient @ last[0]) > 0:
            # The information need not be the curvature, so the last step tells how long the next should be.
            length = float(np.clip(length * last[1] / fall, 0.01, 1.0))
        direction = factor.root @ (factor.root.T @ gradient)
        change = likelihood.scores(direction)
        largest = likelihood.largest(change)
        # On few rows Firth's steps may crawl. At the last, a thousandth of a standard error is near enough.
        is_near = n_steps == _MOST_STEPS and firth and gradient @ direction < 1e-6
        if largest < _LAST_CHANGE or is_near or likelihood.loss.family == "gaussian":
            loss = likelihood.move_to(scores + length * change)
            return Optimum(likelihood.centres, coefs + length * direction, factor, loss, n_steps)
        before, earlier, length = loss, factor, min(length, 5 / largest)
        rounding = 1e-10 * (abs(before) + 1)
        for _ in range(40):
            loss = likelihood.move_to(scores + length * change)
            if not (firth or np.isfinite(loss)):
                n_idle = _MOST_IDLE_STEPS
                break
            factor = Factor.of(likelihood) if np.isfinite(loss) else factor
            if loss - (factor.log_ratio(earlier) if firth else 0) <= before + rounding:
                n_idle = 0 if firth or loss < before - rounding else n_idle + 1
                break
            length /= 2
        if n_idle >= _MOST_IDLE_STEPS:
            # Where Cox's likelihood rises for ever, no row becomes negligible, and the steps go on until the
            # risks overflow or the gains are rounding. The information along them is by then next to none.
            loss, likelihood.noise = likelihood.move_to(scores), 10 * likelihood.noise
            factor, length, last = Factor.of(likelihood), 1.0, None
            n_idle -= 1
            continue
        scores, coefs = scores + length * change, coefs + length * direction
        last = direction, float(gradient @ direction)
        if (count := np.count_nonzero(likelihood.weights)) != n_informative:
            coefs, n_informative, last = likelihood.recentre(coefs), count, None
            factor = Factor.of(likelihood)
    raise ValueError(
        f"Newton's method did not reach the likelihood's maximum in {_MOST_STEPS} steps. Look for extreme "
        "values in X or y, or columns that are nearly copies."
    )
