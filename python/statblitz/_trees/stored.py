"""The stored form of trees, which docs/forest.md describes."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Trees: TypeAlias = dict[str, NDArray[Any]]

MOST_TREES = 10**7
#: The bits of a split's ``flags``.
MISSING_GOES_LEFT, CATEGORICAL = 1, 2
