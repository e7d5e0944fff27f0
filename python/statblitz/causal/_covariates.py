"""What a user's model gets as X: the frame if it may go by the columns' names, and otherwise numbers."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.preprocessing import FunctionTransformer

from statblitz._base.typing import FloatArray
from statblitz._input import as_table, fitted_columns, is_frame, is_pandas, take_rows


def _parts(value: Any) -> Iterator[Any]:
    """An estimator, and all that its parameters hold."""
    yield value
    if hasattr(value, "get_params") and not isinstance(value, type):
        value = list(value.get_params(deep=False).values())
    elif isinstance(value, Mapping) or is_pandas(value):
        value = list(value.items())
    for part in value if isinstance(value, list | tuple) else ():
        yield from _parts(part)


def mentions(model: Any, names: set[Any]) -> bool:
    return any(isinstance(part, str) and part in names for part in _parts(model))


def may_go_by_name(model: Any, names: list[Any]) -> bool:
    """A plain model of ours or of scikit-learn does not, and would take a category's code for an amount."""
    return mentions(model, set(names)) or any(
        isinstance(part, ColumnTransformer | FunctionTransformer)
        or type(part).__name__.endswith("Encoder")
        or type(part).__module__.partition(".")[0] not in ("sklearn", "statblitz")
        for part in _parts(model)
        if hasattr(part, "fit")
    )


def fitted_frame(estimator: Any, X: Any) -> Any:
    """New rows without the columns of the fit's outcome and treatment, if they are a frame."""
    return (
        fitted_columns(estimator, X).native()
        if is_frame(X) and hasattr(estimator, "feature_names_in_")
        else None
    )


@dataclass(frozen=True)
class Covariates:
    """The same rows in both forms. The frame is put together only if a model takes it."""

    numbers: FloatArray
    names: list[Any]
    frame: Callable[[], Any] | None = None

    @classmethod
    def of(cls, numbers: FloatArray, X: Any = None) -> Self:
        names = as_table(X).names if is_frame(X) else None
        return cls(numbers, names, lambda: X) if names else cls(numbers, [])

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Any) -> "Covariates":
        whole = self.frame
        part = whole and (lambda: take_rows(whole(), np.arange(len(self))[rows]))
        return Covariates(self.numbers[rows], self.names, part)

    def beside(self, first: dict[str, Any], last: dict[str, Any] | None = None) -> "Covariates":
        """With numeric columns before and after."""
        before, after = (
            {name: np.broadcast_to(values, len(self)).astype(float) for name, values in side.items()}
            for side in (first, last or {})
        )
        names = [*before, *self.names, *after]
        whole: Any = self.frame

        def joined() -> Any:
            frame = nw.from_native(whole(), eager_only=True)
            added = [nw.new_series(*item, backend=frame.implementation) for item in (before | after).items()]
            frame = nw.maybe_reset_index(frame).with_columns(added)
            return frame.select(names).to_native()

        numbers = np.column_stack([*before.values(), self.numbers, *after.values()])
        return Covariates(numbers, names, whole and joined)
