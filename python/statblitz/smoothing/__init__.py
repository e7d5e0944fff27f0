"""Smoothing splines, feature screening and sparse additive models."""

from statblitz.smoothing._adaptive import AdaptiveSmoothingSpline
from statblitz.smoothing._additive import SparseAdditiveRegressor
from statblitz.smoothing._additive_cv import SparseAdditiveRegressorCV
from statblitz.smoothing._bands import ComponentBand
from statblitz.smoothing._screening import FeatureScreening
from statblitz.smoothing._spline import SmoothingSpline
from statblitz.smoothing._steps import StepFunction

__all__ = [
    "AdaptiveSmoothingSpline",
    "ComponentBand",
    "FeatureScreening",
    "SmoothingSpline",
    "SparseAdditiveRegressor",
    "SparseAdditiveRegressorCV",
    "StepFunction",
]
