"""Ben-David's bound on the error of a source classifier in the target domain."""

import itertools
import math
from dataclasses import dataclass

from statblitz._base.display import ResultTable, record
from statblitz._base.parameters import check_float, check_int
from statblitz._base.results import Result, Summary
from statblitz.transfer._divergence import DivergenceResult
from statblitz.transfer._joint_error import JointErrorResult


@dataclass(frozen=True, repr=False, eq=False)
class BoundResult(Result):
    """What `ben_david_bound` returns.

    Attributes
    ----------
    value : float
        The sum of the next four terms.
    source_error, half_divergence, sampling_term, joint_error : float
    vacuous : bool
        Whether the value is 1 or more, which every error rate satisfies.
    is_estimate : bool
        Whether a term was estimated, so that the value is no guarantee.
    caveats : tuple of str
        The reasons for these two flags, in words.
    delta : float
    vc_dimension : int

    Examples
    --------
    >>> from statblitz.transfer import ben_david_bound
    >>> ben_david_bound(0.1, 0.2, joint_error=0.05, vc_dimension=10, n_unlabeled=500).vacuous
    True
    """

    value: float
    source_error: float
    half_divergence: float
    sampling_term: float
    joint_error: float
    vacuous: bool
    is_estimate: bool
    caveats: tuple[str, ...]
    delta: float
    vc_dimension: int

    def _table(self) -> ResultTable:
        return record(self._scalars(), self.caveats)

    def summary(self) -> Summary:
        """The terms, their sum and the caveats."""
        total = "estimate, not a bound" if self.is_estimate else f"bound, with probability {1 - self.delta:g}"
        rows = {
            "source error": self.source_error,
            "half the divergence": self.half_divergence,
            f"sampling term, VC dimension {self.vc_dimension}": self.sampling_term,
            "joint error (lambda)": self.joint_error,
            f"target error: {total}": self.value,
        }
        lines = [
            f"{sign} {value:.4f}  {name}" for sign, (name, value) in zip(" +++=", rows.items(), strict=True)
        ]
        return Summary(self._table(), "\n".join([*lines, *self.caveats]))


def _stump_vc_dimension(n_columns: int) -> int:
    """At most: stumps label v points in no more than 2 d (v - 1) + 2 ways."""
    return next(v for v in itertools.count(2) if 2 ** (v + 1) > 2 * n_columns * v + 2)


def ben_david_bound(
    source_error: float,
    divergence: DivergenceResult | float,
    *,
    joint_error: JointErrorResult | float,
    vc_dimension: int | None = None,
    n_unlabeled: int | None = None,
    delta: float = 0.05,
) -> BoundResult:
    """Bound the target error of a binary classifier, with probability ``1 - delta``, by

    ``source_error + d / 2 + 4 sqrt((2 v log(2 m) + log(2 / delta)) / m) + lambda``.

    Parameters
    ----------
    source_error : float
        The classifier's error rate in the source domain, or an upper limit for it. Not its training error.
    divergence : DivergenceResult or float
        d, from `h_delta_h_divergence`. The exact one holds for classifiers that are stumps. One from a domain
        classifier makes the result an estimate. A number is taken as exact.
    joint_error : float or JointErrorResult
        lambda, the least sum of source and target error of any hypothesis. It cannot be known without target
        labels; `estimate_joint_error` uses them, and makes the result an estimate.
    vc_dimension : int, optional
        v, of the hypotheses. Needed unless the divergence is the exact one, when it is that of stumps.
    n_unlabeled : int, optional
        m, needed if the divergence is a number. Otherwise it is the size of the smaller sample.
    delta : float, default=0.05

    Returns
    -------
    BoundResult

    Examples
    --------
    >>> from statblitz.transfer import ben_david_bound
    >>> bound = ben_david_bound(0.05, 0.2, joint_error=0.02, vc_dimension=3, n_unlabeled=100_000)
    >>> print(bound.summary())
      0.0500  source error
    + 0.1000  half the divergence
    + 0.1109  sampling term, VC dimension 3
    + 0.0200  joint error (lambda)
    = 0.2809  target error: bound, with probability 0.95
    """
    source_error = check_float("source_error", source_error, 0, 1)
    delta, caveats = check_float("delta", delta, above=0, below=1), []
    if isinstance(divergence, DivergenceResult):
        if n_unlabeled is not None:
            raise ValueError("n_unlabeled is given twice: the divergence knows the sizes of its samples.")
        n_unlabeled = min(divergence.n_source, divergence.n_target)
        if not divergence.exact:
            caveats.append("An estimate, not a bound: a domain classifier can underestimate the divergence.")
        elif vc_dimension is None:
            vc_dimension = _stump_vc_dimension(len(divergence.columns))
        elif check_int("vc_dimension", vc_dimension, 1) > _stump_vc_dimension(len(divergence.columns)):
            caveats.append(
                "An estimate, not a bound: the divergence is that of stumps, and hypotheses of this VC "
                "dimension are richer."
            )
        divergence = divergence.divergence
    if isinstance(joint_error, JointErrorResult):
        caveats.append(f"An estimate, not a bound: lambda has a standard error of {joint_error.stderr:.3f}.")
        joint_error = joint_error.estimate
    half = check_float("divergence", divergence, 0, 2) / 2
    joint = check_float("joint_error", joint_error, 0, 2)
    v, m = check_int("vc_dimension", vc_dimension, 1), check_int("n_unlabeled", n_unlabeled, 1)
    sampling = 4 * math.sqrt((2 * v * math.log(2 * m) + math.log(2) - math.log(delta)) / m)
    value, is_estimate = source_error + half + sampling + joint, bool(caveats)
    if value >= 1:
        caveats.append("Vacuous: no error rate exceeds 1.")
    elif value >= 0.5:
        caveats.append("It promises no more than tossing a coin.")
    terms = source_error, half, sampling, joint
    return BoundResult(value, *terms, value >= 1, is_estimate, tuple(caveats), delta, v)
