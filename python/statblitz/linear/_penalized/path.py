"""Regularisation paths as functions."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statblitz._base.linear import TrainingData
from statblitz._base.parameters import check_bool, progress_label
from statblitz._base.typing import MatrixLike, RandomStateLike
from statblitz._input import (
    check_vector,
    read_table,
    refuse_factors,
    takes_column_names,
)
from statblitz._numerics.penalized import Solver, check_grid, dense_coefs
from statblitz._runtime.context import native_context


@takes_column_names
def enet_path(
    X: MatrixLike,
    y: ArrayLike,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    n_alphas: int | None = None,
    alphas: ArrayLike | None = None,
    precompute: Any = "auto",
    Xy: ArrayLike | None = None,
    copy_X: bool = True,
    coef_init: ArrayLike | None = None,
    verbose: bool | int = False,
    return_n_iter: bool = False,
    positive: bool = False,
    check_input: bool = True,
    sample_weight: ArrayLike | None = None,
    fit_intercept: bool = False,
    penalty_factor: ArrayLike | None = None,
    standardize: bool = False,
    tol: float = 1e-4,
    max_iter: int = 1000,
    random_state: RandomStateLike = None,
    selection: str = "cyclic",
) -> tuple[Any, ...]:
    """Solve the problem of :class:`ElasticNet` for a decreasing sequence of alphas.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
    y : array of shape (n_samples,) or (n_samples, n_targets)
        As in scikit-learn, a 2-D ``y`` gives the multi-task path, whose L1 term is the sum over columns of
        the Euclidean norm of their coefficients.
    eps : float, default=1e-3
        The ratio of the smallest alpha to the largest, which is the one that just zeroes every coefficient.
    alphas : int or array, default=None
        The alphas, or how many to space geometrically; None means 100.
    n_alphas : int, optional
        Another way to give their number.
    coef_init : array of shape (n_features,) or (n_targets, n_features), optional
        Where the first solve starts.
    verbose : bool, default=False
        Show a progress bar.
    return_n_iter : bool, default=False
    sample_weight : array of shape (n_samples,), optional
    fit_intercept : bool, default=False
        Centre X and y, without a copy. The intercepts are then ``mean(y) - mean(X, axis=0) @ coefs``.
    l1_ratio, positive, penalty_factor, standardize, tol, max_iter
        As in :class:`ElasticNet`.
    precompute, Xy, copy_X, check_input, random_state, selection
        Hints for scikit-learn's solver. They are accepted and have no effect.

    Returns
    -------
    alphas : ndarray of shape (n_alphas,)
    coefs : ndarray of shape (n_features, n_alphas) or (n_targets, n_features, n_alphas)
    dual_gaps : ndarray of shape (n_alphas,)
        Each objective is at most this far above its minimum.
    n_iters : list of int
        Only if ``return_n_iter``.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from statblitz.linear import enet_path
    >>> alphas, coefs, gaps = enet_path(*load_diabetes(return_X_y=True), alphas=5)
    >>> (coefs != 0).sum(axis=0)
    array([ 0,  9, 10,  9, 10])
    """
    arguments = dict(locals())
    matrix, schema = read_table(X, "X", sparse="csc")
    refuse_factors(schema, "X")
    data = TrainingData.check(matrix, y, sample_weight)
    n_targets, n_features = len(data.targets), data.X.shape[1]
    solver = Solver.check(arguments, schema)
    solver = replace(solver, penalty=solver.penalty._replace(across_outputs=n_targets > 1))
    grid = check_grid(l1_ratio, alphas, n_alphas, eps, n_targets * n_features)
    initial = None
    if coef_init is not None:
        initial = check_vector(np.ravel(coef_init), "coef_init", n_targets * n_features).reshape(
            n_targets, -1
        )

    with native_context(progress=progress_label(verbose, "Path")) as context:
        context.plan(len(grid.alphas))
        path = solver.solve(data, [grid], context, initial=initial, separately=False)[0].paths[0]
    solver.warn_unless_converged([path])

    coefs = dense_coefs(path, n_targets * n_features, data.X.dtype).T
    result = path.alphas, coefs if data.y_is_vector else coefs.reshape(n_targets, n_features, -1), path.gaps
    return (*result, path.iterations.tolist()) if check_bool("return_n_iter", return_n_iter) else result


def lasso_path(X: MatrixLike, y: ArrayLike, **arguments: Any) -> tuple[Any, ...]:
    """Solve the problem of :class:`Lasso` for a decreasing sequence of alphas.

    This is :func:`enet_path` with ``l1_ratio=1``, and takes its other arguments.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from statblitz.linear import lasso_path
    >>> alphas, coefs, gaps = lasso_path(*load_diabetes(return_X_y=True), alphas=5, fit_intercept=True)
    >>> (coefs != 0).sum(axis=0)
    array([ 0,  4,  7,  9, 10])
    """
    return enet_path(X, y, l1_ratio=1.0, **arguments)
