"""The settings of a network's training, which can be checked without PyTorch."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from statblitz._base.parameters import ParameterTypeError, check_int


def check_hidden_sizes(sizes: Any, widest: int = 2**62) -> list[int]:
    if isinstance(sizes, str) or not np.iterable(sizes):
        raise ParameterTypeError(f"hidden_sizes must be a list of integers, got {sizes!r}.")
    return [check_int("hidden_sizes", size, 1, widest) for size in sizes]


@dataclass(frozen=True)
class Schedule:
    n_epochs: int
    batch_size: int
    learning_rate: float
    #: Of the progress bar, if one is wanted.
    label: str | None
