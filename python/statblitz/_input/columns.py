"""One column of any library, as numbers or as codes of its distinct values."""

import numbers
import sys
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from statblitz._base.parameters import ParameterTypeError
from statblitz._base.typing import BoolArray, FloatArray, IntArray
from statblitz._input.times import DATE, DURATION, microseconds, time_of

NUMBER, TEXT, CATEGORY = "numbers", "text", "categories"


class Column(NamedTuple):
    kind: str
    #: Numbers, or microseconds; for text and categories, positions in ``labels``.
    values: NDArray[Any]
    #: The cells that are missing, beside those that are NaN.
    missing: BoolArray | None = None
    labels: list[Any] | None = None
    unit: str | None = None
    zone: str | None = None

    def gaps(self) -> BoolArray:
        nan = self.values != self.values
        return nan if self.missing is None else nan | self.missing

    def numbers(self) -> FloatArray:
        return self.values if self.missing is None else np.where(self.missing, np.nan, self.values)

    def coded(self) -> tuple[IntArray, list[Any]]:
        """Each cell's position among the distinct values, or -1 if it is missing; and those values."""
        if self.labels is not None:
            return self.values, self.labels
        present, codes = ~self.gaps(), np.full(len(self.values), -1)
        distinct, codes[present] = np.unique(self.values[present], return_inverse=True)
        return codes, distinct.tolist()


def is_pandas(data: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.Series | pandas.DataFrame)


def is_missing(cell: Any) -> bool:
    """NaN and NaT differ from themselves, and pandas' NA does not answer with a bool."""
    same = cell is not None and cell == cell
    return same is not True and same is not np.True_


def is_number(cell: Any) -> bool:
    return isinstance(cell, numbers.Number | np.bool_) and not isinstance(cell, complex | np.timedelta64)


def cells_of(column: Any) -> list[Any]:
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(column, method):
            return getattr(column, method)()
    return list(column)


def _coded(kind: str, codes: IntArray, labels: list[Any]) -> Column:
    return Column(kind, codes, codes < 0, labels)


def of_distinct(codes: IntArray, labels: list[Any], what: str) -> Column:
    """Of cells with no declared type, whose values decide the kind. A code of -1 is missing."""
    if labels and all(type(label) is str for label in labels):
        return _coded(TEXT, codes, labels)
    present = np.array([not is_missing(label) for label in labels], bool)
    codes = np.append(np.where(present, present.cumsum() - 1, -1), -1)[codes]
    labels = [label for label, kept in zip(labels, present, strict=True) if kept]
    if any(isinstance(label, complex | np.complexfloating) for label in labels):
        raise ValueError(f"Complex data not supported: {what} must be real.")
    if all(map(is_number, labels)):
        values = np.array([*labels, 0])
        return Column(NUMBER, (values.astype(float) if values.dtype == object else values)[codes], codes < 0)
    times = [time for label in labels if (time := time_of(label))]
    if not times:
        return _coded(TEXT, codes, labels)
    if len(times) < len(labels) or len({(time.kind, time.zone is None) for time in times}) > 1:
        other = next((label for label in labels if not time_of(label)), None)
        found = "times of other kinds, or with and without a time zone" if other is None else repr(other)
        raise ValueError(f"{what} mixes {times[0].kind} with {found}. Give it one type.")
    values = np.array([*(time.microseconds for time in times), np.nan])
    return Column(times[0].kind, values[codes], None, None, "us", times[0].zone)


def _of_cells(cells: list[Any], what: str) -> Column:
    if set(map(type, cells)) <= {float, int, bool} and (values := np.array(cells)).dtype != object:
        return Column(NUMBER, values)
    places: dict[Any, int] = {}
    try:
        codes = [places.setdefault(cell, len(places)) for cell in cells]
    except TypeError as error:
        raise ParameterTypeError(
            f"{what} holds values that cannot be categories ({error}). Each cell of an argument must be a "
            "string, a time or a number: give each part a column of its own."
        ) from error
    return of_distinct(np.array(codes, np.intp), list(places), what)


def _of_array(values: NDArray[Any], what: str, zone: Any = None) -> Column:
    if values.ndim != 1:
        raise ValueError(f"{what} must hold one value for each row, got shape {values.shape}.")
    if values.dtype.kind in "biuf":
        return Column(NUMBER, values)
    if values.dtype.kind in "mM":
        kind, unit = DATE if values.dtype.kind == "M" else DURATION, np.datetime_data(values.dtype)[0]
        return Column(kind, microseconds(values), None, None, unit, zone and str(zone))
    return _of_cells(values.tolist(), what)


