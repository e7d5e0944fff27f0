"""What the conditional test learns of Z before it tests: the means of X and Y, and where they are unsure."""

import dataclasses
import itertools
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from statblitz._base.typing import BoolArray, FloatArray, IntArray
from statblitz._gram.matrix import table_matrix
from statblitz._gram.regression.evidence import EvidenceRidge
from statblitz._gram.regression.jumps import Jump
from statblitz._gram.regression.mean_model import Mean, curve, fit_mean, kernel_term, leading_index
from statblitz._gram.regression.smoother import most_rank
from statblitz._gram.regression.unlearnt import hidden_correlations
from statblitz._gram.samples import Variable, as_sample, standardize
from statblitz._gram.scaling import scaled_sample
from statblitz._numerics.chunks import cross_product
from statblitz.forest import RandomForestRegressor

_MOST_TARGETS, _MOST_TIES = 16, 0.05
#: The best penalties for prediction leave a bias that X and Y share. A test divides them by the first of
#: these that leaves it enough degrees of freedom.
_UNDERSMOOTHING = 25, 10, 4, 2
#: The share of the rows on each side of a blurred jump that is left out, and how often.
_BAND_SHARE, _TRIMS, _LEAST_ROWS = 0.1, 2, 40
_CHECKING_TREES, _CHECKING_EVIDENCE = 40, 3.5
#: Of the degrees of freedom. Beyond it, the test has no room to undo the penalties.
_MOST_USED = 1 / 3
#: In standard errors, the part of a correlation that chance could give.
_CHANCE = 2.0


@dataclass(frozen=True)
class Conditioning:
    """X and Y as the test should see them, on the rows that it should use.

    Given Z, a residual is a function of its own variable, so the null holds for it too.
    """

    x: Variable
    y: Variable
    z: Variable
    #: Of Z, learnt from Y, to regress on with a penalty of 1. Adding those from X would link the two noises.
    features: FloatArray
    means: list[Mean]  # of X and of Y
    rows: IntArray  # of the given tables

    @property
    def residuals(self) -> list[FloatArray]:
        """Of columns that had unit variance."""
        return [mean.model.residuals for mean in self.means]

    @property
    def used_share(self) -> float:
        """Of the degrees of freedom, by the fit of Y."""
        return self.means[1].model.freedom / len(self.rows)

    def doubt(self, pvalue: float) -> str:
        """Why so small a p-value may only show that Z has not been learnt, if there is a reason."""
        n, freedom = len(self.rows), min(mean.model.freedom for mean in self.means)
        sides = [leading_index(part) for part in self.residuals]
        strength = max(abs(float(np.mean(sides[0] * sides[1]))), -ndtri(max(pvalue, 1e-300) / 2) / n**0.5)
        # Penalties leave a part of the mean in both residuals, which grows as the odds of the rows used.
        if freedom > _MOST_USED * n and strength < 1.2 * freedom / (n - freedom):
            return f"the regression on Z uses {freedom:.0f} degrees of freedom of {n} rows"
        if self._shared_pattern(sides):
            return "X and Y share a pattern in Z that the regression has not learnt"
        interaction, detail = hidden_correlations(*self.means)
        if interaction + detail > max(strength - _CHANCE / n**0.5, 0):
            part = (
                "an interaction of many columns" if interaction > detail else "the fine detail of a function"
            )
            return f"X and Y may share {part} of Z, which the regression has not learnt whole"
        return ""

    def _shared_pattern(self, sides: list[FloatArray]) -> bool:
        """Whether a forest still finds in Z something that the residuals of X and of Y have in common."""
        forest = RandomForestRegressor(_CHECKING_TREES, min_samples_leaf=3, oob_score=True, random_state=0)
        if len(sides[0]) < _LEAST_ROWS:
            return False
        found = forest.fit(self.z.values, np.column_stack(sides)).oob_prediction_
        # A forest's guesses follow the residuals of other rows, so it cannot learn a row's own noise.
        own, crossed = found * np.column_stack(sides), found[:, 0] * sides[1] + found[:, 1] * sides[0]
        limit = _CHECKING_EVIDENCE * np.linalg.norm(crossed)
        return bool(abs(crossed.sum()) > limit and (own.sum(axis=0) > 0).all())


