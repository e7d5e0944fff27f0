"""The hashing trick as a transformer."""

from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import TransformerMixin
from sklearn.utils import Tags, metadata_routing

from statblitz._base.estimator import Estimator
from statblitz._base.parameters import check_bool, check_choice, check_int
from statblitz._input import Columns, Table, is_frame, is_pandas
from statblitz._runtime.context import native_context
from statblitz._statblitz import Context
from statblitz._statblitz import hashing as core
from statblitz.hashing._columns import (
    core_column,
    declares_text,
    field_names,
    hash_rows,
    hashed_table,
    is_arrow,
    may_hide_text,
)
from statblitz.hashing._layout import (
    HASHES,
    MAX_SLOTS,
    check_interactions,
    column_mask,
    column_pairs,
    column_readings,
)
from statblitz.hashing._matrix import as_configured, check_dtype, converted, write_matrix


def _is_in_arrow_buffers(column: Any) -> bool:
    return getattr(column.dtype, "storage", "") == "pyarrow" if is_pandas(column) else is_arrow(column)


class FeatureHasher(TransformerMixin, Estimator):
    """Maps named features to the columns of a sparse matrix by a hash, with no vocabulary.

    For dicts, pairs and strings the matrix is that of scikit-learn's ``FeatureHasher``. A pandas, polars or
    Arrow table is read directly, as if each row were a dict: text in column ``city`` is the feature
    ``city=Oslo`` with the value 1, and a number is the feature ``city`` with that value. None, NaN and
    null give no feature; in a table, nor does an empty string.

    Parameters
    ----------
    n_features : int, default=2**20
        The number of columns, below 2**31.
    input_type : {"dict", "pair", "string"}, default="dict"
        Whether a sample is a mapping from names to values, an iterable of (name, value), or an iterable of
        names. A table needs no setting. With "string", a polars or Arrow column of lists is read directly.
    dtype : NumPy type, default=numpy.float64
        Of the result. Sums are made in float64 and then converted.
    alternate_sign : bool, default=True
        Give each feature a sign from its hash, which makes inner products unbiased.
    hash : {"murmur3", "fnv1a", "cantor"}, default="murmur3"
        Cantor's function pairs two numbers; with it, names are hashed by Murmur.
    interactions : None, "all" or list of pairs of fields, default=None
        Adds the product of each two features of a sample, or of each two from the named fields. A field is
        a column's name or position, a key, or the part of a string before its first "=".
    categorical_features : None, "all", or list of names, positions or booleans, default=None
        The columns of a table whose numbers are categories, such as identifiers.
    text_features : None, "all", list of names, positions or booleans, or dict, default=None
        The columns whose text is split into words: each is the feature ``column=word``, with its count as
        the value. A dict gives each column settings of `HashingVectorizer`, among ``analyzer``,
        ``ngram_range``, ``lowercase``, ``strip_accents``, ``stop_words`` and ``binary``. A
        column of long, nearly unique strings must be listed here or as categories, unless this is ``[]``.

    Examples
    --------
    >>> import pandas as pd
    >>> from statblitz.hashing import FeatureHasher
    >>> hasher = FeatureHasher(8)
    >>> hasher.transform([{"city": "Oslo", "age": 30}]).toarray()
    array([[...]])
    >>> table = pd.DataFrame({"city": ["Oslo", None], "age": [30, 41], "os": ["mac", "bsd"]})
    >>> FeatureHasher(interactions="all").transform(table).getnnz(axis=1).tolist()
    [6, 3]
    """

    __metadata_request__transform: ClassVar = {"raw_X": metadata_routing.UNUSED}

    def __init__(
        self,
        n_features: int = 2**20,
        *,
        input_type: str = "dict",
        dtype: Any = np.float64,
        alternate_sign: bool = True,
        hash: str = "murmur3",
        interactions: Any = None,
        categorical_features: Any = None,
        text_features: Any = None,
    ) -> None:
        self.n_features = n_features
        self.input_type = input_type
        self.dtype = dtype
        self.alternate_sign = alternate_sign
        self.hash = hash
        self.interactions = interactions
        self.categorical_features = categorical_features
        self.text_features = text_features

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Check the parameters. There is nothing to learn, and X is not read."""
        self._layout([])
        check_dtype(self.dtype)
        check_choice("input_type", self.input_type, ("dict", "pair", "string"))
        if isinstance(self.categorical_features, str | float):
            column_mask("categorical_features", self.categorical_features, [])
        if isinstance(self.text_features, str | float):
            column_mask("text_features", self.text_features, [])
        return self

    def transform(self, raw_X: Any) -> Any:
        """Hash a table, or an iterable of samples, into a CSR matrix of shape (n_samples, n_features)."""
        self.fit()
        with native_context() as context:
            table = self._as_table(raw_X)
            layout, rows = self._table_rows(table, context) if table else self._sample_rows(raw_X, context)
            if not len(rows):
                raise ValueError("Cannot vectorize empty sequence.")
            matrix = write_matrix(layout, rows, context)
        dtype = check_dtype(self.dtype)
        matrix.data = converted(matrix.data, dtype, dtype != np.float64 or self.interactions is not None)
        return as_configured(matrix)

    def _layout(self, pairs: list[tuple[int, int]]) -> core.Layout:
        return core.Layout(
            core.Scheme[check_choice("hash", self.hash, HASHES)],
            check_int("n_features", self.n_features, 1, MAX_SLOTS),
            check_bool("alternate_sign", self.alternate_sign),
            check_interactions(self.interactions)[0],
            pairs,
            [],
            None,
        )

    def _as_table(self, X: Any) -> Table | None:
        """A frame is a table. Where dicts are expected, so are a matrix and a column of plain values."""
        if is_frame(X) or sp.issparse(X):
            return hashed_table(X)
        if self.input_type != "dict":
            return None
        if isinstance(X, np.ndarray) and X.ndim == 2:
            return hashed_table(X)
        if not (is_pandas(X) or is_arrow(X)) or not hasattr(X, "__len__"):
            return None
        if len(X) and hasattr(next(iter(X.iloc[:1] if is_pandas(X) else X[:1])), "items"):
            return None
        name = getattr(X, "name", None)
        return Columns([name if isinstance(name, str) and name else "x0"], [X], len(X))

    def _table_rows(self, table: Table, context: Context) -> tuple[core.Layout, core.Rows]:
        names = field_names(table)
        layout = self._layout(column_pairs(check_interactions(self.interactions)[1], names))
        readings = column_readings(self.categorical_features, self.text_features, names)
        refuses = may_hide_text(self.text_features)
        return layout, hash_rows(table, names, layout, readings, context, refuses_sentences=refuses).rows

    def _sample_rows(self, samples: Any, context: Context) -> tuple[core.Layout, core.Rows]:
        if not np.iterable(samples):
            raise TypeError(f"raw_X must be a table or an iterable of samples, got {samples!r}.")
        if self.categorical_features is not None:
            raise ValueError(
                "categorical_features applies to tables. In a dict, give a category as a string."
            )
        if declares_text(self.text_features):
            raise ValueError("text_features applies to tables. Pass a frame, or use HashingVectorizer.")
        pairs = check_interactions(self.interactions)[1]
        if not all(isinstance(field, str) for pair in pairs for field in pair):
            raise ValueError("interactions must name fields by strings, unless the input is a table.")
        fields = sorted({field for pair in pairs for field in pair})
        layout = self._layout([(fields.index(a), fields.index(b)) for a, b in pairs])
        if self.input_type == "string" and _is_in_arrow_buffers(samples):
            samples = core_column(samples, "raw_X")
            if len(samples) and not samples.holds_lists:
                raise ValueError("Samples can not be a single string. The column must hold lists of strings.")
        return layout, layout.sample_rows(samples, self.input_type, fields, context)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.string = self.input_type == "string"
        tags.input_tags.dict = self.input_type == "dict"
        tags.requires_fit = False
        return tags
