"""Standard errors of means of log densities, which a few odd rows can decide.

A sample that lacks those rows has both a mean that is too good and a spread that is too small.
"""

import numpy as np

from statblitz._base.typing import FloatArray

#: A normal law's own log density has the root of 8, and most samples of it have less than this.
USUAL_SKEWNESS = 3.2
#: Set by simulation, for a coverage of over 90% of the mean square of 300 draws from Student's t on 3 degrees
#: of freedom, which has no finite variance.
_SLOPE, _MOST_WIDENING = 9.0, 4.0


def skewness(values: FloatArray, counts: FloatArray | None = None) -> float:
    """Its absolute value; 0 if the values are equal."""
    offsets = values - np.average(values, weights=counts)
    offsets = offsets / (np.abs(offsets).max() or 1)
    second, third = (np.average(offsets**power, weights=counts) for power in (2, 3))
    return float(abs(third) / second**1.5) if second else 0.0


def tail_widening(found: float, n: float, usual: float = USUAL_SKEWNESS) -> float:
    """The factor for the standard error of n values. Skewness beyond the usual shows a heavy tail."""
    return min(1 + _SLOPE * max(found - usual, 0) / n**0.5, _MOST_WIDENING)
