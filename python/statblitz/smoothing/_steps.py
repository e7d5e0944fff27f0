"""Piecewise constant functions of x."""

import numpy as np
from numpy.typing import ArrayLike

from statblitz._base.typing import FloatArray
from statblitz._input import check_vector
from statblitz._storage import Versioned


class StepFunction(Versioned):
    """A piecewise constant function, for the ``rho`` and ``sigma`` of `AdaptiveSmoothingSpline`.

    Parameters
    ----------
    breaks : array of shape (k,)
        Increasing. A break belongs to the piece on its right.
    values : array of shape (k + 1,)

    Examples
    --------
    >>> from statblitz.smoothing import StepFunction
    >>> StepFunction([0.5], [1, 100])([0.2, 0.5, 9])
    array([  1., 100., 100.])
    """

    def __init__(self, breaks: ArrayLike, values: ArrayLike) -> None:
        self.breaks = check_vector(breaks, "breaks").copy()
        self.values = check_vector(values, "values", len(self.breaks) + 1).copy()
        if (np.diff(self.breaks) <= 0).any():
            raise ValueError("breaks must increase.")

    def __call__(self, x: ArrayLike) -> FloatArray:
        return self.values[np.searchsorted(self.breaks, np.asarray(x, np.float64), side="right")]

    def __repr__(self) -> str:
        breaks, values = (
            np.array2string(part, precision=4, separator=", ") for part in (self.breaks, self.values)
        )
        return f"StepFunction({breaks}, {values})"