def _of_categories(codes: IntArray, categories: Any, all_levels: bool) -> Column:
    if not all_levels and len(categories) > len(codes):
        used, places = np.unique(codes, return_inverse=True)
        codes, categories = places - np.sum(used < 0), categories.take(used[used >= 0])
    return _coded(CATEGORY, codes, cells_of(categories))


def _of_pandas(series: Any, what: str, all_levels: bool) -> Column:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _of_array(series.to_numpy(), what)
    array = series.array
    if dtype.name == "category":
        return _of_categories(array.codes, array.categories, all_levels)
    if hasattr(dtype, "pyarrow_dtype"):
        return _of_arrow(array.__arrow_array__(), what, all_levels)
    if dtype.kind == "M":
        return _of_array(array.tz_convert(None).to_numpy(), what, dtype.tz)
    if dtype.name.startswith("period"):
        return _of_array(array.to_timestamp().to_numpy(), what)
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        return Column(NUMBER, array.to_numpy(dtype.numpy_dtype, na_value=dtype.type(0)), array.isna())
    try:
        codes, distinct = series.factorize()
    except TypeError:
        return _of_cells(series.tolist(), what)  # raises the error that names the column
    return of_distinct(codes, distinct.tolist(), what)


def _of_arrow(column: Any, what: str, all_levels: bool) -> Column:
    """Narwhals does not read dictionaries, views or extension types."""
    pa = sys.modules["pyarrow"]
    column = pa.chunked_array([column]) if isinstance(column, pa.Array) else column
    if isinstance(column.type, pa.BaseExtensionType):
        is_of_pandas = column.type.extension_name.startswith("pandas.")
        return read_column(column.to_pandas() if is_of_pandas else column.to_pylist(), what)
    if pa.types.is_dictionary(column.type):
        if column.type.value_type == pa.string_view():
            column = column.cast(pa.dictionary(column.type.index_type, pa.large_string()))
        joined = column.combine_chunks()
        codes = joined.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        if joined.dictionary.null_count:
            return _of_cells(column.to_pylist(), what)
        is_of_pandas = getattr(joined.dictionary.type, "extension_name", "").startswith("pandas.")
        return _of_categories(
            codes, joined.dictionary.to_pandas() if is_of_pandas else joined.dictionary, all_levels
        )
    if column.type in (pa.string(), pa.large_string(), pa.string_view()):
        return _of_arrow(column.cast(pa.large_string()).dictionary_encode(), what, True)._replace(kind=TEXT)
    return _of_series(nw.from_native(column, series_only=True), what, all_levels)


def _of_series(series: Any, what: str, all_levels: bool) -> Column:
    dtype = series.dtype
    if dtype in (nw.Datetime, nw.Date, nw.Duration):
        return _of_array(series.to_numpy(), what, getattr(dtype, "time_zone", None))
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        text = series.cast(nw.String)
        codes = text.rank("dense").cast(nw.Int64).fill_null(0).to_numpy() - 1
        labels = text.drop_nulls().unique().sort().to_list()
        if dtype == nw.Enum and all_levels:
            places = {label: place for place, label in enumerate(dtype.categories)}
            codes, labels = np.array([*map(places.get, labels), -1])[codes], list(places)
        return _coded(TEXT if dtype == nw.String else CATEGORY, codes, labels)
    if dtype == nw.Unknown and "Extension" in (name := str(getattr(series.to_native(), "dtype", ""))):
        if "'pandas." in name:
            return read_column(series.to_native().to_arrow(), what)
        raise TypeError(f"{what} has the type {name}, whose meaning is not known. Convert it.")
    if not (dtype.is_integer() or dtype.is_float() or dtype == nw.Boolean):
        return _of_cells(series.to_list(), what)
    if not series.null_count():
        return Column(NUMBER, series.to_numpy())
    missing, present = series.is_null().to_numpy(), series.drop_nulls().to_numpy()
    values = np.zeros(len(series), present.dtype)
    values[~missing] = present
    return Column(NUMBER, values, missing)


def read_column(column: Any, what: str, all_levels: bool = False) -> Column:
    """``what`` names it in errors. Unused declared levels may be left out unless ``all_levels``."""
    if np.ma.is_masked(column):
        raise ValueError(f"{what} has masked entries. Drop them, or fill them with its method filled.")
    if isinstance(column, np.ndarray):
        return _of_array(np.asarray(column), what)
    if isinstance(column, list | tuple | range):
        return _of_cells(list(column), what)
    library = type(column).__module__.partition(".")[0]
    if library == "pandas" or is_pandas(column):
        series = column if is_pandas(column) else sys.modules["pandas"].Series(column)
        return _of_pandas(series, what, all_levels)
    if library == "pyarrow":
        return _of_arrow(column, what, all_levels)
    series = nw.from_native(column, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return _of_series(series, what, all_levels)
    return _of_array(np.asarray(column), what)
