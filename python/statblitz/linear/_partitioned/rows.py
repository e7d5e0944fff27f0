"""What a few passes learn about partitioned rows, so that each part can then be read alone."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from statblitz._base.labels import Labels
from statblitz._base.parameters import check_int
from statblitz._base.typing import FloatArray, IntArray, Matrix
from statblitz._input import as_array, check_labels
from statblitz._numerics.chunks import chunks
from statblitz._numerics.moments import Moments
from statblitz._numerics.partitions import Shard, Shards, merge_each
from statblitz._numerics.penalized import Loss
from statblitz._statblitz import Context
from statblitz.linear._glm.families import FAMILIES, Given, check_offset, require_information
from statblitz.linear._inference.likelihood import Likelihood, likelihood_of

_LOG_LINKS = ("poisson", "negative_binomial", "gamma", "tweedie")


class Part(NamedTuple):
    X: Matrix
    #: Its weights are the trials, if y counts any.
    loss: Loss
    sample_weights: FloatArray
    strata: IntArray
    folds: IntArray

    @property
    def weights(self) -> FloatArray:
        return self.sample_weights if self.loss.weights is None else self.sample_weights * self.loss.weights


@dataclass(frozen=True)
class Reader:
    """It travels to the workers."""

    #: The family and its parameters.
    settings: Mapping[str, Any]
    classes: NDArray[Any] | None
    has_intercept: bool
    is_stratified: bool = False
    #: For each stratum, what its sample weights are multiplied by; and where its folds begin.
    factors: FloatArray | None = None
    fold_starts: IntArray | None = None
    #: For each shard, the rows of each stratum that come before it.
    earlier: dict[int, IntArray] | None = None
    centres: FloatArray | None = None
    least_response: float = 1.0

    def read(self, shard: Shard) -> Part:
        n, family, y = shard.X.shape[0], self.settings["family"], shard.y
        if self.classes is not None:
            codes = np.searchsorted(self.classes, check_labels(y, n).T).astype(np.float64)
            loss = Loss(family, codes, None, None, len(self.classes))
        elif family == "binomial" and np.ndim(y) == 2 and not np.any(y):
            loss = Loss(family, np.zeros((1, n)), np.zeros(n))
        else:
            loss = FAMILIES[family].read(Given(y, n, None, self.settings, None)).loss
        if len(loss.y) > 1:
            raise ValueError("A distributed GLM needs y to be one column.")
        loss = loss._replace(offsets=check_offset(shard.others.get("offset"), n, loss.n_outputs()))
        strata, folds = (loss.y[0] * self.is_stratified).astype(np.int64), np.zeros(n, np.int64)
        if self.fold_starts is not None and self.earlier is not None:
            for k, before in enumerate(self.earlier[shard.number]):
                own = np.flatnonzero(strata == k)
                folds[own] = np.searchsorted(self.fold_starts[k], before + np.arange(len(own)), "right") - 1
        weights = shard.row_weights() * (1 if self.factors is None else self.factors[strata])
        return Part(shard.matrix("csc"), loss, weights, strata, folds)

    def likelihood(self, part: Part, weights: FloatArray, context: Context) -> Likelihood:
        likelihood = likelihood_of(part.X, part.loss._replace(weights=weights), self.has_intercept, context)
        likelihood.centres, likelihood.least_response = np.asarray(self.centres), self.least_response
        return likelihood


def _labels(shard: Shard, are_labels: bool) -> NDArray[Any]:
    values = as_array(shard.y, "y")
    if not (are_labels or (values.ndim == 1 and isinstance(values[0], str | bytes))):
        return np.empty(0, bool)
    if (labels := check_labels(shard.y, shard.X.shape[0])).shape[1] > 1:
        raise ValueError(f"y must be one column of labels, got shape {labels.shape}.")
    return np.unique(labels)


class _Census(NamedTuple):
    """Of one shard. The arrays have an entry for each stratum."""

    counts: IntArray
    totals: FloatArray
    #: The strata in the order of their first rows.
    order: list[int]
    is_whole: bool


def _census(shard: Shard, reader: Reader, n_strata: int) -> dict[int, _Census]:
    part = reader.read(shard)
    present, firsts = np.unique(part.strata, return_index=True)
    sums = (np.bincount(part.strata, weights, n_strata) for weights in (None, part.sample_weights))
    is_whole = bool((part.loss.y == part.loss.y.round()).all())
    return {shard.number: _Census(*sums, present[firsts.argsort()].tolist(), is_whole)}  # type: ignore[call-arg, arg-type]


def _fold_starts(counts: IntArray, order: list[int], n_folds: int) -> IntArray:
    """StratifiedKFold's, which deals the rows out in the order of their strata; for one stratum, KFold's."""
    ends = np.zeros(len(counts), np.int64)
    ends[order] = np.cumsum(counts[order])
    dealt = [
        (edges[:, None] - np.arange(n_folds) + n_folds - 1) // n_folds for edges in (ends - counts, ends)
    ]
    return np.pad(np.cumsum(dealt[1] - dealt[0], axis=1), ((0, 0), (1, 0)))


class Summary(NamedTuple):
    """Of the rows that have weight."""

    #: Of the columns, without their products.
    moments: Moments
    #: The classes that occur, or else the least y, the least above 0 and the largest; the extreme offsets.
    responses: FloatArray
    offsets: FloatArray
    #: The number of rows; the sums of their sample weights, and of y and the exposures, weighted.
    sums: FloatArray

    def merge(self, other: "Summary") -> "Summary":
        extremes = np.union1d(self.responses, other.responses), np.union1d(self.offsets, other.offsets)
        return Summary(self.moments.merge(other.moments), *extremes, self.sums + other.sums)


def _summaries(shard: Shard, reader: Reader, n_folds: int) -> list[Summary]:
    part, found = reader.read(shard), []
    X = part.X.tocsr() if sp.issparse(part.X) else part.X
    for fold in range(n_folds):
        rows = np.flatnonzero((part.folds == fold) & (part.weights > 0))
        moments, weights = (
            Moments.of(np.empty((0, X.shape[1])), np.empty(0), diagonal=True),
            part.weights[rows],
        )
        for block in chunks(len(rows), X.shape[1]):
            values = X[rows[block]].toarray() if sp.issparse(X) else X[rows[block]]
            moments = moments.merge(Moments.of(values, weights[block], diagonal=True))
        y, responses = part.loss.y[0, rows], np.unique(part.loss.y[0, rows])
        if reader.classes is None:
            responses = np.r_[responses[:1], responses[responses > 0][:1], responses[-1:]]
        offsets = np.zeros(len(rows)) if part.loss.offsets is None else part.loss.offsets[0, rows]
        sums = (
            len(rows),
            part.sample_weights[rows].sum(),
            weights @ y,
            weights @ np.exp(offsets.clip(max=600)),
        )
        found.append(Summary(moments, responses, np.sort(offsets)[[0, -1][: len(rows)]], np.array(sums)))
    return found


@dataclass(frozen=True)
class Rows:
    data: Shards
    reader: Reader
    #: One for each fold.
    summaries: list[Summary]

    @classmethod
    def of(
        cls, data: Shards, settings: Mapping[str, Any], cv: Any = False, *, is_logistic: bool = False
    ) -> Self:
        """``cv`` is a number of folds, None for five, or False."""
        n_folds = 1 if cv is False else check_int("cv", 5 if cv is None else cv, 2)
        family, classes = settings["family"], None
        if family in ("binomial", "multinomial"):
            found = data.reduce(_labels, np.union1d, is_logistic or family == "multinomial")
            classes = found if len(found) else None
        if classes is not None:
            family = "multinomial" if is_logistic and len(classes) > 2 else family
            if len(classes) < 2 or (family == "binomial" and len(classes) > 2):
                raise ValueError(f"The {family} family cannot fit the {len(classes)} class(es) of y.")
        own = {"family": family} | {name: settings.get(name) for name in ("theta", "power")}
        reader = Reader(own, classes, bool(settings["fit_intercept"]), family in ("binomial", "multinomial"))
        if n_folds > 1 or settings.get("class_weight") is not None:
            reader = cls._with_census(data, reader, n_folds, settings.get("class_weight"))
        rows = cls(data, reader, data.reduce(_summaries, merge_each, reader, n_folds))
        for fold in range(-1, n_folds * (n_folds > 1)):
            rows._require_information(fold)
        whole = rows.without(-1)
        centres = whole.moments.checked().mean * reader.has_intercept
        least = float(whole.responses[whole.responses > 0].min(initial=np.inf))
        return replace(rows, reader=replace(reader, centres=centres, least_response=least))

    @staticmethod
    def _with_census(data: Shards, reader: Reader, n_folds: int, class_weight: Any) -> Reader:
        n_strata = 1 + reader.is_stratified if reader.classes is None else len(reader.classes)
        census: dict[int, _Census] = data.reduce(_census, dict.__or__, reader, n_strata)
        counts = np.array([each.counts for each in census.values()])
        order = list(dict.fromkeys(k for each in census.values() for k in each.order))
        if not all(each.is_whole for each in census.values()):  # shares of successes have no strata
            counts, order, reader = (
                counts.sum(axis=1, keepdims=True),
                [0],
                replace(reader, is_stratified=False),
            )
        if counts.sum(axis=0).max() < n_folds:
            raise ValueError(f"cv={n_folds} is more than the rows of X, or those of every class.")
        if reader.classes is not None:
            totals = np.sum([each.totals for each in census.values()], axis=0)
            labels = Labels(reader.classes, np.arange(n_strata), None)
            reader = replace(reader, factors=labels.class_factors(class_weight, totals))
        earlier = dict(zip(census, counts.cumsum(axis=0) - counts, strict=True))
        return replace(reader, fold_starts=_fold_starts(counts.sum(axis=0), order, n_folds), earlier=earlier)

    @property
    def family(self) -> str:
        return str(self.reader.settings["family"])

    @property
    def n_outputs(self) -> int:
        return len(np.asarray(self.reader.classes)) if self.family == "multinomial" else 1

    def without(self, fold: int) -> Summary:
        """The training rows of a fold, or for -1 all rows."""
        return functools.reduce(Summary.merge, (own for k, own in enumerate(self.summaries) if k != fold))

    def _require_information(self, fold: int) -> None:
        summary, which = (
            self.without(fold),
            "the rows that have weight" if fold < 0 else "a fold's training rows",
        )
        if not summary.moments.weight:
            raise ValueError(f"sample_weight is 0 in all of {which}.")
        loss = Loss(self.family, summary.responses[None], None, summary.offsets[None])
        require_information(loss, self.reader.classes, which)

    def start(self) -> FloatArray:
        """Outputs x (terms + 1): no slopes, and intercepts that Newton's method can start from."""
        coefs = np.zeros((self.n_outputs, len(np.asarray(self.reader.centres)) + 1))
        if self.family in _LOG_LINKS and self.reader.has_intercept:
            total, exposure = self.without(-1).sums[2:]
            coefs[0, -1] = np.log(total / exposure) if total > 0 else 0
        return coefs
