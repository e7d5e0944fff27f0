"""The treatment effect subset scan."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit
from sklearn.utils.validation import check_is_fitted

from statblitz._base.display import one_line, record
from statblitz._base.parameters import check_choice, check_int, draw_seed, progress_label
from statblitz._base.results import Summary
from statblitz._base.typing import BoolArray, FloatArray, IntArray, MatrixLike, RandomStateLike
from statblitz._base.warnings import warn
from statblitz._input import Field, check_vector, fitted_column_names
from statblitz._runtime.context import native_context
from statblitz._statblitz import causal as core
from statblitz._storage import stored
from statblitz.causal._design import safe_scale
from statblitz.causal._rules import either, one_of, within
from statblitz.causal._stacks import OutOfBag
from statblitz.causal._study import PositivityWarning, Study, TreatmentEstimator

_LOWER_SHARES = {"two-sided": 0.5, "less": 1.0, "greater": 0.0}
_LEAST_MATCHED_SHARE, _MOST_TIES, _ADJUSTING_TREES = 0.5, 0.05, 100


@stored("causal.Values")
class _Values:
    """The values that the scan tells apart in one column. The last two codes are missing and unseen."""

    def __init__(self, column: FloatArray, levels: Any, n_bins: int) -> None:
        self.levels, self.points = levels, np.unique(column[~np.isnan(column)]).astype(np.float64)
        self.binned = levels is None and len(self.points) > n_bins
        if self.binned:
            cuts = np.nanquantile(column, np.arange(1, n_bins) / n_bins, method="inverted_cdf")
            # A quantile on the largest value would leave one bin, so the cut moves below it.
            self.points = np.append(np.unique(np.minimum(cuts, self.points[-2])), math.inf)

    def codes(self, column: FloatArray) -> IntArray:
        n, places = len(self.points), np.searchsorted(self.points, column)
        if not self.binned:
            places = np.where(np.append(self.points, np.nan)[places] == column, places, n + 1)
        return np.where(np.isnan(column), n, places)

    def describe(self, name: str, chosen: BoolArray, field: Field) -> str:
        present = chosen[:-2]
        if self.binned:
            edges = np.append(-math.inf, self.points)[np.flatnonzero(np.diff(np.r_[0, present, 0]))]
            parts = [within(name, low, high, field) for low, high in edges.reshape(-1, 2)]
        else:
            values = (
                self.points[present] if self.levels is None else self.levels[self.points[present].astype(int)]
            )
            parts = [one_of(name, values.tolist(), field)] if len(values) else []
        return either(name, parts, bool(chosen[-2]))


def _adjusted(study: Study, rng: np.random.Generator, n_jobs: int | None) -> tuple[FloatArray, FloatArray]:
    """Outcomes, and strata as rows x columns, that take out the confounding which is left within a bin.

    The strata are of the propensity. A continuous outcome is replaced by its residual. The residuals of a
    discrete one would be ranked by its mean, so that gets strata instead.
    """
    stacks, width = OutOfBag(study, _ADJUSTING_TREES, rng, n_jobs), 2 * len(study) ** -0.25
    means, scores = stacks.outcome(study.y), [logit(np.clip(stacks.propensity(), 1e-3, 1 - 1e-3))]
    outcomes: FloatArray = study.y - means
    if np.unique(study.y, return_counts=True)[1].max() > max(_MOST_TIES * len(study), 2):
        if np.ptp(scores[0]) > width:
            scores.append(means / safe_scale(outcomes))
        outcomes = study.y
    return outcomes, np.column_stack([np.round((score - np.median(score)) / width) for score in scores])


def _exchangeable(weights: FloatArray, treated: BoolArray, starts: IntArray) -> FloatArray:
    """Both arms of a profile get its mean weight, so that the weights do not tell them apart."""
    cells = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    of_cell, of_arm = (
        (np.bincount(key, weights) / np.bincount(key))[key] for key in (cells, 2 * cells + treated)
    )
    return weights * of_cell / of_arm


class TreatmentEffectSubsetScan(TreatmentEstimator):
    """Finds the subgroup whose outcomes the treatment changed most clearly, in mean, spread or any other way.

    Each treated outcome becomes a p-value against the controls that share all its covariates. The scan looks
    for a subset of each covariate's values that together hold the largest excess of small p-values, by the
    Berk-Jones statistic. Permuting the treatment among rows of one profile, and searching again, tests it.
    If a column is binned, outcomes are first adjusted for the covariates, and profiles split by propensity.

    Parameters
    ----------
    alternative : {"two-sided", "greater", "less"}, default="two-sided"
        Which treated outcomes are extreme.
    alphas : array-like, default=(0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5)
        The levels below which p-values are counted; the best is found with the subgroup.
    n_bins : int, default=4
        A numeric column with more values is cut at its quantiles. Missing is a value of its own.
    n_init : int, default=50
        Each random start climbs to a subgroup that no change in one covariate improves.
    n_permutations : int, default=999
    n_jobs, random_state, verbose

    Attributes
    ----------
    rule_ : str
    subgroup_ : ndarray of shape (n_samples,)
        The training rows that meet the rule.
    statistic_, pvalue_ : float
        The p-value allows for the whole search; it is NaN without permutations.
    null_statistics_ : ndarray of shape (n_permutations,)
    alpha_, extreme_share_ : float
        The best level, and the share of the subgroup's treated rows with p-values below it.
    matched_share_ : float
        The share of the treated that have a control of their profile. Only they are scanned.
    categories_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.causal import TreatmentEffectSubsetScan
    >>> rng = np.random.default_rng(0)
    >>> X, treated = rng.integers(3, size=(3000, 3)), rng.random(3000) < 0.5
    >>> y = rng.normal(size=3000) * np.where(treated & (X[:, 0] == 2) & (X[:, 1] > 0), 3, 1)
    >>> scan = TreatmentEffectSubsetScan(n_permutations=99, random_state=0).fit(X, y, treatment=treated)
    >>> scan.rule_, scan.pvalue_
    ('x0 = 2 and x1 in {1, 2}', 0.01)
    """

    def __init__(
        self,
        alternative: str = "two-sided",
        *,
        alphas: ArrayLike = (0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5),
        n_bins: int = 4,
        n_init: int = 50,
        n_permutations: int = 999,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: bool | int = False,
    ) -> None:
        self.alternative = alternative
        self.alphas = alphas
        self.n_bins = n_bins
        self.n_init = n_init
        self.n_permutations = n_permutations
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self, X: MatrixLike, y: ArrayLike, *, treatment: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Search and test. The arguments are as in `TMLE.fit`, with arms 0 and 1 and no gaps in y."""
        with self._unchanged_on_failure():
            study = self._read_study(X, y, treatment, None, sample_weight)
            lower_share = _LOWER_SHARES[check_choice("alternative", self.alternative, _LOWER_SHARES)]
            alphas = check_vector(np.atleast_1d(self.alphas), "alphas")
            if not np.all((alphas > 0) & (alphas < 1)):
                raise ValueError("alphas must lie strictly between 0 and 1.")
            n_bins = check_int("n_bins", self.n_bins, 2, 10**4)
            n_init = check_int("n_init", self.n_init, 1)
            n_permutations = check_int("n_permutations", self.n_permutations, 0, 10**8)
            self._values = [_Values(c, study.categories.get(j), n_bins) for j, c in enumerate(study.matrix.T)]
            codes = self._codes(study.matrix)
            seed, outcomes = draw_seed(self.random_state), study.y
            strata: FloatArray = np.empty((len(study), 0))
            if any(values.binned for values in self._values):
                outcomes, strata = _adjusted(study, np.random.default_rng(seed), self.n_jobs)
            profiles, starts, rows = self._cells(study, codes, outcomes, strata)
            weights = _exchangeable(study.row_weights[rows], study.treated[rows], starts)
            data = profiles, starts, outcomes[rows], weights, study.treated[rows]
            with native_context(self.n_jobs, progress=progress_label(self.verbose, "Subset scan")) as context:
                found = core.scan_subsets(
                    *data,
                    alphas=alphas,
                    lower_share=lower_share,
                    n_restarts=n_init,
                    n_permutations=n_permutations,
                    seed=seed,
                    context=context,
                )
            scores, self.alpha_ = found.scores, found.alpha
            self.statistic_, self.null_statistics_ = float(scores[0]), scores[1:]
            self.pvalue_ = float(np.mean(scores >= scores[0] * (1 - 1e-9))) if n_permutations else math.nan
            self._state_rule(profiles, found.chosen)
            inside = self._meets_rule(codes)
            self.subgroup_ = study.spread(inside) == 1
            self.extreme_share_ = found.extreme / float(weights @ (inside & study.treated)[rows])
        return self

    def _codes(self, matrix: FloatArray) -> IntArray:
        columns = [values.codes(column) for values, column in zip(self._values, matrix.T, strict=True)]
        return np.column_stack(columns).astype(np.int32)

    def _cells(
        self, study: Study, codes: IntArray, outcomes: FloatArray, strata: FloatArray
    ) -> tuple[IntArray, IntArray, IntArray]:
        """The profiles that have both arms, where their rows start, and those rows in order of outcome."""
        keys = np.hstack([strata, codes])
        rows = np.lexsort([outcomes, *keys.T])
        starts = np.flatnonzero(np.r_[True, np.diff(keys[rows], axis=0).any(axis=1)])
        sizes, n_treated = np.diff(starts, append=len(rows)), np.add.reduceat(1 * study.treated[rows], starts)
        matched = (n_treated > 0) & (n_treated < sizes)
        self.matched_share_ = float(n_treated[matched].sum() / n_treated.sum())
        problem = (
            f"Positivity is in doubt: {1 - self.matched_share_:.1%} of the treated have no control "
            "with the same covariates, and cannot be scanned. Use fewer columns or a lower n_bins."
        )
        if not matched.any():
            raise ValueError(problem)
        if self.matched_share_ < _LEAST_MATCHED_SHARE:
            warn(problem, PositivityWarning)
        return (
            codes[rows[starts[matched]]],
            np.r_[0, sizes[matched].cumsum()],
            rows[np.repeat(matched, sizes)],
        )

    def _state_rule(self, profiles: IntArray, chosen: IntArray) -> None:
        """Keeps the conditions that exclude some scanned row which the others let in."""
        self._allowed: dict[int, BoolArray] = {}
        for j, flags in enumerate(np.split(chosen, np.cumsum(profiles.max(axis=0) + 1)[:-1])):
            self._allowed[j] = np.pad(flags > 0, (0, len(self._values[j].points) + 2 - len(flags)))
        inside = self._meets_rule(profiles)
        for j in list(self._allowed):
            condition = self._allowed.pop(j)
            if (self._meets_rule(profiles) != inside).any():
                self._allowed[j] = condition & np.isin(np.arange(len(condition)), profiles[inside, j])
        names = fitted_column_names(self)
        parts = [
            self._values[j].describe(names[j], allowed, self._schema.field(j))
            for j, allowed in self._allowed.items()
        ]
        self.rule_ = " and ".join(parts) or "all rows"

    def _meets_rule(self, codes: IntArray) -> BoolArray:
        inside = np.ones(len(codes), bool)
        for j, allowed in self._allowed.items():
            inside &= allowed[codes[:, j]]
        return inside

    def predict(self, X: MatrixLike) -> BoolArray:
        """Whether each row meets the rule."""
        return self._meets_rule(self._codes(self._read(X)))

    def summary(self) -> Summary:
        """The subgroup and the evidence, as text."""
        check_is_fitted(self)
        values: dict[str, object] = {"subgroup": self.rule_, "n_rows": int(self.subgroup_.sum())}
        values |= {"extreme_share": self.extreme_share_, "expected_share": self.alpha_}
        values |= {"statistic": self.statistic_, "pvalue": self.pvalue_}
        text = (
            f"{one_line(self.rule_)}\n{self.subgroup_.sum():,} rows; {self.extreme_share_:.1%} of the "
            f"treated are extreme, where {self.alpha_:.1%} would be expected\n"
            f"Berk-Jones statistic {self.statistic_:.4g}, p-value {self.pvalue_:.3g}"
        )
        return Summary(record(values), text)
