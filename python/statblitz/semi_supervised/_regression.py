"""Regression with a penalty on roughness along a graph."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from statblitz._base.parameters import check_choice, check_float
from statblitz._base.typing import BoolArray, FloatArray, Matrix, MatrixLike
from statblitz._geometry.arrays import plus_diagonal, submatrix
from statblitz._geometry.laplacian import laplacian_matrix
from statblitz._input import check_matrix
from statblitz._numerics.conjugate_gradients import ConjugateGradients
from statblitz.semi_supervised._base import GROUNDING, Graph, GraphLearner, read_column
from statblitz.semi_supervised._solver import Solver
from statblitz.semi_supervised._spectra import diffuse


class LaplacianRegression(RegressorMixin, GraphLearner):
    """A response for every row that fits the known ones and varies little along the graph.

    With ``L = D - W`` and m the mean of the known responses, the fit is ``m + f``, where f minimises
    ``sum((y - m - f)[known]**2) + alpha * f' r(L) f``. In y, NaN marks an unknown response, since -1 is an
    ordinary one.

    Parameters
    ----------
    alpha : float, default=0.1
        Towards 0, the known responses are kept and the others are harmonic.
    spectrum : {"laplacian", "regularized", "diffusion"}, default="laplacian"
        ``r(L)`` is L, ``I + scale L`` or ``expm(scale L)``. The last two are kernel ridge regression with
        `graph_kernel`, and return to m far from the known rows.
    scale : float, default=1.0
    kernel, gamma, n_neighbors, radius, max_iter, tol, n_jobs
        As in `LabelPropagation`.

    Attributes
    ----------
    transduction_ : ndarray of shape (n_samples,)
        The fit at each row; m where no known response reaches it.
    unreached_, affinity_matrix_, X_, n_iter_
        As in `LabelPropagation`.

    Examples
    --------
    >>> from numpy import nan
    >>> from statblitz.semi_supervised import LaplacianRegression
    >>> model = LaplacianRegression("radius", alpha=1e-6).fit([[0], [1], [2], [3]], [1, nan, nan, 7])
    >>> model.transduction_.round(2)
    array([1., 3., 5., 7.])
    """

    def __init__(
        self,
        kernel: Any = "knn",
        *,
        alpha: float = 0.1,
        spectrum: str = "laplacian",
        scale: float = 1.0,
        gamma: float = 20,
        n_neighbors: int = 7,
        radius: float = 1.0,
        max_iter: int = 1000,
        tol: float = 1e-3,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.alpha = alpha
        self.spectrum = spectrum
        self.scale = scale
        self.gamma = gamma
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs

    def _read_target(self, y: ArrayLike | None, n: int) -> tuple[FloatArray, BoolArray]:
        targets = check_matrix(read_column(y, n)[:, None], "y", allow_nan=True).astype(np.float64)
        if np.isnan(targets).all():
            raise ValueError("Input y contains NaN in every row, so no response is known.")
        return np.nan_to_num(targets), ~np.isnan(targets[:, 0])

    def _extend(
        self, graph: Graph, targets: FloatArray, is_labelled: BoolArray, solver: Solver
    ) -> tuple[FloatArray, BoolArray]:
        alpha, scale = check_float("alpha", self.alpha, 1e-300), check_float("scale", self.scale, above=0)
        check_choice("spectrum", self.spectrum, ("laplacian", "regularized", "diffusion"))
        mean, is_reached = targets[is_labelled].mean(), graph.reached_from(is_labelled)
        deviations, known = ((targets - mean) * is_labelled[:, None])[is_reached], is_labelled[is_reached]
        unit, values = np.abs(deviations).max() or 1.0, np.full(targets.shape, mean)
        laplacian = submatrix(laplacian_matrix(graph.weights, graph.degrees, False), is_reached, is_reached)
        if self.spectrum == "diffusion":
            fit = _diffusion_ridge(laplacian, scale, alpha, known, deviations / unit, solver)
        else:
            slope, level = (scale, 1) if self.spectrum == "regularized" else (1, 0)
            diagonal = known / alpha + level + GROUNDING * slope * graph.degrees[is_reached]
            system = plus_diagonal(slope * laplacian, diagonal)
            # Starting from the known responses keeps a small alpha from hiding the other rows' residuals.
            start = deviations / unit
            right = -slope * (laplacian @ start) - level * start
            fit = start + solver.solve(system, right)
        values[is_reached] += unit * fit
        return values, ~is_reached

    def _keep(self, values: FloatArray) -> None:
        self.transduction_ = values[:, 0]

    def predict(self, X: MatrixLike) -> FloatArray:
        """The mean fit of each row's neighbours."""
        X = self._read_rows(X, reset=False)
        return self._similarity.average(X, self.transduction_[:, None])[:, 0]


def _diffusion_ridge(
    laplacian: Matrix, time: float, alpha: float, known: BoolArray, responses: FloatArray, solver: Solver
) -> FloatArray:
    """``K c``, where c is 0 in the unknown rows and solves ``(K + alpha I) c = y`` in the others."""
    kernel = diffuse(laplacian, time)

    def multiply(block: FloatArray) -> FloatArray:
        return known[:, None] * kernel(block) + alpha * block

    return kernel(
        solver.finish(ConjugateGradients(multiply, lambda block: block, responses, solver.residual_tol))
    )
