"""Kernel ridge regression with its penalty and bandwidth chosen by cross-validation."""

import dataclasses
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from statblitz._base.estimator import constructor_arguments
from statblitz._base.folds import weighted_splits
from statblitz._base.typing import FloatArray, MatrixLike, RandomStateLike
from statblitz._geometry.arrays import dense
from statblitz._geometry.feature_space import FeatureSpace
from statblitz._gram.kernel import Kernel, KernelLike, definite_kernel, fitted_gamma, has_gamma
from statblitz._gram.samples import spread_rows
from statblitz._gram.scaling import column_scales
from statblitz._input import check_features, check_vector, term_columns
from statblitz._runtime.device import Device, beside, using
from statblitz.kernels._ridge.held_out import neighbour_noise, reach, squared_errors
from statblitz.kernels._ridge.ridge import KernelModel

_MOST_ROWS = 20_000
#: The search doubles the bandwidth up to this often, and halves it up to twice as often.
_MOST_STEPS = 6
#: If neighbours differ by less than this share of the best error, a narrower kernel would do better.
_FINER = 0.8


class KernelRidgeCV(KernelModel):
    """:class:`KernelRidge` of the centred y, with ``alpha`` and ``gamma`` chosen by the held-out error.

    One eigendecomposition for each bandwidth serves all penalties. Above 1,500 rows the search works on 1,000
    landmarks, or for a narrow kernel on patches of neighbouring rows, and on up to 20,000 of the rows.

    Parameters
    ----------
    alphas : array-like, optional
        By default 25 from 1e-6 to 100, times the mean of the weighted Gram matrix's diagonal.
    kernel : str or Kernel, optional
        By default, as in `hsic`, the RBF kernel of the scaled columns.
    gammas : array-like, optional
        By default the median heuristic's bandwidth is doubled or halved for as long as that helps, or
        the differences between neighbouring rows show finer detail.
    cv : int, splitter or iterable of (train, test), optional
        By default each row is left out in turn; or with ``groups``, a fifth of those.
    n_landmarks, random_state
        As in :class:`KernelRidge`.
    device : {"cpu", "cuda"}, optional
        As in :class:`KernelRidge`, for the final fit and for predictions. The search is on the CPU.

    Attributes
    ----------
    alpha_, gamma_ : float
    alphas_, gammas_ : ndarray
        Those that were tried.
    mse_path_ : ndarray of shape (n_gammas, n_alphas)
    intercept_ : float or ndarray of shape (n_targets,)
        The mean of y.
    scale_ : ndarray of shape (n_terms,)
        What the columns are divided by.
    X_fit_, dual_coef_, solver_, n_iter_
        As in :class:`KernelRidge`, for the scaled columns.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.kernels import KernelRidgeCV
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 400))
    >>> KernelRidgeCV().fit(x[:, None], 50 + np.sin(3 * x) + noise / 10).predict([[0.5]]).round(1)
    array([51.])
    """

    def __init__(
        self,
        alphas: ArrayLike | None = None,
        *,
        kernel: KernelLike | None = None,
        gammas: ArrayLike | None = None,
        cv: Any = None,
        n_landmarks: int | None = None,
        random_state: RandomStateLike = None,
        device: Device = None,
    ) -> None:
        self.__dict__.update(constructor_arguments(locals()))

    @property
    def _needs_one_unit(self) -> bool:  # type: ignore[override]
        return self.kernel is not None

    def _grid(self, name: str) -> FloatArray | None:
        if (given := getattr(self, name)) is None:
            return None
        values = check_vector(np.atleast_1d(given), name)
        if not (values.size and values.min() > 0):
            raise ValueError(f"{name} must hold positive numbers, got {given!r}.")
        return values.copy()

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Cross-validate, then fit on all rows. The folds keep ``groups`` whole."""
        with self._unchanged_on_failure(), using(self.device, X) as on_gpu:
            kernel = definite_kernel("rbf" if self.kernel is None else self.kernel, None)
            matrix, targets, roots = self._read(X, y, sample_weight, False)
            if len(used := np.flatnonzero(roots)) < 3:
                raise ValueError(f"Cross-validation needs at least 3 rows, but X has {len(used)} sample(s).")
            rows, self.scale_ = used[spread_rows(len(used), _MOST_ROWS)], np.ones(matrix.shape[1])
            if self.kernel is None:
                is_number = ~np.isin(term_columns(self._schema), list(self._schema.categories))
                self.scale_[is_number] = column_scales(matrix[rows][:, is_number])
                matrix = matrix / self.scale_
            means = targets[used[0]] + np.average(
                targets[used] - targets[used[0]], 0, (roots[used] / roots.max()) ** 2
            )
            targets, self.intercept_ = targets - means, float(means[0]) if self._is_vector else means
            folds = None
            if self.cv is not None or groups is not None:
                splits = weighted_splits(self.cv, matrix, targets, None, groups)
                folds = [(train[rows], np.flatnonzero(np.isin(rows, test))) for train, test in splits]
            self._search(kernel, matrix[rows].astype(np.float64), targets[rows], roots[rows], folds)
            self._solve(
                matrix, targets, roots, np.full(targets.shape[1], self.alpha_), "auto", None, 1000, on_gpu
            )
        return self

    def _search(self, kernel: Kernel, X: FloatArray, y: FloatArray, roots: FloatArray, folds: Any) -> None:
        def space_at(gamma: float) -> FeatureSpace:
            own = dataclasses.replace(kernel, gamma=gamma) if has_gamma(kernel) else kernel
            return FeatureSpace(X, own, None, 1, 0, None, centered=False)

        gammas, alphas, first = self._grid("gammas"), self._grid("alphas"), fitted_gamma(kernel, X)
        if kernel.name == "precomputed" or (gammas is not None and (kernel.gamma or not has_gamma(kernel))):
            raise ValueError(f"The kernel {kernel.name!r} cannot be cross-validated over these gammas.")
        if alphas is None:
            alphas = np.logspace(-6, 2, 25) * (float(np.mean(space_at(first).diagonal(X) * roots**2)) or 1.0)
        unit = np.abs(y).max() or 1.0
        total = sum(np.sum(roots[test] ** 2) for _, test in folds) if folds else np.sum(roots**2)
        weighted, errors = y / unit * roots[:, None], {}

        def least_error(gamma: float) -> float:
            if gamma not in errors:
                errors[gamma] = squared_errors(space_at(gamma), X, weighted, roots, alphas, folds)
            return float(errors[gamma].min())

        for gamma in [first] if gammas is None else gammas.tolist():
            least_error(gamma)
        if gammas is None and kernel.gamma is None and has_gamma(kernel):
            # To a wide kernel fine detail is noise, so the error can be flat over several halvings.
            noise = total * neighbour_noise(space_at(first), X, y / unit, roots)
            step, gamma = 2.0**kernel._entry.power, first
            for _ in range(2 * _MOST_STEPS):
                least, gamma = min(map(least_error, list(errors))), gamma * step
                if least_error(gamma) > 0.999 * least and (
                    noise > _FINER * least or reach(space_at(gamma), X) * len(X) < 1
                ):
                    break
            gamma = min(errors, key=least_error)
            for _ in range(_MOST_STEPS):
                if least_error(gamma / step) > 0.999 * least_error(gamma):
                    break
                gamma /= step
        self.gammas_, self.alphas_ = np.array(sorted(errors)), alphas
        path = np.array([errors[gamma] for gamma in sorted(errors)])
        best, place = np.unravel_index(path.argmin(), path.shape)
        self.gamma_, self.alpha_ = float(self.gammas_[best]), float(alphas[place])
        self.mse_path_, self._space = path / (total * y.shape[1]) * unit**2, space_at(self.gamma_)

    def predict(self, X: MatrixLike) -> FloatArray:
        """Of shape (n_samples,) or (n_samples, n_targets)."""
        with using(self.device, X) as on_gpu:
            rows = dense(check_features(self, X, reset=False, sparse="csr")) / self.scale_
            values = self._predict(rows, on_gpu) + self.intercept_
            return beside(values, X) if on_gpu else values
