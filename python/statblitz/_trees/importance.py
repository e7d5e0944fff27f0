"""Each feature's share of the gains that chance does not explain.

The core tests splits against the best that a useless feature would have offered, and sums the results in
cells, each for one feature in nodes of about one size. A useless feature has no more significant splits in
a cell than chance gives. So a cell's gain counts by the share of its significant splits beyond that number.
"""

import numpy as np

from statblitz._base.typing import FloatArray

#: As in src_cpp/statblitz/forest/importance.hpp, which describes the cells.
_OCTAVES = 32


def importance_shares(cells: FloatArray, n_features: int) -> FloatArray:
    """If chance explains every gain, these are shares of the significant splits, or else of the cells."""
    keys, gains, significant, chance = cells.reshape(-1, 4).T
    features, octaves = np.divmod(keys.astype(np.int64), _OCTAVES)
    # Forests grown in stages, or merged, list a cell once for each part.
    places = np.unique(keys, return_inverse=True)[1]
    found, expected = np.bincount(places, significant)[places], np.bincount(octaves, chance)[octaves]
    beyond = np.maximum(found - expected - np.sqrt(expected), 0) / np.maximum(found, 1)
    for amounts in gains * beyond, significant, gains > 0:
        if (totals := np.bincount(features, amounts, n_features)).any():
            return totals / totals.sum()
    return np.zeros(n_features)
