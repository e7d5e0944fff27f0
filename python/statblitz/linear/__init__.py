"""Linear models: least squares, the Lasso and subset selection, likelihoods, and support vector machines."""

from statblitz._coefficients import CoefficientTable
from statblitz._storage import publish
from statblitz.linear._best_subset import BestSubset
from statblitz.linear._bounds import (
    iht_error_bound,
    lasso_oracle_bound,
    lasso_penalty,
    prediction_error,
    span_distance,
)
from statblitz.linear._constrained import ConstrainedLeastSquares, TradeoffCurve, tradeoff_curve
from statblitz.linear._cross_validation import ElasticNetCV, LassoCV
from statblitz.linear._dantzig import DantzigSelector
from statblitz.linear._eigenvalues import restricted_eigenvalue, sparse_eigenvalues
from statblitz.linear._elastic_net import ElasticNet, Lasso
from statblitz.linear._greedy import ForwardStepwise, OrthogonalMatchingPursuit
from statblitz.linear._hard_thresholding import IterativeHardThresholding, hard_threshold
from statblitz.linear._linear_regression import LinearRegression
from statblitz.linear._linear_svm import LinearSVM
from statblitz.linear._logistic import LogisticRegression, logistic_path
from statblitz.linear._logistic_cv import LogisticRegressionCV
from statblitz.linear._map import MAPRegression
from statblitz.linear._path import enet_path, lasso_path
from statblitz.linear._plots import plot_path
from statblitz.linear._ridge import Ridge, RidgeCV
from statblitz.linear._svc import SVC

__all__ = [
    "SVC",
    "BestSubset",
    "CoefficientTable",
    "ConstrainedLeastSquares",
    "DantzigSelector",
    "ElasticNet",
    "ElasticNetCV",
    "ForwardStepwise",
    "IterativeHardThresholding",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LinearSVM",
    "LogisticRegression",
    "LogisticRegressionCV",
    "MAPRegression",
    "OrthogonalMatchingPursuit",
    "Ridge",
    "RidgeCV",
    "TradeoffCurve",
    "enet_path",
    "hard_threshold",
    "iht_error_bound",
    "lasso_oracle_bound",
    "lasso_path",
    "lasso_penalty",
    "logistic_path",
    "plot_path",
    "prediction_error",
    "restricted_eigenvalue",
    "span_distance",
    "sparse_eigenvalues",
    "tradeoff_curve",
]
publish(__name__)
