"""The hashing trick for documents."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from statblitz._base.estimator import Estimator
from statblitz._base.parameters import check_bool, check_choice, check_int, check_type
from statblitz._base.typing import FloatArray, IntArray
from statblitz._base.warnings import warn
from statblitz._input import cells_of, is_frame, is_missing, refuse_dask
from statblitz._runtime.context import native_context
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import Context
from statblitz._statblitz import hashing as core
from statblitz.hashing._analysis import Analysis
from statblitz.hashing._columns import core_column, holds_arrow_text, is_arrow
from statblitz.hashing._layout import MAX_SLOTS
from statblitz.hashing._matrix import as_configured, check_dtype, converted, csr_of, reserve, write_matrix
from statblitz.hashing._text import ANALYZERS, DEFAULT_SETTINGS, check_ngram_range, text_options

_DEFAULT_PATTERN = r"(?u)\b\w\w+\b"
#: The patterns that the core knows, and whether one character makes a word.
_SHORT_WORDS = {
    flag + edge + word + edge: word == r"\w+"
    for flag in ("(?u)", "")
    for edge in (r"\b", "")
    for word in (r"\w+", r"\w\w+", r"\w{2,}")
}
#: How much of an iterator, or of a list of files, is held at once.
_BATCH_DOCUMENTS, _BATCH_CHARACTERS = 2**16, 2**25


class HashingVectorizer(TransformerMixin, Analysis, Estimator, auto_wrap_output_keys=None):
    r"""Maps the words or characters of documents to the columns of a sparse matrix, with no vocabulary.

    The matrix is that of scikit-learn's ``HashingVectorizer``. Documents come as a list or any other
    iterable, or as a pandas, polars or Arrow column, which is read from its buffers.

    Parameters
    ----------
    input : {"content", "filename", "file"}, default="content"
        Whether a document is its text or bytes, the path of a file, or an open file.
    encoding : str, default="utf-8"
        Of documents that are bytes.
    decode_error : {"strict", "ignore", "replace"}, default="strict"
        What to do with bytes that are invalid in that encoding.
    strip_accents : None, "ascii", "unicode" or callable, default=None
        After Unicode's NFKD decomposition, "ascii" drops all that is not ASCII, and "unicode" the marks.
    lowercase : bool, default=True
    preprocessor : callable, default=None
        From a document to its text, in place of ``lowercase`` and ``strip_accents``.
    tokenizer : callable, default=None
        From a text to its words, in place of ``token_pattern``.
    stop_words : None, "english" or list of str, default=None
        Words to leave out before n-grams are formed.
    token_pattern : str, default=r"(?u)\b\w\w+\b"
        What a word is. The core knows the default and ``\w+``; others run in Python's ``re``.
    ngram_range : (int, int), default=(1, 1)
        The shortest and longest runs of words or characters that are tokens.
    analyzer : {"word", "char", "char_wb"} or callable, default="word"
        "char_wb" takes characters within each word, with a space on either side. A callable goes from a
        document to its tokens.
    n_features : int, default=2**20
        The number of columns, below 2**31.
    binary : bool, default=False
        Whether every entry is 1 before the IDF weights and the norm.
    norm : "l2", "l1" or None, default="l2"
        Each row is divided by it.
    alternate_sign : bool, default=True
        Give each token a sign from its hash, which makes inner products unbiased.
    dtype : NumPy type, default=numpy.float64
        Of the result. With a norm or IDF weights, a type that is not a float becomes float64.
    use_idf : bool, default=False
        Multiply each column by ``idf_``, which `fit` and `partial_fit` then learn.

    Attributes
    ----------
    idf_ : ndarray of shape (n_features,)
        With ``use_idf``, ``1 + log((1 + documents) / (1 + documents with an entry in the column))``, as in
        ``TfidfTransformer``.

    Examples
    --------
    >>> from statblitz.hashing import HashingVectorizer
    >>> documents = ["The cat sat.", "The dog saw the cat."]
    >>> HashingVectorizer(ngram_range=(1, 2)).transform(documents).getnnz(axis=1).tolist()
    [5, 8]
    >>> weighted = HashingVectorizer(use_idf=True, alternate_sign=False, norm=None).fit(iter(documents))
    >>> sorted(weighted.transform(["the dog"]).data.round(2).tolist())
    [1.0, 1.41]
    """

    _resolves_column_names = False  # there is no table
    #: With ``use_idf``: the documents that have an entry in each column, and all of them.
    _frequencies: IntArray
    _n_documents: int

    def __init__(
        self,
        *,
        input: str = "content",
        encoding: str = "utf-8",
        decode_error: str = "strict",
        strip_accents: Any = None,
        lowercase: bool = True,
        preprocessor: Callable[[Any], str] | None = None,
        tokenizer: Callable[[str], Any] | None = None,
        stop_words: Any = None,
        token_pattern: str | None = _DEFAULT_PATTERN,
        ngram_range: tuple[int, int] = (1, 1),
        analyzer: Any = "word",
        n_features: int = 2**20,
        binary: bool = False,
        norm: str | None = "l2",
        alternate_sign: bool = True,
        dtype: Any = np.float64,
        use_idf: bool = False,
    ) -> None:
        self.input = input
        self.encoding = encoding
        self.decode_error = decode_error
        self.strip_accents = strip_accents
        self.lowercase = lowercase
        self.preprocessor = preprocessor
        self.tokenizer = tokenizer
        self.stop_words = stop_words
        self.token_pattern = token_pattern
        self.ngram_range = ngram_range
        self.analyzer = analyzer
        self.n_features = n_features
        self.binary = binary
        self.norm = norm
        self.alternate_sign = alternate_sign
        self.dtype = dtype
        self.use_idf = use_idf

    def fit(self, X: Any, y: Any = None) -> Self:
        """With ``use_idf``, learn the weights from scratch. Otherwise check the parameters; X is not read."""
        self._check(X, warns=True)
        self._learn(self._counts(X), resume=False)
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """With ``use_idf``, add these documents to those that the weights count."""
        self._check(X, warns=False)
        self._learn(self._counts(X), resume=True)
        return self

    def transform(self, X: Any) -> Any:
        """Hash the documents into a CSR matrix of shape (n_documents, n_features)."""
        self._check(X, warns=False)
        if self.use_idf:
            check_is_fitted(self)
        return self._weighted(list(self._counts(X)))

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit` and `transform`, which reads the documents once."""
        self._check(X, warns=True)
        parts = list(self._counts(X))
        self._learn(iter(parts), resume=False)
        return self._weighted(parts)

    @property
    def idf_(self) -> FloatArray:
        if not hasattr(self, "_frequencies"):
            raise AttributeError("idf_ needs use_idf=True and a call of fit.")
        return self._idf(slice(None))

    def _idf(self, columns: Any) -> FloatArray:
        return 1 + np.log((1 + self._n_documents) / (1 + self._frequencies[columns]))

    def _learn(self, parts: Iterator[Any], resume: bool) -> None:
        if not self.use_idf:
            for name in () if resume else ("_frequencies", "_n_documents"):
                self.__dict__.pop(name, None)
            return
        require_memory(24 * self.n_features, "The table of IDF weights", "Lower n_features.")
        if resume and hasattr(self, "_frequencies"):
            self._require_fitted_size()
            frequencies, n_documents = self._frequencies.copy(), self._n_documents
        else:
            frequencies, n_documents = np.zeros(self.n_features, np.int64), 0
        for part in parts:
            np.add.at(frequencies, part.indices, 1)
            n_documents += part.shape[0]
        if not n_documents:
            raise ValueError("Cannot vectorize empty sequence.")
        self._frequencies, self._n_documents = frequencies, n_documents

    def _require_fitted_size(self) -> None:
        if len(self._frequencies) != self.n_features:
            raise ValueError("n_features has changed since the weights were learnt; call fit to start again.")

    def _weighted(self, parts: list[Any]) -> Any:
        if not sum(part.shape[0] for part in parts):
            raise ValueError("Cannot vectorize empty sequence.")
        matrix = parts[0] if len(parts) == 1 else sp.vstack(parts, format="csr")
        if self.binary:
            matrix.data.fill(1)
        dtype = check_dtype(self.dtype)
        if (self.norm or self.use_idf) and dtype != np.float32:
            dtype = np.dtype(np.float64)
        matrix.data = converted(matrix.data, dtype, may_overflow=False)
        if self.use_idf:
            self._require_fitted_size()
            is_small = matrix.nnz < self.n_features
            matrix.data *= self._idf(matrix.indices) if is_small else self.idf_.take(matrix.indices)
        if self.norm:
            with native_context() as context:
                core.normalize_rows(matrix.data, matrix.indptr, core.Norm[self.norm], context)
        return as_configured(matrix)

    def _check(self, X: Any, warns: bool) -> None:
        refuse_dask(X, "X")
        if isinstance(X, str | bytes):
            raise ValueError("Iterable over raw text documents expected, string object received.")
        if is_frame(X) or isinstance(X, Mapping) or sp.issparse(X):
            raise ValueError(
                "X must hold documents, but is a table or a mapping. Pass its column of text, or use "
                "FeatureHasher(text_features=...). In a ColumnTransformer, name the column without a list."
            )
        check_choice("input", self.input, ("content", "filename", "file"))
        check_type("encoding", self.encoding, str, "the name of an encoding")
        check_choice("decode_error", self.decode_error, ("strict", "ignore", "replace"))
        check_choice("norm", self.norm, (None, "l1", "l2"))
        check_int("n_features", self.n_features, 1, MAX_SLOTS)
        check_dtype(self.dtype)
        for name in ("lowercase", "binary", "alternate_sign", "use_idf"):
            check_bool(name, getattr(self, name))
        for name in ("preprocessor", "tokenizer"):
            check_type(name, getattr(self, name), Callable | None, "a function or None")
        self.build_analyzer()
        if warns:
            self._warn_of_unused_settings()
            self._warn_of_stop_words_that_never_match()

    def _warn_of_unused_settings(self) -> None:
        is_custom, by_word = callable(self.analyzer), self.analyzer == "word"
        has_tokenizer, has_pattern = self.tokenizer is not None, self.token_pattern is not None
        for name, is_unused, reason in [
            ("token_pattern", has_tokenizer and has_pattern, "'tokenizer' is not None"),
            ("preprocessor", is_custom and self.preprocessor is not None, "'analyzer' is callable"),
            ("ngram_range", is_custom and self.ngram_range not in ((1, 1), None), "'analyzer' is callable"),
            ("stop_words", not by_word and self.stop_words is not None, "'analyzer' != 'word'"),
            (
                "token_pattern",
                not by_word and self.token_pattern not in (None, _DEFAULT_PATTERN),
                "'analyzer' != 'word'",
            ),
            ("tokenizer", not by_word and has_tokenizer, "'analyzer' != 'word'"),
        ]:
            if is_unused:
                warn(f"The parameter {name!r} will not be used since {reason}.")

    def _overrides(self, *methods: str) -> bool:
        return any(
            getattr(getattr(self, name), "__func__", None) is not getattr(Analysis, name) for name in methods
        )

    def _counts(self, X: Any) -> Iterator[Any]:
        """The signed counts of one batch of documents after another."""
        layout = core.Layout(core.Scheme.murmur3, self.n_features, self.alternate_sign, False, [], [], None)
        by_word = self.analyzer == "word"
        in_core = self.analyzer in ANALYZERS and not self._overrides("build_analyzer")
        if by_word and (self.tokenizer is not None or self.token_pattern not in _SHORT_WORDS):
            in_core = False
        with native_context() as context:
            if in_core and not (by_word and self._overrides("build_tokenizer")):
                yield from self._counts_in_core(X, layout, context)
                return
            token_lists, start = self._token_lists(X), 0
            for first in token_lists:
                batch = itertools.chain([first], itertools.islice(token_lists, _BATCH_DOCUMENTS - 1))
                try:
                    rows = layout.sample_rows(batch, "string", [], context)
                except UnicodeEncodeError as error:
                    error.reason += f", counting from row {start} of X" * (start > 0)
                    raise
                yield write_matrix(layout, rows, context)
                start += len(rows)

    def _token_lists(self, X: Any) -> Iterator[Any]:
        self._check(X, warns=False)
        analyze = self.build_analyzer()
        return (_apply(analyze, document, row) for row, document in enumerate(_documents(X)))

    def _counts_in_core(self, X: Any, layout: core.Layout, context: Context) -> Iterator[Any]:
        is_prepared = (
            self.preprocessor is not None
            or callable(self.strip_accents)
            or self._overrides("build_preprocessor")
        )
        settings = DEFAULT_SETTINGS | {
            "analyzer": self.analyzer,
            "ngram_range": check_ngram_range(self.ngram_range),
            "lowercase": bool(self.lowercase) and not is_prepared,
            "strip_accents": None if is_prepared else self.strip_accents,
            "stop_words": self.get_stop_words() if self.analyzer == "word" else None,
        }
        steps: list[Any] = [self.decode, self.build_preprocessor()] if is_prepared else [self.decode]
        read = functools.partial(_text_of, steps)
        is_plain = self.input == "content" and not is_prepared and not self._overrides("decode")
        if is_plain and holds_arrow_text(X):
            columns: Any = [core_column(X, "X")]
        elif is_plain and hasattr(X, "__len__"):
            columns = [core.column_of_documents(tuple(_documents(X)), read)]
        else:
            texts = (read(document, row) for row, document in enumerate(_documents(X)))
            columns = (core.column_of_documents(batch, read) for batch in _batches(texts))
        row, short_words = 0, _SHORT_WORDS.get(self.token_pattern, False)
        for column in columns:
            options = text_options(settings, column.survey("X", row, False, context), short_words)
            yield csr_of(layout.document_matrix(column, "X", row, options, reserve, context), layout)
            row += len(column)

    def __sklearn_is_fitted__(self) -> bool:
        return not self.use_idf or hasattr(self, "_frequencies")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.string = True
        tags.requires_fit = self.use_idf is True
        return tags


