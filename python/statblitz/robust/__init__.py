"""Robust regression: M, GM, S and MM estimators, LMS and LTS, and measures of any regressor's robustness."""

from statblitz._storage import publish
from statblitz.robust._influence import breakdown_point, sensitivity_curve
from statblitz.robust._m import GMEstimator, MEstimator
from statblitz.robust._s import MMEstimator, SEstimator
from statblitz.robust._trimmed import LeastMedianSquares, LeastTrimmedSquares

__all__ = [
    "GMEstimator",
    "LeastMedianSquares",
    "LeastTrimmedSquares",
    "MEstimator",
    "MMEstimator",
    "SEstimator",
    "breakdown_point",
    "sensitivity_curve",
]
publish(__name__)
