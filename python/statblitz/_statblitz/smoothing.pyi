from enum import Enum
from typing import NamedTuple

from statblitz._base.typing import FloatArray, IntArray
from statblitz._statblitz import Context

class Score(Enum):
    pearson = ...
    spline = ...
    sirs = ...
    dcor = ...
    hsic = ...

class SplineArrays:
    def __init__(
        self, order: int, gaps: FloatArray, rho: FloatArray, weights: FloatArray, y: FloatArray
    ) -> None: ...

class AdditiveArrays:
    def __init__(self, basis: FloatArray, starts: IntArray, stiffness: FloatArray, y: FloatArray) -> None: ...

class SplineFit(NamedTuple):
    derivatives: FloatArray
    terms: FloatArray
    variances: FloatArray
    roughness: FloatArray
    df: FloatArray
    objective: float
    log_determinant: float

class AdditiveResult(NamedTuple):
    theta: FloatArray
    gap: float
    mean_square: float
    n_iter: int

def score_penalties(problem: SplineArrays, penalties: FloatArray, context: Context, /) -> FloatArray: ...
def fit_spline(problem: SplineArrays, penalty: float, context: Context, /) -> SplineFit: ...
def place_knots(sorted_columns: FloatArray, count: int, /) -> FloatArray: ...
def natural_bases(columns: FloatArray, knots: FloatArray, context: Context, /) -> FloatArray: ...
def screen(
    X: FloatArray, transposed: bool, y: FloatArray, score: Score, spline_df: int, context: Context, /
) -> FloatArray: ...
def largest_alpha(problem: AdditiveArrays, context: Context, /) -> float: ...
def solve_additive(
    problem: AdditiveArrays, theta: FloatArray, alpha: float, tol: float, max_iter: int, context: Context, /
) -> AdditiveResult: ...
