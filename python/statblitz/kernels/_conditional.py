"""The kernel test of conditional independence."""

import dataclasses
import math
from contextlib import nullcontext
from typing import Any

import numpy as np

from statblitz._base.parameters import check_bool, check_choice, check_float
from statblitz._base.typing import FloatArray, MatrixLike
from statblitz._base.warnings import warn
from statblitz._gram.kernel import Gamma, Kernel, for_each
from statblitz._gram.matrix import KernelMatrix, sample_matrix, table_matrix
from statblitz._gram.null import KernelTestResult, combined_pvalue
from statblitz._gram.regression.residuals import DETERMINED, residual_test
from statblitz._gram.regression.smoother import (
    LEAST_RIDGE,
    centered_features,
    fit_smoother,
)
from statblitz._gram.related_rows import Units, split_groups
from statblitz._gram.samples import (
    Sample,
    Variable,
    as_sample,
    number_rows,
    read_filled,
    require_paired,
    require_rows,
    standardize,
)
from statblitz._input import require_same_order
from statblitz._runtime.context import serial_blas
from statblitz.kernels._conditioning import condition

_FEATURE_TOLERANCE, _MOST_FEATURES = 1e-4, 100
_SERIAL_ROWS = 3000
#: In standard deviations. So wide a kernel is nearly linear, yet bounded.
_BROAD_BANDWIDTH = 3.0
#: What a regression misses looks like dependence, so p-values below this are checked. Larger ones stand.
_SUSPECT = 0.1
_LEAST_FREEDOM = 5


def standardized_matrix(table: Variable, gamma: Gamma) -> KernelMatrix:
    sample = as_sample(table)
    return sample_matrix(Sample(standardize(sample.points), sample.groups), Kernel("rbf", gamma))


def _default_matrix(table: Variable) -> KernelMatrix:
    return table_matrix(table, None) if table.values.shape[1] > 1 else standardized_matrix(table, None)


def extended(x: KernelMatrix, z: KernelMatrix) -> KernelMatrix:
    """The product of two RBF kernels."""
    points = np.hstack([m.rows.points * m.gamma**0.5 for m in (x, z)])
    groups = [m.rows.groups for m in (x, z) if m.rows.groups is not None]
    sample = Sample(points, number_rows(np.column_stack(groups)) if groups else None)
    return KernelMatrix(sample, sample)


def features_of(matrix: KernelMatrix, exact: bool) -> FloatArray:
    if exact:
        return centered_features(matrix, 0, len(matrix))[0]
    return centered_features(matrix, _FEATURE_TOLERANCE, _MOST_FEATURES)[0]


def _broad(matrix: KernelMatrix) -> KernelMatrix:
    return dataclasses.replace(matrix, gamma=0.5 / _BROAD_BANDWIDTH**2 / max(matrix.rows.points.shape[1], 1))


def _whitened(features: FloatArray, penalty: float) -> FloatArray:
    """The features of G (G + penalty I)^-1, for the Gram matrix G of ``features``."""
    variances, directions = np.linalg.eigh(features.T @ features)
    return features @ (directions / np.sqrt(variances + penalty))


def _no_pvalue(statistic: float, method: str, reason: str) -> KernelTestResult:
    note = f"There is no p-value: {reason}. Use more rows, or fewer or better columns in Z."
    return KernelTestResult(statistic, math.nan, method, note=note)


def _learnt_test(
    tables: list[Variable], ridge: float | None, method: str, units: Units | None
) -> KernelTestResult:
    """The many features of median kernels dilute a trend, so wide ones try a steady and a changing one."""
    learnt, exact = condition(*tables), method == "exact"
    if any(np.mean(part**2) <= DETERMINED for part in learnt.residuals):
        return KernelTestResult(0.0, 1.0, method)
    units = units and units.of_rows(learnt.rows)
    x, y, z = map(_default_matrix, (learnt.x, learnt.y, learnt.z))
    of_y = features_of(y, exact)
    smoother = fit_smoother(z, of_y, ridge, exact=exact, narrow=True, learnt=learnt.features)
    statistic, pvalue = residual_test(
        features_of(extended(x, z), exact), of_y, smoother, learnt.used_share, units
    )
    statistic /= (len(x) - 1) ** 2
    if pvalue < 1:
        of_y, sides = features_of(_broad(y), exact), (_broad(x), extended(_broad(x), z.widened(0.5)))
        trends = (
            residual_test(features_of(s, exact), of_y, smoother, learnt.used_share, units)[1] for s in sides
        )
        pvalue = combined_pvalue(pvalue, *trends)
    if smoother.freedom < _LEAST_FREEDOM:
        return _no_pvalue(statistic, method, "the regression on Z leaves next to no degrees of freedom")
    if pvalue < _SUSPECT and (reason := learnt.doubt(pvalue)):
        return _no_pvalue(statistic, method, reason)
    return KernelTestResult(statistic, pvalue, method)


