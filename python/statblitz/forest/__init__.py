"""Random forests for arrays, sparse matrices and data frames."""

from statblitz.forest._centered import CenteredForestRegressor
from statblitz.forest._classifier import ForestDiagnostics, RandomForestClassifier
from statblitz.forest._regressor import RandomForestRegressor
from statblitz.forest._tree import ForestTree, TreeArrays

__all__ = [
    "CenteredForestRegressor",
    "ForestDiagnostics",
    "ForestTree",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "TreeArrays",
]
