"""Attributes that hold training rows which prediction does not need."""

import inspect
from typing import Any, Generic, TypeVar

from statblitz._storage.pickles import stored

Value = TypeVar("Value")


class DataLeftOutError(ValueError, AttributeError):
    """Also an AttributeError, so that a tool which lists a model's properties passes over it."""


@stored("storage.LeftOut")
class LeftOut:
    """What a saved model holds in place of such an attribute."""


class TrainingData(Generic[Value]):
    """Declares, in a class body, an attribute that `save` leaves out unless it is told to keep data.

    ``after`` names a property that is computed from the rows on first use, and so must be read before.
    """

    def __init__(self, after: str | None = None) -> None:
        self.after = after

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, model: Any, owner: type | None = None) -> Value:
        if model is None:
            return self  # type: ignore[return-value]
        if self._name not in vars(model):
            raise AttributeError(f"{type(model).__name__!r} object has no attribute {self._name!r}")
        if isinstance(value := vars(model)[self._name], LeftOut):
            raise DataLeftOutError(
                f"This needs the training rows, which were left out when this {type(model).__name__} was "
                "saved. Save it with keep_data=True, or fit it again."
            )
        return value

    def __set__(self, model: Any, value: Value) -> None:
        vars(model)[self._name] = value


def state_without_data(model: Any) -> dict[str, Any]:
    declared = {name: inspect.getattr_static(type(model), name, None) for name in vars(model)}
    rows = {name: item for name, item in declared.items() if isinstance(item, TrainingData)}
    for item in rows.values():
        if item.after:
            getattr(model, item.after)
    return model.__getstate__() | {name: LeftOut() for name in rows}