def _given_test(
    tables: list[Variable],
    gammas: list[Gamma],
    ridge: float,
    epsilon: float | None,
    method: str,
    units: Units | None,
) -> KernelTestResult:
    """With an ``epsilon``, by the normalised statistic."""
    x, y, z = map(standardized_matrix, tables, gammas)
    n, exact = len(x), method == "exact"
    of_x, of_y = features_of(extended(x, z), exact), features_of(y, exact)
    smoother = fit_smoother(z, of_y, ridge, exact=exact, narrow=gammas[2] is None)
    if epsilon is None:
        statistic, pvalue = residual_test(of_x, of_y, smoother, units=units)
        statistic /= (n - 1) ** 2
    else:
        whitened = _whitened(of_x, n * epsilon), _whitened(of_y, n * epsilon)
        statistic, pvalue = residual_test(*whitened, smoother.square_root(), units=units)
    if pvalue < _SUSPECT and smoother.freedom < n / 2:
        reason = f"the regression on Z uses {n - smoother.freedom:.0f} degrees of freedom of {n} rows"
        return _no_pvalue(statistic, method, reason)
    return KernelTestResult(statistic, pvalue, method)


def conditional_hsic_test(
    X: MatrixLike,
    Y: MatrixLike,
    Z: MatrixLike,
    *,
    gamma: Gamma | tuple[Gamma, Gamma, Gamma] = None,
    ridge: float | None = None,
    normalize: bool = False,
    epsilon: float | None = None,
    method: str = "low-rank",
    groups: Any = None,
    block_length: int | None = None,
) -> KernelTestResult:
    """Test whether X and Y are independent given Z, by their conditional cross-covariance operator.

    The kernel features of (X, Z) and of Y are regressed on Z, and the residuals are tested for covariance.
    With G the centred Gram matrices and ``R = ridge * inv(Gz + ridge * I)``, the statistic is
    ``trace(R Gxz R R Gy R) / (n - 1)**2``.

    Whatever the regression misses looks like dependence. So by default the means of X and Y are first learnt
    from lines, curves, products, jumps and kernels in Z, and the test is that of their residuals. Its p-value
    is combined with those of nearly linear kernels, for a trend that is steady and one that changes with Z.

    Parameters
    ----------
    X, Y, Z : array-like, series or data frame of shape (n, d) or (n,)
        Paired by position. Columns may hold text, categories and gaps; numeric ones are standardised.
    gamma : float, "median" or three of them, optional
        Of RBF kernels on the standardised columns, which are 0 between rows that differ in a category. With
        this or ``normalize``, X and Y are tested as they are, and the regression is on the kernel of Z alone.
        Where it is None, that kernel is narrowed for as long as this explains more of Y.
    ridge : float, optional
        The penalty of the regression: with ``gamma`` or ``normalize`` 0.001, and otherwise a twentieth of the
        share of variance that Z leaves in the features of Y.
    normalize : bool, default=False
        Use the normalised statistic of Fukumizu et al. (2008): ``trace(Nxz R Ny R)``, where
        ``N = G inv(G + n * epsilon * I)``. In that paper ``ridge`` equals ``n * epsilon``.
    epsilon : float, optional
        For ``normalize=True``; 1e-3 by default.
    method : {"low-rank", "exact"}, default="low-rank"
        "low-rank" lets the rank of the regression grow with need, up to ``max(500, 12 sqrt(n))``, and
        keeps up to 100 features of each side. "exact" keeps all, in up to
        O(n**3) time and O(n**2) memory.
    groups, block_length
        As in `hsic_test`; a name is that of a column of Z.

    Returns
    -------
    KernelTestResult
        The p-value is NaN, with the reason in ``note`` and in a warning, if the regression has demonstrably
        not learnt Z, or the rows are too few to tell.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.kernels import conditional_hsic_test
    >>> z, a, b = np.random.default_rng(0).normal(size=(3, 500))
    >>> conditional_hsic_test(z**2 + a, z**2 + b, z).pvalue > 0.05
    True
    >>> conditional_hsic_test(z**2 + a, z**2 + a + b, z).pvalue < 1e-6
    True
    """
    method = check_choice("method", method, ("low-rank", "exact"))
    normalize, gammas = check_bool("normalize", normalize), for_each("gamma", gamma, 3)
    if normalize:
        epsilon = 1e-3 if epsilon is None else check_float("epsilon", epsilon, 1e-12)
    elif epsilon is not None:
        raise ValueError("epsilon has no effect without normalize=True. Leave it out.")
    ridge = None if ridge is None else check_float("ridge", ridge, 1e-8)
    require_same_order({"X": X, "Y": Y, "Z": Z})
    (Z,), labels = split_groups({"Z": Z}, groups)
    x, y, z = tables = list(map(read_filled, (X, Y, Z), "XYZ"))
    require_paired(X=len(x.values), Y=len(y.values), Z=len(z.values))
    require_rows(20, "The conditional test", X=len(x.values))
    units = Units.check(labels, block_length, [len(x.values)])
    if as_sample(x).is_constant() or as_sample(y).is_constant():
        return KernelTestResult(0.0, 1.0, method)
    # On few rows, waking the BLAS threads of NumPy and of SciPy in turn costs more than the work.
    with serial_blas if len(x.values) <= _SERIAL_ROWS else nullcontext():
        if normalize or any(value is not None for value in gammas):
            result = _given_test(tables, gammas, ridge or LEAST_RIDGE, epsilon, method, units)
        else:
            result = _learnt_test(tables, ridge, method, units)
    if result.note:
        warn(result.note)
    return result
