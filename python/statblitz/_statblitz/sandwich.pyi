from statblitz._base.typing import FloatArray, Matrix
from statblitz._statblitz import Context

def row_sums(
    X: Matrix,
    centres: FloatArray,
    scales: FloatArray,
    weights: FloatArray,
    counts: FloatArray | None,
    products: FloatArray,
    n_terms: int,
    n_fits: int,
    residuals: FloatArray,
    highest_leverage: float,
    with_covariance: bool,
    context: Context,
    /,
) -> FloatArray: ...
