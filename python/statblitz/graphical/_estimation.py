"""The tables of a Bayesian network from data: by counting, and by EM where rows have blanks."""

import graphlib
import math
from collections.abc import Callable

import numpy as np
from scipy.special import xlogy
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.typing import FloatArray, IntArray
from statblitz._base.warnings import warn
from statblitz._runtime.context import native_context
from statblitz._runtime.memory import memory_limit, require_memory
from statblitz._statblitz import graphical as _core
from statblitz.graphical._domain import UNOBSERVED, Domain
from statblitz.graphical._factors import Factors, logs

_SUMMED_OUT = -2
_MAX_CYCLES, _TOLERANCE, _LEAST_GAIN = 1000, 1e-9, 1e-7


def _without_barren(codes: IntArray, parents: list[list[int]]) -> IntArray:
    """Marks the blanks with no observed descendant. They sum out of the likelihood, and only slow EM."""
    needed = codes != UNOBSERVED
    for v in reversed(list(graphlib.TopologicalSorter(dict(enumerate(parents))).static_order())):
        needed[:, parents[v]] |= needed[:, [v]]
    return np.where(needed, codes, _SUMMED_OUT).astype(np.int32)


def _fixed_point(step: Callable[[FloatArray], tuple[FloatArray, float]], start: FloatArray) -> FloatArray:
    """EM with SQUAREM's extrapolation. ``step`` gives the next tables, and the given ones' objective."""
    tables, last = start, -np.inf
    for _ in range(_MAX_CYCLES):
        first, objective = step(tables)
        if np.abs(first - tables).max() < _TOLERANCE or objective - last < _LEAST_GAIN:
            return first
        second, last = step(first)[0], objective
        move, curvature = first - tables, second - 2 * first + tables
        length = np.linalg.norm(move) / max(
            float(np.linalg.norm(curvature)), 1e-4 * float(np.linalg.norm(move))
        )
        while (
            length > 1.01
            and ((leap := tables + 2 * length * move + length**2 * curvature) < second / 100).any()
        ):
            length = (length + 1) / 2
        settled, reached = step(leap) if length > 1.01 else (second, objective)
        tables = settled if reached >= objective else second
    warn("EM did not converge: the data barely determine a table. Raise pseudo_count.", ConvergenceWarning)
    return tables


def estimate_tables(
    domain: Domain, codes: IntArray, parents: list[list[int]], pseudo_count: float
) -> list[FloatArray]:
    scopes, cardinalities = [[*own, v] for v, own in enumerate(parents)], domain.cardinalities
    complete = []
    for variable, scope in zip(domain.variables, scopes, strict=True):
        family, shape = codes[:, scope], [cardinalities[u] for u in scope]
        require_memory(96 * math.prod(shape), f"The table of {variable!r}", "Give it fewer parents.")
        entries = np.ravel_multi_index(tuple(family[(family != UNOBSERVED).all(axis=1)].T), shape)
        complete.append(np.bincount(entries, minlength=math.prod(shape)).reshape(shape).astype(np.float64))
    counted = Factors.from_tables(cardinalities, scopes, complete)
    known = counted.log_values + pseudo_count
    widths = np.repeat(cardinalities, [table.size // table.shape[-1] for table in complete])
    row_starts = np.cumsum(widths) - widths

    def normalized(counts: FloatArray) -> FloatArray:
        counts = counts + (np.add.reduceat(counts, row_starts) == 0).repeat(widths)
        return counts / np.add.reduceat(counts, row_starts).repeat(widths)

    tables = normalized(known)
    if (codes == UNOBSERVED).any() and ((rows := _without_barren(codes, parents)) == UNOBSERVED).any():
        with native_context() as context:
            incomplete = _core.IncompleteRows(counted, rows, memory_limit() / 32, context)

            def step(tables: FloatArray) -> tuple[FloatArray, float]:
                tables = normalized(tables)
                expected = incomplete.expect(logs(tables), context)
                return normalized(known + expected.counts), expected.log_likelihood + float(
                    xlogy(known, tables).sum()
                )

            # EM cannot leave a zero, nor the symmetry of a variable that is never observed.
            tables = _fixed_point(
                step, normalized(known + np.random.default_rng(0).uniform(0.5, 1.5, len(known)))
            )
    return [table for _, table in counted._replace(log_values=tables).tables()]
