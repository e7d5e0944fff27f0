"""The test of all slopes of least squares.

Under uneven noise it divides the explained squares y'Py by an estimate of their null mean tr(P S), for the
noise's variances S, as Brown and Forsythe (1974) do for groups. Their first degrees of freedom,
tr(P S)^2 / tr(P S P S), get the bound tr(P S^2), which takes one pass.

A few noisy rows can look quiet by chance, and then the others lend them degrees of freedom that they lack. So
the p-value is at least that of the fit's own t test, as if the fitted values had been a column chosen
beforehand. That test's degrees of freedom come from the rows that carry the fit, and not from their
residuals.

One far value in a column can take all the degrees of freedom of both tests, however clear the other slopes
are. So the slopes' own t tests get a tenth of the level, by Bonferroni's rule.

Rows of leverage 1 take no part, since their noise cannot be measured.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from statblitz._base.coefficients import pvalue_text
from statblitz._base.rare_events import with_events
from statblitz._base.typing import FloatArray

_SLOPES_SHARE = 0.1


class FTest(NamedTuple):
    statistic: float
    first_df: float
    second_df: float
    pvalue: float
    #: The test that gave the p-value, if it is another.
    source: str = ""

    def __str__(self) -> str:
        if np.isnan(self.first_df):
            return "No F test: each slope rests on one row"
        degrees = f"{round(self.first_df, 1):g} and {round(self.second_df, 1):.10g} degrees of freedom"
        source = self.source and f" by {self.source}"
        return f"F statistic {self.statistic:.5g} on {degrees}, p-value {pvalue_text(self.pvalue)}{source}"


def classical_f_test(unexplained: float, rank: int, df: float) -> FTest:
    statistic = (1 - unexplained) / unexplained * df / rank if unexplained else np.inf
    return FTest(statistic, rank, df, fdtrc(rank, df, statistic))


def robust_f_test(sums: FloatArray, has_intercept: bool, slopes_pvalues: FloatArray) -> FTest:
    """From a row of `Errors.joint`, which ends with the classical scale of the noise and its `event_shares`.

    A row has the weight w, the leverage h, of which g is that of the slopes, the weighted residual e, the
    variance v = e^2 / (1 - h), and the fit f without the intercept.
    """
    noise, squared_noise, rank, spread = sums[:4]  # g v, g v^2, g, g^2 / (1 - h)
    weight, total, squares = sums[4:7]  # w, w f, w f^2
    variance, trace, fourths = sums[7:10]  # w f^2 v / (1 - h), w f^2 / (1 - h), (w f^2)^2 / (1 - h)^3
    unit, size, scale, event_share = sums[10:]
    if rank < 0.5:
        return FTest(np.nan, np.nan, np.nan, np.nan)
    with np.errstate(all="ignore"):
        statistic = max(squares - has_intercept * total**2 / weight, 0) / noise * (unit / size) ** 2
        # The mean of e^4 is 3 S^2 if the noise is normal.
        first = np.clip(3 * noise**2 / squared_noise, 1, max(rank, 1))
        # Noise that is held by a part of the rows is measured on that part too.
        second = max(rank**2 / spread * first / max(rank, 1), 1)
        df = np.maximum(trace**2 / fourths, 1)
        stderr = with_events(np.sqrt(variance / squares) * size, scale, df, event_share)
        own = fdtrc(1, df, squares * (unit / stderr) ** 2)
    test = FTest(statistic, first, second, fdtrc(first, second, statistic))
    if own > test.pvalue:
        test = test._replace(pvalue=own, source="the fit's own t test")
    known = slopes_pvalues[~np.isnan(slopes_pvalues)]
    if len(known) and (best := known.min() * len(known) / _SLOPES_SHARE) < test.pvalue:
        test = test._replace(pvalue=best, source="the strongest slope's t test")
    return test
