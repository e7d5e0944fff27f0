"""Type aliases that the families share."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

FloatArray: TypeAlias = NDArray[np.floating[Any]]
IntArray: TypeAlias = NDArray[np.integer[Any]]
BoolArray: TypeAlias = NDArray[np.bool_]
RandomStateLike: TypeAlias = int | np.random.Generator | np.random.RandomState | None

#: An array, a nested list, a data frame or a SciPy sparse matrix, as the user gives it.
MatrixLike: TypeAlias = Any
#: A validated float32 or float64 matrix: a contiguous array or a canonical CSR or CSC matrix.
Matrix: TypeAlias = Any
