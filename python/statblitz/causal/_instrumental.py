"""The instrumental forest."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from statblitz._base.coefficients import CoefficientTable, t_tests
from statblitz._base.sandwich import NO_ERROR_NOTE
from statblitz._base.typing import FloatArray, MatrixLike, RandomStateLike
from statblitz._base.warnings import warn
from statblitz._storage import TrainingData
from statblitz.causal._comparison import Comparison
from statblitz.causal._design import safe_scale
from statblitz.causal._determined import refuse_determined
from statblitz.causal._gradient_forest import GradientForest
from statblitz.causal._moments import Centred, Local, Moments
from statblitz.causal._treatment import read_treatment

#: Staiger and Stock's rule for the first stage's F.
_WEAK_F = 10
#: A row's compliance is taken to be at least this share of the mean, and so many rows may fall short of it.
_LEAST_COMPLIANCE, _TOLERATED_SHARE = 0.2, 0.1


class WeakInstrumentWarning(UserWarning):
    """The instrument hardly moves the treatment, so the estimates are biased and the intervals wide.

    Examples
    --------
    >>> import warnings
    >>> from statblitz.causal import WeakInstrumentWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", WeakInstrumentWarning)  # a fit in here would refuse such data
    """


class InstrumentalForest(GradientForest):
    """Conditional effects of a treatment that has hidden confounders, from an instrument.

    The instrument must be as good as random given X, and must change the outcome only through the treatment.
    The effect at x is then cov(y, instrument | x) / cov(treatment, instrument | x). If the instrument pushes
    everybody the same way, that is the effect on the compliers at x. It is grown as `CausalForest` is.

    Parameters
    ----------
    n_estimators, min_samples_leaf, max_features, max_samples, max_depth
        As in `CausalForest`. The arms are those of the instrument.
    outcome_model, treatment_model, instrument_model : estimator, optional
        Of each on the covariates, as in `CausalForest`.
    truncation : float or "auto", default="auto"
        As in `CausalForest`, for the instrument.
    n_jobs, random_state, verbose

    Attributes
    ----------
    ate_ : Effect
        The doubly robust average of the conditional effects over all rows. `average_effect` also gives that
        over the compliers. Their limits and p-values are Anderson and Rubin's, which hold at any strength of
        the instrument; the limits are not symmetric, and may be infinite.
    first_stage_ : Effect
        The instrument's slope on the treatment, given X.
    first_stage_f_ : float
        The square of its robust t statistic. Below 10 it raises a `WeakInstrumentWarning`.
    compliance_ : ndarray of shape (n_samples,)
        That slope at each training row.
    propensity_ : ndarray of shape (n_samples,)
        The instrument's expectation. `balance_table` and `plot_overlap` describe the instrument too.
    oob_prediction_, feature_importances_, scores_, arms_, truncation_, truncated_share_
        As in `CausalForest`.
    categories_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.causal import InstrumentalForest
    >>> rng = np.random.default_rng(0)
    >>> X, invited, keen = rng.normal(size=(3000, 3)), rng.random(3000) < 0.5, rng.normal(size=3000)
    >>> came = keen + 2 * invited > 1
    >>> y = X[:, 0] + keen + 2 * came + rng.normal(size=3000) / 2
    >>> forest = InstrumentalForest(200, random_state=0).fit(X, y, treatment=came, instrument=invited)
    >>> round(y[came].mean() - y[~came].mean()), round(forest.ate_.estimate)
    (3, 2)
    """

    _populations = ("all", "compliers")
    #: The treatment's residuals. The study's treatment is the instrument.
    _w = TrainingData[FloatArray]()

    def __init__(
        self,
        n_estimators: int = 2000,
        *,
        min_samples_leaf: int = 5,
        max_features: float | str | None = None,
        max_samples: float = 0.5,
        max_depth: int | None = None,
        outcome_model: Any = None,
        treatment_model: Any = None,
        instrument_model: Any = None,
        truncation: float | str = "auto",
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: bool | int = False,
    ) -> None:
        self.n_estimators = n_estimators
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.max_samples = max_samples
        self.max_depth = max_depth
        self.outcome_model = outcome_model
        self.treatment_model = treatment_model
        self.instrument_model = instrument_model
        self.truncation = truncation
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        *,
        treatment: ArrayLike,
        instrument: ArrayLike,
        groups: ArrayLike | None = None,
        propensity: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        control: Any = None,
    ) -> Self:
        """Grow the forest.

        Parameters
        ----------
        X, y, groups, sample_weight, control
            As in `TMLE.fit`, but y may have no gaps.
        treatment, instrument : array-like of shape (n_samples,)
            Each has two values, or is an amount.
        propensity : float or array-like of shape (n_samples,), optional
            The instrument's expectation where it is known, as in a lottery.
        """
        with self._unchanged_on_failure():
            study = self._read_study(X, y, instrument, groups, sample_weight, kind="slope", name="instrument")
            kept = np.ones(len(study), bool) if study.kept is None else study.kept
            taken = read_treatment(treatment, kept, kept, "slope", control)
            self.arms_, centring = taken.arms, self._plan(study, X)
            outcomes, z = self._centre(centring, "instrument_model", propensity, "instrument")
            expected = centring.expected(
                "treatment_model", self.treatment_model, taken.values, len(taken.arms)
            )
            self._w = taken.values - expected
            refuse_determined(study, 1.0 * taken.values, self._w, "treatment", self.n_jobs)

            scales = [safe_scale(each) for each in (outcomes, self._w, z[:, 0])]
            y, w, z = outcomes / scales[0], self._w / scales[1], z[:, 0] / scales[2]
            sides = study.treatment if study.arms else z > 0
            sample = Centred(study.matrix, y, w[:, None], z, study.weights, sides, study.units)
            compliance = self._first_stage(sample, z, scales[1] / scales[2], centring.rng)
            overall = study.mean(compliance * z * y) / study.mean(compliance * z * w)
            variances = self._instrument_variances()
            usual = np.abs(compliance) * variances * study.mean(z**2) / study.mean(variances)

            def steady(local: Local, rows: Any) -> FloatArray:
                """A ratio is wild where chance has shrunk the neighbours' first stage, so it is held back."""
                trust = np.minimum(np.abs(local.spread[:, 0]) / usual[rows, None], 1)
                return overall + np.nan_to_num(trust * (local.slopes - overall))

            local = self._grow(
                centring, sample, (compliance * z)[:, None], scales[0] / scales[1], steady=steady
            )
            effects = self._scale * steady(local, slice(None))[:, 0]
            self._score_slope(outcomes, self._w, effects, z / variances / compliance)
        return self

    def _instrument_variances(self) -> FloatArray:
        propensity = self._study.own(self.propensity_)
        return propensity * (1 - propensity) if self._study.arms else self._variances

    def _first_stage(
        self, sample: Centred, z: FloatArray, unit: float, rng: np.random.Generator
    ) -> FloatArray:
        """Each row's compliance in the sample's units, from a causal forest of the treatment."""
        study, w = self._study, sample.w[:, 0]
        representer = z / study.mean(z**2)
        mean = study.mean(representer * w)
        scores = unit * (mean + representer * (w - mean * z))
        self.first_stage_ = Comparison(study, scores, representer).mean()
        with np.errstate(divide="ignore", invalid="ignore"):
            self.first_stage_f_ = float(np.divide(self.first_stage_.estimate, self.first_stage_.stderr) ** 2)
        if abs(mean) < 1e-9:
            raise ValueError(
                "instrument is unrelated to treatment given X, so it shows nothing of its effect."
            )
        shares = np.ones(len(study))
        if not self.first_stage_f_ >= _WEAK_F:
            warn(
                f"The instrument is weak: its first-stage F is {self.first_stage_f_:.3g}, below {_WEAK_F}. "
                "The estimates lean towards the confounded ones. The limits of ate_ allow for that. If they "
                "are infinite, marginal effects and the gains of a policy have no standard error.",
                WeakInstrumentWarning,
            )
        else:
            first = replace(sample, y=w, w=z[:, None], z=None)
            moments = Moments.of(first)
            slopes = moments.solve(self._pilot_means(first, moments.values(first, w), rng)).slopes[:, 0]
            offsets = np.nan_to_num(slopes - mean)
            offsets -= study.mean(z**2 * offsets) / study.mean(z**2)
            # The forest's departures count as far as the rows that it left out bear them out.
            if (size := study.mean((z * offsets) ** 2)) > 0:
                shares += np.clip(study.mean(z * offsets * w) / size, 0, 1) * offsets / mean
        if (unmoved := np.mean(shares < _LEAST_COMPLIANCE)) > _TOLERATED_SHARE:
            warn(
                f"The instrument is weak in {unmoved:.1%} of the rows, so ate_ extrapolates to them. See "
                "compliance_, or use average_effect(population='compliers').",
                WeakInstrumentWarning,
            )
        self.compliance_ = study.spread(unit * mean * shares)
        return mean * np.maximum(shares, _LEAST_COMPLIANCE)

    def _comparison(self, arm: int, base: int) -> Comparison:
        uptake = (arm - base) * self._slope_representer * self._w
        found = super()._comparison(arm, base)
        # The doubts are about the instrument's effect on y, of which the treatment's is a multiple.
        doubts = None if found.doubts is None else found.doubts / abs(self.first_stage_.estimate)
        return replace(found, uptake=uptake, doubts=doubts)

    def best_linear_projection(self, columns: Any = None, *, arm: Any = None) -> CoefficientTable:
        """As in `CausalForest`. A weak instrument shifts all effects alike, so it bears on the intercept.

        That term's error is widened by as much as ``ate_``'s far limit is, and is NaN if that is infinite.
        """
        table = super().best_linear_projection(columns, arm=arm)
        note = f"{NO_ERROR_NOTE} The intercept has none if the instrument may have no effect."
        return t_tests(table.terms, table.estimate, table.stderr, table.df, table.method, note)

    def _tilt(self, population: str, arm: int, base: int) -> tuple[FloatArray, FloatArray]:
        compliance = self._study.own(self.compliance_)
        tilt = np.maximum(compliance / self.first_stage_.estimate, _LEAST_COMPLIANCE)
        return tilt, tilt * self._slope_representer * self._w
