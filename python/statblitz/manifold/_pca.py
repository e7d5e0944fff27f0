"""Principal component analysis."""

import numbers
from typing import Any, Self

import numpy as np
from scipy.special import gammaln

from statblitz._base.parameters import check_bool, check_choice, check_float, check_generator, check_int
from statblitz._base.typing import FloatArray, Matrix, MatrixLike, RandomStateLike
from statblitz._geometry.arrays import inverse, read_rows, with_fixed_signs
from statblitz._input import check_features, check_matrix
from statblitz._numerics.centered import Centered
from statblitz.manifold._base import Embedding, check_iterated_power
from statblitz.manifold._principal_axes import principal_axes

_SOLVERS = ("auto", "full", "covariance_eigh", "arpack", "randomized")


class PCA(Embedding):
    """Principal component analysis, with the interface of scikit-learn's ``PCA``.

    The components are exact for every shape of X. They come from the covariance matrix or from block Lanczos
    where that is quicker, and from the singular value decomposition where squaring would lose a small
    variance. A sparse X is centred without being made dense.

    Parameters
    ----------
    n_components : int, float, "mle" or None, default=None
        A number; a share in (0, 1) of the variance to exceed; "mle" for the number with the most evidence, by
        Minka's approximation; or None for ``min(n_samples, n_features)``.
    whiten : bool, default=False
        Scale the coordinates to variance 1.
    copy, svd_solver, tol, iterated_power, n_oversamples, power_iteration_normalizer
        Hints that are not needed.
    random_state : int, Generator, RandomState or None
        Seeds the start of the Lanczos iteration.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray of shape (n_components,)
    mean_ : ndarray of shape (n_features,)
        In float64, since it must cancel any offset in X.
    noise_variance_ : float
        The mean variance of the components that are left out.
    n_components_, n_samples_ : int

    Examples
    --------
    >>> from statblitz.manifold import PCA
    >>> PCA(1).fit([[0, 0], [3, 4], [6, 8]]).components_
    array([[0.6, 0.8]])
    """

    def __init__(
        self,
        n_components: float | str | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: RandomStateLike = None,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state

    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        """Find the principal components of the rows of X."""
        with self._unchanged_on_failure():
            rng = self._check_options()
            X = check_features(self, X, reset=True, sparse="csr")
            self._fit(X, X.shape[0], rng)
        return self

    def _check_options(self) -> np.random.Generator:
        check_bool("copy", self.copy)
        check_bool("whiten", self.whiten)
        check_choice("svd_solver", self.svd_solver, _SOLVERS)
        check_float("tol", self.tol, 0)
        check_iterated_power(self.iterated_power)
        check_int("n_oversamples", self.n_oversamples, 1)
        check_choice(
            "power_iteration_normalizer", self.power_iteration_normalizer, ("auto", "QR", "LU", "none")
        )
        return check_generator(self.random_state)

    def _fit(self, X: Matrix, n: int, rng: np.random.Generator) -> None:
        """X is the n rows, or others that have their mean and scatter."""
        rank, dtype = min(n, X.shape[1]), X.dtype
        if n < 2:
            raise ValueError("PCA needs at least 2 rows, but X has 1 sample.")
        count, share = rank, None
        if isinstance(self.n_components, numbers.Integral):
            count = check_int("n_components", self.n_components, 0, rank)
        elif isinstance(self.n_components, str):
            check_choice("n_components", self.n_components, ("mle",))
            if not 2 <= X.shape[1] <= n:
                raise ValueError("n_components='mle' needs at least 2 columns, and as many rows as columns.")
        elif self.n_components is not None:
            share = check_float("n_components", self.n_components, above=0, below=1)

        self.mean_, squares, axes, total = principal_axes(X, max(count, 1), share, rng)
        count = _likeliest_count(squares, n) if self.n_components == "mle" else min(count, len(squares))
        squares, axes = squares[:count], axes[:, :count]
        self.n_components_, self.n_samples_ = count, n
        self.components_ = np.ascontiguousarray(with_fixed_signs(axes).T, dtype)
        self.singular_values_ = np.sqrt(squares).astype(dtype)
        self.explained_variance_ = (squares / (n - 1)).astype(dtype)
        self.explained_variance_ratio_ = (squares / (total or 1)).astype(dtype)
        self.noise_variance_ = (
            max(total - squares.sum(), 0) / (n - 1) / (rank - count) if count < rank else 0.0
        )

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _units(self) -> FloatArray:
        """The length of a unit of each coordinate; 0 for a whitened one that holds only rounding."""
        deviations = np.sqrt(self.explained_variance_, dtype=np.float64)
        return deviations * (deviations > 1e-14 * deviations[:1]) if self.whiten else np.ones(len(deviations))

    def transform(self, X: MatrixLike) -> FloatArray:
        """The coordinates of the rows of X."""
        X = check_features(self, X, reset=False, sparse="csr")
        axes = self.components_.T * inverse(self._units())
        return Centered(X, self.mean_).times(axes).astype(X.dtype, copy=False)

    def inverse_transform(self, X: MatrixLike) -> FloatArray:
        """The points that have the coordinates X."""
        X = check_matrix(X)
        if X.shape[1] != self.n_components_:
            raise ValueError(f"X must have {self.n_components_} columns, one a component; got {X.shape[1]}.")
        return (X * self._units() @ self.components_ + self.mean_).astype(X.dtype, copy=False)

    def get_covariance(self) -> FloatArray:
        """The covariance matrix of probabilistic PCA: the components' variances, and noise elsewhere."""
        excess = np.maximum(self.explained_variance_ - self.noise_variance_, 0)
        return self.components_.T * excess @ self.components_ + self.noise_variance_ * np.eye(len(self.mean_))

    def get_precision(self) -> FloatArray:
        """The inverse of `get_covariance`."""
        variances, noise = self._model_variances()
        axes = self.components_
        return axes.T * (1 / variances - 1 / noise) @ axes + np.eye(len(self.mean_)) / noise

    def _model_variances(self) -> tuple[FloatArray, float]:
        variances = np.maximum(self.explained_variance_, self.noise_variance_)
        noise = self.noise_variance_ if self.n_components_ < len(self.mean_) else np.inf
        if variances.min(initial=noise) <= 1e-28 * variances.max(initial=0):
            raise ValueError("The model's covariance matrix is singular. Lower n_components.")
        return variances, float(noise)

    def score_samples(self, X: MatrixLike) -> FloatArray:
        """The log density of each row under probabilistic PCA."""
        X = read_rows(self, X, reset=False)[0] - self.mean_
        variances, noise = self._model_variances()
        coordinates, left = X @ self.components_.T, X.shape[1] - self.n_components_
        with np.errstate(over="ignore"):
            squares = coordinates**2 @ (1 / variances)
            if left:
                squares += ((X - coordinates @ self.components_) ** 2).sum(axis=1) / noise
        return -(squares + np.log(2 * np.pi * np.r_[variances, np.full(left, noise)]).sum()) / 2

    def score(self, X: MatrixLike, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())


def _likeliest_count(squares: FloatArray, n: int) -> int:
    """Minka's (2000) Laplace approximation to the evidence of probabilistic PCA, from the whole spectrum."""
    d = len(squares)
    spectrum = squares / (squares[0] or 1)
    if (rank := int(np.sum(spectrum > 1e-14))) < d:
        return max(rank, 1)  # a model without noise has unbounded evidence

    def log_gaps(differences: FloatArray) -> float:
        return float(np.log(np.maximum(differences, 1e-300)).sum())

    evidence, fixed = [], 0.0
    for k in range(1, d):
        last, noise, freedom = spectrum[k - 1], spectrum[k:].mean(), d * k - k * (k + 1) / 2
        # Component k's terms in every larger model: prior, likelihood and rotations with the others.
        fixed += gammaln((d - k + 1) / 2) - (d - k + 1) / 2 * np.log(np.pi) - np.log(2) - n / 2 * np.log(last)
        fixed -= (log_gaps(last - spectrum[k:]) + log_gaps(1 / last - 1 / spectrum[: k - 1])) / 2
        of_noise = (d - k) / 2 * (n * np.log(noise) + log_gaps(1 / noise - 1 / spectrum[:k]))
        evidence.append(fixed - of_noise + (freedom + k) / 2 * np.log(2 * np.pi / n))
    return int(np.argmax(evidence)) + 1
