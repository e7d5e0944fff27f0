from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray

from statblitz._base.typing import FloatArray, IntArray
from statblitz._statblitz import Context

_Rule: TypeAlias = tuple[bool, float, float, float, float]
_Scaling: TypeAlias = tuple[FloatArray, FloatArray, FloatArray]

SUMMARY_SIZE: int

class Column:
    def __len__(self) -> int: ...
    @property
    def holds_lists(self) -> bool: ...

class Rows:
    def __len__(self) -> int: ...

class Layout:
    def __init__(
        self,
        scheme: int,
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
    def exact_state(self) -> tuple[list[bytes], IntArray]: ...
    def table_rows(
        self,
        columns: list[Column],
        names: list[str],
        categorical: list[bool],
        grow: bool,
        context: Context,
        /,
    ) -> tuple[Rows, list[int]]: ...
    def sample_rows(
        self, samples: Column | Iterable[Any], input_type: str, field_names: list[str], context: Context, /
    ) -> Rows: ...
    def matrix(
        self, rows: Rows, reserve: Callable[[int, int], None], context: Context, /
    ) -> tuple[FloatArray, IntArray, IntArray]: ...
    def learn(
        self,
        rows: Rows,
        targets: FloatArray,
        weights: FloatArray | None,
        logistic: bool,
        rule: _Rule,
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
        /,
    ) -> tuple[float, float, float, int]: ...
    def score(
        self, rows: Rows, table: FloatArray, rule: _Rule, scaling: _Scaling, context: Context, /
    ) -> FloatArray: ...

def column_of_objects(objects: tuple[Any, ...], /) -> Column: ...
def column_of_numbers(values: NDArray[Any], valid: IntArray | None, levels: Column | None, /) -> Column: ...
def column_of_arrow(source: object, /) -> Column | None: ...
def digests(column: Column, digest: int, seed: int, context: Context, /) -> IntArray: ...
def pair_codes(scheme: int, first: IntArray, second: IntArray, /) -> IntArray: ...
