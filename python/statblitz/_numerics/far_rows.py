"""Rows with an entry so large that it drowns the rest of its column, such as a code for a missing value."""

import numpy as np
import scipy.sparse as sp

from statblitz._base.typing import BoolArray, FloatArray, Matrix

_BLOCKS, _FAR = 8, 1e5


def has_far_mean(X: Matrix, means: FloatArray) -> bool:
    """A sign of far rows that takes no pass over X: a mean dwarfs the entries at the start or at the end."""
    ends = (X.data[:64], X.data[-64:]) if sp.issparse(X) else (X[:_BLOCKS], X[-_BLOCKS:])
    usual = np.minimum(*(np.abs(end).max(axis=0, initial=0) for end in ends))
    return bool(((np.abs(means) / 100 > usual) & (usual > 0)).any())


def far_rows(X: Matrix) -> BoolArray:
    """A column's usual size is its least maximum over several blocks of rows, which few rows cannot move."""
    sizes = sp.csr_array(abs(X)) if sp.issparse(X) else np.abs(X)
    maxima = [sizes[k::_BLOCKS].max(axis=0) for k in range(min(_BLOCKS, X.shape[0]))]
    table = np.vstack([each.toarray() if sp.issparse(each) else each for each in maxima])
    usual = table.min(axis=0, where=table > 0, initial=np.inf)
    return sizes @ (1 / usual) > _FAR + X.shape[1]
