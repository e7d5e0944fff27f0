from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

from statblitz._base.typing import FloatArray, IntArray
from statblitz._statblitz import Context

#: Centres, scales and bounds.
_Scaling: TypeAlias = tuple[FloatArray, FloatArray, FloatArray]

SUMMARY_SIZE: int
LARGEST_SPARSE_VALUE: float
N_STAGES: int
PAGE_SIZE: int
WORD: int
SPACE: int

class Digest(Enum):
    murmur3_32 = ...
    fnv1a_32 = ...
    fnv1a_64 = ...

class PairHash(Enum):
    murmur3 = ...
    fnv1a = ...
    cantor = ...

class Scheme(Enum):
    murmur3 = ...
    fnv1a = ...
    cantor = ...
    direct = ...
    dictionary = ...

class Unit(Enum):
    word = ...
    char = ...
    char_wb = ...

class Norm(Enum):
    l1 = ...
    l2 = ...

class Page:
    def __init__(self, letters: list[list[int]], casings: list[int], /) -> None: ...

class TextOptions:
    def __init__(
        self,
        pages: dict[int, Page],
        *,
        unit: Unit,
        ngram_range: tuple[int, int],
        short_words: bool,
        lowercase: bool,
        stop_words: list[bytes],
        binary: bool,
        most_tokens: float,
    ) -> None: ...

class OnlineRule:
    def __init__(self, ftrl: bool, rate: float, beta: float, l1: float, l2: float) -> None: ...

class ExactState(NamedTuple):
    tokens: list[bytes]
    pair_keys: IntArray

class TableRows(NamedTuple):
    rows: Rows
    contents: list[int]

class CsrArrays(NamedTuple):
    values: FloatArray
    indices: IntArray
    starts: IntArray

class DualResult(NamedTuple):
    gap: float
    objective: float
    n_iter: int

class Column:
    def __len__(self) -> int: ...
    @property
    def holds_lists(self) -> bool: ...
    def survey(self, label: str, first_row: int, may_be_missing: bool, context: Context, /) -> list[int]: ...
    def looks_like_text(self, context: Context, /) -> bool: ...

class Rows:
    def __len__(self) -> int: ...
    def take(self, rows: IntArray, /) -> Rows: ...

class Layout:
    def __init__(
        self,
        scheme: Scheme,
        size: int,
        alternate_sign: bool,
        all_pairs: bool,
        named_pairs: Sequence[tuple[int, int]],
        tokens: Sequence[bytes],
        pair_keys: IntArray | None,
        /,
    ) -> None: ...
    @property
    def size(self) -> int: ...
    def exact_state(self) -> ExactState: ...
    def table_rows(
        self,
        columns: list[Column],
        names: list[str],
        categorical: list[bool],
        texts: dict[int, TextOptions],
        grow: bool,
        context: Context,
        /,
    ) -> TableRows: ...
    def sparse_rows(self, matrix: Any, /) -> Rows: ...
    def document_matrix(
        self,
        column: Column,
        label: str,
        first_row: int,
        options: TextOptions,
        reserve: Callable[[int, int], None],
        context: Context,
        /,
    ) -> CsrArrays: ...
    def sample_rows(
        self, samples: Column | Iterable[Any], input_type: str, field_names: list[str], context: Context, /
    ) -> Rows: ...
    def matrix(self, rows: Rows, reserve: Callable[[int, int], None], context: Context, /) -> CsrArrays: ...
    def learn(
        self,
        rows: Rows,
        targets: FloatArray,
        weights: FloatArray | None,
        n_classes: int,
        rule: OnlineRule,
        feature_boost: float,
        fit_intercept: bool,
        seed: int | None,
        table: FloatArray,
        stages: FloatArray | None,
        moments: FloatArray,
        numeric: list[int],
        summaries: FloatArray,
        scaling: _Scaling,
        context: Context,
    ) -> None: ...
    def solve_dual(
        self,
        rows: Rows,
        targets: FloatArray,
        weights: FloatArray | None,
        *,
        n_classes: int,
        cost: float,
        fit_intercept: bool,
        tol: float,
        max_iter: int,
        seed: int,
        numeric: list[int],
        scaling: _Scaling,
        table: FloatArray,
        context: Context,
    ) -> DualResult: ...
    def score(
        self,
        rows: Rows,
        table: FloatArray,
        n_classes: int,
        rule: OnlineRule,
        scaling: _Scaling,
        context: Context,
        /,
    ) -> FloatArray: ...

def column_of_objects(objects: tuple[Any, ...], /) -> Column: ...
def column_of_documents(objects: tuple[Any, ...], decode: Callable[[Any, int], str | None], /) -> Column: ...
def normalize_rows(values: NDArray[Any], starts: IntArray, norm: Norm, context: Context, /) -> None: ...
def column_of_numbers(values: NDArray[Any], valid: IntArray | None, levels: Column | None, /) -> Column: ...
def column_of_arrow(source: object, /) -> Column | None: ...
def digests(column: Column, digest: Digest, seed: int, context: Context, /) -> IntArray: ...
def pair_codes(scheme: PairHash, first: IntArray, second: IntArray, /) -> IntArray: ...
