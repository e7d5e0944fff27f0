"""The test of all slopes of least squares.

Under uneven noise it divides the explained squares y'Py by an estimate of their null mean tr(P S), for the
noise's variances S, as Brown and Forsythe (1974) do for groups. Their first degrees of freedom,
tr(P S)^2 / tr(P S P S), get the bound tr(P S^2), which takes one pass.

A few noisy rows can look quiet by chance, and then the others lend them degrees of freedom that they lack. So
the p-value is at least that of the fit's own t test, as if the fitted values had been a column chosen
beforehand. That test's degrees of freedom come from the rows that carry the fit, and not from their
residuals.

Rows of leverage 1 take no part, since their noise cannot be measured.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from statblitz._base.coefficients import pvalue_text
from statblitz._base.typing import FloatArray


class FTest(NamedTuple):
    statistic: float
    first_df: float
    second_df: float
    #: That of the fit's own t test.
    least_pvalue: float = 0.0

    @property
    def pvalue(self) -> float:
        return float(np.maximum(fdtrc(self.first_df, self.second_df, self.statistic), self.least_pvalue))

    def __str__(self) -> str:
        degrees = f"{round(self.first_df, 1):g} and {round(self.second_df, 1):.10g} degrees of freedom"
        source = " by the fit's own t test" if 0 < self.least_pvalue == self.pvalue else ""
        return f"F statistic {self.statistic:.5g} on {degrees}, p-value {pvalue_text(self.pvalue)}{source}"


def classical_f_test(unexplained: float, rank: int, df: float) -> FTest:
    return FTest((1 - unexplained) / unexplained * df / rank if unexplained else np.inf, rank, df)


def robust_f_test(sums: FloatArray, has_intercept: bool) -> FTest:
    """From a row of `Errors.joint`.

    A row has the weight w, the leverage h, of which g is that of the slopes, the weighted residual e, the
    variance v = e^2 / (1 - h), and the fit f without the intercept.
    """
    noise, squared_noise, rank, spread = sums[:4]  # g v, g v^2, g, g^2 / (1 - h)
    weight, total, squares = sums[4:7]  # w, w f, w f^2
    variance, trace, fourths, unit = sums[7:]  # w f^2 v / (1 - h), w f^2 / (1 - h), (w f^2)^2 / (1 - h)^3
    if rank < 0.5:  # each slope rests on one row
        return FTest(np.nan, np.nan, np.nan)
    with np.errstate(all="ignore"):
        explained = max(squares - has_intercept * total**2 / weight, 0)
        # The mean of e^4 is 3 S^2 if the noise is normal.
        first = np.clip(3 * noise**2 / squared_noise, 1, max(rank, 1))
        # Noise that is held by a part of the rows is measured on that part too.
        second = max(rank**2 / spread * first / max(rank, 1), 1)
        own = fdtrc(1, max(trace**2 / fourths, 1), (squares * unit) ** 2 / variance) if squares else 1.0
        return FTest(explained / noise * unit**2, first, second, own)
