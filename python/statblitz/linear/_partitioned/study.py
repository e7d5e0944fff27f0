"""The table of an unpenalised fit. Each sum over rows that `Study` takes becomes a pass."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from statblitz._base.typing import FloatArray
from statblitz._numerics.partitions import Shard, add
from statblitz._runtime.context import native_context
from statblitz._statblitz import Context
from statblitz.linear._inference.covariance import Sandwich, Spread
from statblitz.linear._inference.likelihood import Likelihood, free_outputs
from statblitz.linear._inference.measures import RowSums
from statblitz.linear._inference.optimum import Factor, Optimum
from statblitz.linear._inference.study import Options, Study
from statblitz.linear._partitioned.newton import Newton
from statblitz.linear._partitioned.rows import Part, Reader, Rows


def _visit(
    shard: Shard, reader: Reader, unit: float, coefs: FloatArray, function: Any, *arguments: Any
) -> Any:
    part = reader.read(shard)
    if not (part := part._replace(sample_weights=part.sample_weights / unit)).weights.any():
        return None
    with native_context() as context:
        likelihood = reader.likelihood(part, part.weights, context)
        loss = likelihood.move_to(likelihood.scores(coefs))
        return function(likelihood, part, *arguments) if function else loss


def _information(likelihood: Likelihood, _: Part, directions: FloatArray | None) -> FloatArray:
    return likelihood.information()[0] if directions is None else likelihood.information_along(directions)


def _row_sums(likelihood: Likelihood, part: Part, options: Options) -> RowSums:
    options.require_countable(part.loss)
    trials = np.ones(len(part.weights)) if part.loss.weights is None else part.loss.weights
    return RowSums.of(likelihood, trials, part.sample_weights if options.frequency_weights else None)


def _of_sandwich(
    likelihood: Likelihood, part: Part, factor: Factor, is_counted: bool, method: Any, *arguments: Any
) -> Any:
    return method(
        Sandwich(likelihood, factor, None, part.sample_weights if is_counted else None, 1), *arguments
    )


class _Summed:
    """Stands for the `Likelihood` of all rows, at ``coefs``."""

    noise = Likelihood.noise

    def __init__(self, rows: Rows, unit: float, coefs: FloatArray) -> None:
        self._rows, self._unit, self.coefs = rows, unit, coefs
        self.centres, self.n_outputs = np.asarray(rows.reader.centres), len(coefs)
        self.active = np.tile(
            np.append(np.ones(len(self.centres), bool), rows.reader.has_intercept), len(coefs)
        )

    def total(self, function: Any, merge: Callable[[Any, Any], Any], *arguments: Any) -> Any:
        """Of ``function(likelihood, part, *arguments)``, or for None of the loss."""
        return self._rows.data.reduce(
            _visit, merge, self._rows.reader, self._unit, self.coefs, function, *arguments
        )

    def information(self) -> tuple[FloatArray, FloatArray]:
        matrix = self.total(_information, add, None)
        return matrix, matrix.diagonal()

    def information_along(self, directions: FloatArray) -> FloatArray:
        return self.total(_information, add, directions)


@dataclass(frozen=True)
class _SummedSandwich(Sandwich):
    def _total(self, method: Any, merge: Any, *arguments: Any) -> Any:
        summed = cast(_Summed, self.likelihood)
        return summed.total(_of_sandwich, merge, self.factor, self.counts is not None, method, *arguments)

    def _spread(self, terms: FloatArray, corrected: bool) -> Spread:
        return self._total(Sandwich._spread, Spread.merge, terms, corrected)

    def _joint_sums(self, contrasts: list[FloatArray]) -> FloatArray:
        return self._total(Sandwich._joint_sums, add, contrasts)


@dataclass(frozen=True)
class PartitionedStudy(Study):
    """Its own rows only stand in, to give the shapes and the options."""

    newton: Any = None
    #: For the centred columns.
    coefs: Any = None

    @classmethod
    def like(cls, study: Study, newton: Newton, coefs: FloatArray) -> "PartitionedStudy":
        return cls(**vars(study.fitted(newton.uncentred(coefs))), newton=newton, coefs=coefs)

    def _at_optimum(self, context: Context) -> tuple[Likelihood, Optimum]:
        count, total = self.newton.rows.without(-1).sums[:2]
        summed = _Summed(
            self.newton.rows, 1.0 if self.options.keeps_scale else total / count, free_outputs(self.coefs)
        )
        likelihood = cast(Likelihood, summed)
        return likelihood, Optimum(
            summed.centres, summed.coefs.ravel(), Factor.of(likelihood), summed.total(None, add), 0
        )

    def _row_sums(self, likelihood: Likelihood) -> RowSums:
        return RowSums(*cast(_Summed, likelihood).total(_row_sums, add, self.options))

    def _sandwich(self, likelihood: Likelihood, factor: Factor) -> Sandwich:
        return _SummedSandwich(likelihood, factor, None, self._counts(), 1)

    def _move_to_null(self, likelihood: Likelihood, context: Context) -> float:
        summed, solver = cast(_Summed, likelihood), replace(self.newton.solver, max_iter=100)
        summed.coefs = free_outputs(
            replace(self.newton, solver=solver).only(np.zeros(len(summed.centres), bool)).coefs
        )
        return float(summed.total(None, add))
