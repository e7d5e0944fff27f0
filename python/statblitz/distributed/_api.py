"""The public functions. Each imports Dask when it is called."""

from typing import Any, TypeVar

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from statblitz._base.typing import RandomStateLike
from statblitz.kernels import KernelTestResult

_Estimator = TypeVar("_Estimator", bound=BaseEstimator)


def fit(
    estimator: _Estimator, X: Any, y: Any = None, *, sample_weight: Any = None, **others: Any
) -> _Estimator:
    """Fit an ordinary estimator to partitioned data, on the current Dask scheduler or client.

    Parameters
    ----------
    estimator
        ``LinearRegression``; ``Lasso``, ``ElasticNet``, ``Ridge``, ``LogisticRegression``, ``GLM`` or their
        CV twins; a Poisson, gamma or Tweedie regressor; a random, extra-trees or causal forest; a hashed
        model with an online solver; ``FeatureScreening``; ``KMeans``, ``HierarchicalKMeans``, ``PCA``,
        ``HashingVectorizer`` or ``DriftDetector``. Or a ``Pipeline`` that ends in one, whose other steps are
        stateless, frozen or among those. It is left as it is.
    X : Dask array or data frame
        Each pass computes it again, so ``persist`` it if it fits in the cluster's memory.
    y, sample_weight : Dask array or series, or the name of a column of X, optional
        They pair with the rows of X by position, and are computed in one graph with it.
    **others
        Likewise: a GLM's ``offset``; a causal forest's ``treatment``, ``propensity`` and ``groups``.
        Also its ``control``.

    Returns
    -------
    estimator
        A fitted clone, which needs no Dask. k-means has no ``labels_``: use `predict`. A causal forest
        of more rows than one worker holds keeps none of them.

    Examples
    --------
    >>> import dask.array as da
    >>> from statblitz import distributed
    >>> from statblitz.linear import Lasso
    >>> X = da.random.default_rng(0).normal(size=(10_000, 3), chunks=(1000, 3))
    >>> distributed.fit(Lasso(0.01), X, 2 * X[:, 1]).coef_.round(1)
    array([0., 2., 0.])
    """
    from statblitz.distributed import _dispatch

    return _dispatch.fit(estimator, X, y, sample_weight, others)


def predict(model: Any, X: Any, method: str = "predict") -> Any:
    """Apply a method of any fitted estimator to each partition, lazily, as a Dask array.

    One row is computed at once, to learn the result's shape and type.

    Examples
    --------
    >>> import dask.array as da
    >>> from statblitz import distributed
    >>> from statblitz.cluster import KMeans
    >>> model = KMeans(2, init=[[0], [3]]).fit([[0], [3]])
    >>> distributed.predict(model, da.arange(4, chunks=3)[:, None]).compute().tolist()
    [0, 0, 1, 1]
    """
    from statblitz.distributed._partitions import Partitions

    if not isinstance(method, str) or not callable(getattr(model, method, None)):
        raise ValueError(f"method must name a method of {type(model).__name__}, got {method!r}.")
    if isinstance(model, Pipeline) and hasattr(
        X, "columns"
    ):  # its steps know nothing of the fit's y or weights
        X = X.drop(
            columns=[name for name in getattr(model, "_role_columns", {}).values() if name in X.columns]
        )
    return Partitions(X).apply(getattr(model, method))


def hsic_test(X: Any, Y: Any, *, gamma: Any = None, random_state: RandomStateLike = None) -> KernelTestResult:
    """The low-rank test of `statblitz.kernels.hsic_test`, for numeric columns and RBF kernels.

    X and Y are partitioned alike. ``gamma`` is a number or a pair; by default, a sample's median heuristic.

    Examples
    --------
    >>> import dask.array as da
    >>> from statblitz import distributed
    >>> x = da.random.default_rng(0).normal(size=5000, chunks=1000)
    >>> distributed.hsic_test(x, x**2, random_state=0).pvalue < 1e-9
    True
    """
    from statblitz.distributed import _kernels

    return _kernels.hsic_test(X, Y, gamma, random_state)


def mmd_test(
    X: Any, Y: Any, *, gamma: float | None = None, random_state: RandomStateLike = None
) -> KernelTestResult:
    """The low-rank test of `statblitz.kernels.mmd_test`, for numeric columns and the RBF kernel.

    Examples
    --------
    >>> import dask.array as da
    >>> from statblitz import distributed
    >>> x = da.random.default_rng(0).normal(size=5000, chunks=1000)
    >>> distributed.mmd_test(x[:3000], 1.3 * x[3000:], random_state=0).pvalue < 1e-9
    True
    """
    from statblitz.distributed import _kernels

    return _kernels.mmd_test(X, Y, gamma, random_state)
