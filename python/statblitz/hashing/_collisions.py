"""How many features collide, and what that does to inner products."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from statblitz._base.display import ResultTable
from statblitz._base.parameters import check_choice, check_generator, check_int
from statblitz._base.results import Result
from statblitz._base.typing import FloatArray, IntArray, RandomStateLike
from statblitz._runtime.context import native_context
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import hashing as core
from statblitz.hashing._columns import field_names, hash_rows, hashed_table
from statblitz.hashing._functions import term_codes
from statblitz.hashing._layout import (
    HASHES,
    MAX_SLOTS,
    check_interactions,
    column_pairs,
    column_readings,
)
from statblitz.hashing._matrix import write_matrix


@dataclass(frozen=True, repr=False, eq=False)
class CollisionReport(Result):
    """What `collision_report` returns. Each array has an entry for each table size.

    Attributes
    ----------
    n_terms : int
        The distinct features and pairs in the data.
    n_features : ndarray of int
        The table sizes.
    load : ndarray
        Terms for each slot.
    colliding, expected_colliding : ndarray
        The share of terms that share a slot: under this hash, and under a perfectly random one.
    mean_product : float
        The mean exact inner product of the sampled pairs of rows, as a yardstick.
    signed_bias, unsigned_bias : ndarray
        The mean of hashed minus exact inner product, with and without ``alternate_sign``.
    signed_stderr, unsigned_stderr : ndarray
        The simulation error of each bias.
    signed_variance, unsigned_variance : ndarray
        The variance of a pair's hashed inner product over hash functions, averaged over the pairs.

    Examples
    --------
    >>> from statblitz.hashing import collision_report
    >>> report = collision_report([["a", "x"], ["b", "y"]], [1, 2**20], random_state=0)
    >>> report.colliding.tolist(), report.unsigned_bias.tolist()
    ([1.0, 0.0], [4.0, 0.0])
    """

    n_terms: int
    n_features: IntArray
    load: FloatArray
    colliding: FloatArray
    expected_colliding: FloatArray
    mean_product: float
    signed_bias: FloatArray
    signed_stderr: FloatArray
    signed_variance: FloatArray
    unsigned_bias: FloatArray
    unsigned_stderr: FloatArray
    unsigned_variance: FloatArray

    def _table(self) -> ResultTable:
        columns = {name: value for name, value in self._fields().items() if isinstance(value, np.ndarray)}
        shown = {
            "slots": self.n_features,
            "load": self.load,
            "colliding": self.colliding,
            "if random": self.expected_colliding,
            "signed bias": self.signed_bias,
            "stderr": self.signed_stderr,
            "signed var": self.signed_variance,
            "unsigned bias": self.unsigned_bias,
            "unsigned var": self.unsigned_variance,
        }
        note = f"{self.n_terms:,} distinct terms; mean inner product {self.mean_product:.4g}"
        return ResultTable(columns, [note], shown, dict.fromkeys(shown, ".3g"))


def _products(matrix: Any) -> FloatArray:
    """The inner product of each row of the first half with its fellow in the second."""
    half = matrix.shape[0] // 2
    return np.asarray(matrix[:half].multiply(matrix[half:]).sum(axis=1)).ravel()


def _hashed_products(exact: Any, codes: IntArray, size: int, signed: bool) -> FloatArray:
    """``codes`` has an entry for each stored value."""
    values = np.where(signed & (codes < 0), -exact.data, exact.data)
    hashed = sp.csr_matrix((values, np.abs(codes) % size, exact.indptr.copy()), shape=(exact.shape[0], size))
    hashed.sum_duplicates()
    return _products(hashed)


def collision_report(
    X: Any,
    n_features: Any = (2**10, 2**14, 2**18, 2**22),
    *,
    hash: str = "murmur3",
    interactions: Any = None,
    categorical_features: Any = None,
    text_features: Any = None,
    n_pairs: int = 200,
    n_trials: int = 30,
    random_state: RandomStateLike = None,
) -> CollisionReport:
    """Measure the collisions of a table's terms, and the error of hashed inner products, at each table size.

    Load and collisions are those of the hash that `FeatureHasher` and the models use. Bias and variance are
    taken over hash functions, made by putting a random salt before every token. The exact expansion of X is
    held in memory, so pass a sample of a large table.

    Parameters
    ----------
    X : pandas, polars or Arrow table, or 2-D array
    n_features : int or list of int, default=(2**10, 2**14, 2**18, 2**22)
    hash, interactions, categorical_features, text_features
        As for `FeatureHasher`.
    n_pairs : int, default=200
        The random pairs of different rows whose inner products are compared.
    n_trials : int, default=30
        The hash functions tried.
    random_state : int, Generator, RandomState or None, default=None

    Returns
    -------
    CollisionReport

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.hashing import collision_report
    >>> X = np.random.default_rng(0).integers(100, size=(500, 8))
    >>> report = collision_report(X, [64, 1024], categorical_features="all", random_state=0)
    >>> report.unsigned_bias.round(1).tolist(), abs(report.signed_bias).round(1).tolist()
    ([1.0, 0.1], [0.0, 0.0])
    """
    sizes = np.array([check_int("n_features", size, 1, MAX_SLOTS) for size in np.ravel(n_features).tolist()])
    check_choice("hash", hash, HASHES)
    n_pairs, n_trials = check_int("n_pairs", n_pairs, 1), check_int("n_trials", n_trials, 2)
    if not len(sizes):
        raise ValueError("n_features must hold at least one table size.")
    require_memory(32 * len(sizes) * n_trials * n_pairs, "The table of errors", "Lower n_pairs or n_trials.")
    generator, table = check_generator(random_state), hashed_table(X)
    names = field_names(table)
    all_pairs, pairs = check_interactions(interactions)
    layout = core.Layout(core.Scheme.dictionary, 1, False, all_pairs, column_pairs(pairs, names), [], None)
    with native_context() as context:
        readings = column_readings(categorical_features, text_features, names)
        rows, _ = hash_rows(table, names, layout, readings, context, grow=True)
        exact = write_matrix(layout, rows, context)
    if len(rows) < 2 or not exact.nnz:
        raise ValueError("X must have at least two rows, and a feature that is not missing or zero.")
    if not np.abs(exact.data).max() < 1e70:  # the variance of a product is a fourth power
        raise ValueError("The numbers in X are too large for the variance of their products; rescale them.")
    tokens, pair_keys = layout.exact_state()

    magnitudes = np.abs(term_codes(tokens, pair_keys, hash, np.arange(layout.size)))
    alone = np.array([(np.unique(magnitudes % size, return_counts=True)[1] == 1).sum() for size in sizes])

    first = generator.integers(len(rows), size=n_pairs)
    sample = exact[np.r_[first, (first + generator.integers(1, len(rows), size=n_pairs)) % len(rows)]]
    terms, place = np.unique(sample.indices, return_inverse=True)
    truth = _products(sample)
    errors = np.empty((2, len(sizes), n_trials, n_pairs))
    for trial in range(n_trials):
        codes = term_codes(tokens, pair_keys, hash, terms, generator.bytes(8))[place]
        for k, size in enumerate(sizes):
            errors[:, k, trial] = [
                _hashed_products(sample, codes, size, signed) - truth for signed in (True, False)
            ]
    bias = errors.mean(axis=(2, 3))
    stderr = errors.mean(axis=3).std(axis=2, ddof=1) / np.sqrt(n_trials)
    variance = errors.var(axis=2, ddof=1).mean(axis=2)
    return CollisionReport(
        layout.size,
        sizes,
        layout.size / sizes,
        1 - alone / layout.size,
        1 - (1 - 1 / sizes) ** (layout.size - 1),
        float(truth.mean()),
        bias[0],
        stderr[0],
        variance[0],
        bias[1],
        stderr[1],
        variance[1],
    )
