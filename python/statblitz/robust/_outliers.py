"""Which rows are outliers, and the scale of the others.

A high-breakdown fit to few rows hugs some by chance and misses the rest, so its residuals would flag many
clean rows. A least-squares fit to the unflagged ones therefore takes back each row that it predicts well
enough, until there are no more.
"""

import numpy as np
from scipy.special import chdtr, chdtri, ndtr, stdtrit

from statblitz._base.typing import BoolArray, FloatArray
from statblitz._numerics.lapack import lapack
from statblitz.robust._sample import Sample

#: A residual beyond so many scales marks an outlier.
CUTOFF = 2.5
_INSIDE = float(chdtr(1, CUTOFF**2))


def normal_share(covered: float) -> float:
    """The share of the sum of normal squares that the least ``covered`` of them hold."""
    return float(chdtr(3, chdtri(1, 1 - covered)))


def confirm(
    sample: Sample, residuals: FloatArray, kept: BoolArray, barred: BoolArray | None = None
) -> tuple[BoolArray, float]:
    """From the rows ``kept`` so far: those whose studentised residual is beyond the cutoff, and the scale.

    The ``barred`` rows are judged, but never join the fit.
    """
    while True:
        if (df := int(kept.sum()) - sample.p) < 1:
            return ~kept, 0.0
        rows = sample.design[:, kept]
        norms = np.maximum(np.sqrt(np.einsum("ji,ji->j", rows, rows)), 1e-300)[:, None]
        rows /= norms
        inverse = lapack(rows.size, lambda rows=rows: np.linalg.pinv(rows @ rows.T, hermitian=True))  # type: ignore[misc]
        influences = inverse / norms.T @ sample.design
        errors = residuals - rows @ residuals[kept] @ influences
        leverages = np.einsum("ji,ji,j->i", influences, sample.design, 1 / norms[:, 0])
        covered = max(float(kept.mean()), _INSIDE)
        scale = float(np.sqrt(errors[kept] @ errors[kept] / df * covered / normal_share(covered)))
        reach = np.where(kept, CUTOFF, stdtrit(df, ndtr(CUTOFF))) * scale
        beyond = np.abs(errors) > reach * np.sqrt(np.maximum(1 + np.where(kept, -leverages, leverages), 1e-8))
        # Among many rows, a few more would change nothing.
        joining = ~beyond & ~kept if barred is None else ~beyond & ~kept & ~barred
        if np.sum(joining) <= sample.n // 200:
            return beyond, scale
        kept = kept | joining