def _documents(X: Any) -> Any:
    if not np.iterable(X):
        raise TypeError(f"X must be an iterable of documents, got {X!r}.")
    return cells_of(X) if is_arrow(X) or (isinstance(X, np.ndarray) and X.ndim == 1) else X


def _apply(step: Callable[[Any], Any], document: Any, row: int) -> Any:
    may_be_missing = document is None or isinstance(document, float) or type(document).__name__ == "NAType"
    if may_be_missing and is_missing(document):
        raise ValueError(f"X has a missing document in row {row}. Drop it, or fill it with an empty string.")
    try:
        return step(document)
    except UnicodeDecodeError as error:
        error.reason += f", in row {row} of X. Set encoding or decode_error"
        raise


def _text_of(steps: list[Callable[[Any], Any]], document: Any, row: int) -> str:
    for step in steps:
        document = _apply(step, document, row)
    if not isinstance(document, str):
        raise TypeError(f"The document in row {row} of X is of type {type(document).__name__}, not text.")
    return document


def _batches(texts: Iterator[str]) -> Iterator[tuple[str, ...]]:
    batch, size = [], 0
    for text in texts:
        batch.append(text)
        size += len(text)
        if len(batch) == _BATCH_DOCUMENTS or size >= _BATCH_CHARACTERS:
            yield tuple(batch)
            batch, size = [], 0
    if batch:
        yield tuple(batch)
