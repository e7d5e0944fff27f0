"""Jumps in a component of an additive model. Splines smooth over one, so their band would miss beside it."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import chdtri

from statblitz._base.typing import FloatArray, IntArray

#: Between a cut and an end; two cuts lie twice as far apart.
_LEAST_ROWS = 5
#: A cut whose squares are within so many variances of the best may be the true one. The chance that the true
#: one is not is about 2 exp(-x / 2), or half a per cent (Siegmund 1988).
_PLAUSIBLE = 12.0


class Jump(NamedTuple):
    """The step is 1 above ``cut``. Between ``low`` and ``high`` the data do not tell the side."""

    cut: float
    low: float
    high: float


def _gains(roots: FloatArray, basis: FloatArray, residuals: FloatArray, order: IntArray) -> FloatArray:
    """What a step after each row in that order would take from the squares."""
    sizes = np.cumsum(roots[order] ** 2)
    for row in basis:
        sizes -= np.cumsum((row * roots)[order]) ** 2
    return (np.cumsum((roots * residuals)[order]) ** 2 / np.where(sizes > 1e-9, sizes, np.inf))[:-1]


def find_jump(
    x: FloatArray,
    y: FloatArray,
    roots: FloatArray,
    coarse: FloatArray,
    fine: FloatArray,
    known: list[Jump],
    design_effect: float,
    level: float,
    least_gain: float,
) -> Jump | None:
    """A significant step beside two orthonormal bases. Those and y are multiplied by the weights' ``roots``.

    Fine splines mimic most of a step. So the cut that is best beside the coarse ones, being named beforehand,
    needs to gain only ``least_gain`` variances beside them.
    """
    n, order = len(x), np.argsort(x, kind="stable")
    cuts = np.flatnonzero(np.diff(x := x[order]))
    cuts = cuts[(cuts >= _LEAST_ROWS - 1) & (cuts < n - _LEAST_ROWS)]
    for jump in known:
        cuts = cuts[np.abs(cuts - np.searchsorted(x, jump.cut, "right") + 1) >= 2 * _LEAST_ROWS]
    if not len(cuts) or n < len(fine) + 2 * _LEAST_ROWS:
        return None
    rough, rest = (y - basis @ y @ basis for basis in (coarse, fine))
    # Differences of neighbours give the noise near a cut, with little of the jump in it.
    halves = np.diff(rest[order]) ** 2 / 2 * n / (n - len(fine))
    noise = np.maximum(uniform_filter1d(halves, max(20, int(2 * n**0.5)))[cuts], halves.mean())
    noise = design_effect * noise + 1e-20 * (y @ y) + 1e-300
    first, second = _gains(roots, coarse, rough, order)[cuts], _gains(roots, fine, rest, order)[cuts]
    for gains, least in (first, least_gain), (second, 0):
        best = (gains / noise).argmax()
        if gains[best] > chdtri(1, level / len(cuts)) * noise[best] and second[best] > least * noise[best]:
            near = cuts[
                (gains >= gains[best] - _PLAUSIBLE * noise[best]) & (np.abs(cuts - cuts[best]) <= n / 20)
            ]
            return Jump(x[cuts[best]], x[near[0]], x[near[-1] + 1])
    return None


def with_other_sides(functions: FloatArray, x: FloatArray, jumps: list[Jump]) -> tuple[FloatArray, IntArray]:
    """Appends to functions x points each point that may lie beyond a jump, as it would be there.

    The last functions are the steps. Also gives the place in x of each column.
    """
    parts, owners = [functions], [np.arange(len(x))]
    for row, jump in enumerate(jumps, -len(jumps)):
        owners.append(np.flatnonzero((jump.low < x) & (x < jump.high)))
        parts.append(functions[:, owners[-1]])
        parts[-1][row] += np.where(x[owners[-1]] > jump.cut, -1, 1)
    return np.hstack(parts), np.concatenate(owners)