def _indicators(codes: FloatArray) -> FloatArray:
    """Centred, for the levels that repeat; the commonest of them if they are very many."""
    counts = np.bincount(levels := codes.astype(np.intp))
    commonest = np.argsort(-counts, kind="stable")[: most_rank(len(codes))]
    columns = 1.0 * (levels[:, None] == commonest[counts[commonest] > 1])
    return columns - columns.mean(axis=0)


def _targets(table: Variable) -> FloatArray:
    sample = scaled_sample(table)
    targets = standardize(sample.points if sample.groups is None else _indicators(sample.groups))
    if targets.shape[1] > _MOST_TARGETS:
        targets = targets @ np.linalg.eigh(targets.T @ targets)[1][:, -_MOST_TARGETS:]
    return targets if targets.size else np.zeros((len(targets), 1))


def _is_continuous(table: Variable) -> bool:
    most = max(_MOST_TIES * len(table.values), 2)
    ties = (np.unique(column, return_counts=True)[1].max() for column in table.values.T)
    return not table.categories and all(count <= most for count in ties)


def _blurred_rows(models: list[EvidenceRidge], jumps: list[Jump]) -> BoolArray:
    """The rows near jumps where both residuals peak. Some lie on the wrong side, for X and Y alike."""
    squares = [np.sum(model.residuals**2, axis=1) for model in models]
    sizes = np.min([part / (part.mean() or 1) for part in squares], axis=0)
    blurred = np.zeros(len(sizes), bool)
    for jump in jumps:
        ranks = np.argsort(np.argsort(jump.axis, kind="stable"))
        place = (ranks + 0.5 - np.sum(jump.axis < jump.cut)) / len(ranks) / _BAND_SHARE
        near, sides = np.abs(place) <= 1, [sizes[place < -1], sizes[place > 1]]
        if jump.height > 1 and all(
            len(side) >= 10
            and sizes[near].mean() - side.mean() > 2 * side.std() * (1 / near.sum() + 1 / len(side)) ** 0.5
            for side in sides
        ):
            blurred |= near
    return blurred


def _test_features(model: EvidenceRidge) -> FloatArray:
    """The model's features with smaller penalties, and curves of its fit, which the noise may follow."""
    index = leading_index(model.fitted)
    features = np.hstack([model.features, index[:, None], curve(index)])
    sizes, axes = np.linalg.eigh(cross_product(features, features))
    for factor in _UNDERSMOOTHING:
        if np.sum(1 - (1 + factor * np.maximum(sizes, 0)) ** -2.0) < 0.6 * len(features):
            break
    return features @ (axes[:, factor * sizes > 0.04] * factor**0.5)


def condition(x: Variable, y: Variable, z: Variable) -> Conditioning:
    continuous, rows = [_is_continuous(table) for table in (x, y)], np.arange(len(z.values))
    for trims_left in range(_TRIMS, -1, -1):
        points = standardize(as_sample(z).points)
        terms = [_indicators(z.values[:, j]) for j in z.categories]
        if z.categories and z.values.shape[1] > 1:
            terms.append(kernel_term(table_matrix(z, None)))
        fits = [fit_mean(points, terms, _targets(table)) for table in (x, y)]
        of_x, of_y = models = [fit.model for fit in fits]
        jumps = [jump for fit in itertools.compress(fits, continuous) for jump in fit.jumps]
        kept = ~_blurred_rows(models, jumps)
        if kept.all() or not trims_left or kept.sum() < _LEAST_ROWS:
            break
        x, y, z = (dataclasses.replace(table, values=table.values[kept]) for table in (x, y, z))
        rows = rows[kept]
    # The residuals of a discrete Y would have a law that depends on Z more than its own does.
    if continuous[1]:
        y = Variable.of_numbers(y.name, of_y.residuals)
    x = Variable.of_numbers(x.name, of_x.residuals)
    return Conditioning(x, y, z, _test_features(of_y), fits, rows)
