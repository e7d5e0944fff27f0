from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

from statblitz._base.typing import FloatArray, IntArray
from statblitz._statblitz import Context

#: Centres, scales and bounds.
_Scaling: TypeAlias = tuple[FloatArray, FloatArray, FloatArray]

SUMMARY_SIZE: int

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
    intercept: float
    gap: float
    objective: float
    n_iter: int

class Column:
    def __len__(self) -> int: ...
    @property
    def holds_lists(self) -> bool: ...

class Rows:
    def __len__(self) -> int: ...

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
        grow: bool,
        context: Context,
        /,
    ) -> TableRows: ...
    def sample_rows(
        self, samples: Column | Iterable[Any], input_type: str, field_names: list[str], context: Context, /
    ) -> Rows: ...
    def matrix(self, rows: Rows, reserve: Callable[[int, int], None], context: Context, /) -> CsrArrays: ...
    def learn(
        self,
        rows: Rows,
        targets: FloatArray,
        weights: FloatArray | None,
        logistic: bool,
        rule: OnlineRule,
        feature_boost: float,
        fit_intercept: bool,
        seed: int | None,
        table: FloatArray,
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
        logistic: bool,
        cost: float,
        fit_intercept: bool,
        tol: float,
        max_iter: int,
        seed: int,
        numeric: list[int],
        scaling: _Scaling,
        coef: FloatArray,
        context: Context,
    ) -> DualResult: ...
    def score(
        self, rows: Rows, table: FloatArray, rule: OnlineRule, scaling: _Scaling, context: Context, /
    ) -> FloatArray: ...

def column_of_objects(objects: tuple[Any, ...], /) -> Column: ...
def column_of_numbers(values: NDArray[Any], valid: IntArray | None, levels: Column | None, /) -> Column: ...
def column_of_arrow(source: object, /) -> Column | None: ...
def digests(column: Column, digest: Digest, seed: int, context: Context, /) -> IntArray: ...
def pair_codes(scheme: PairHash, first: IntArray, second: IntArray, /) -> IntArray: ...
