"""The weight of each kind of side information, chosen by treating well-sampled classes as one-shot ones."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import stats

from statblitz._base.typing import FloatArray, IntArray
from statblitz._base.warnings import warn

_CANDIDATES = (1.0, 10.0)
_N_EPISODES, _MOST_HELD_OUT_ROWS = 4, 200
#: The chance of taking a weight that does not help, whatever the number of kinds.
_LEVEL = 0.05

#: From weights, training rows and a seed to the predicted labels of other rows.
Trial = Callable[[FloatArray, IntArray, int, IntArray], IntArray]


class _Episode(NamedTuple):
    train: IntArray
    test: IntArray
    #: The well-sampled classes that keep one row.
    cut: IntArray
    seed: int


def _episodes(labels: IntArray, common: IntArray, rng: np.random.Generator) -> Iterator[_Episode]:
    """Each class is cut at least once. The others give up a fifth of their rows, to show any harm to them."""
    order = rng.permutation(common)
    members = np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])
    for cut in np.array_split(np.resize(order, max(len(order), _N_EPISODES)), _N_EPISODES):
        is_training, test = np.ones(len(labels), bool), []
        for label in common:
            rows = rng.permutation(members[label])
            left_out = rows[1:] if label in cut else rows[: min(-(-len(rows) // 5), _MOST_HELD_OUT_ROWS)]
            is_training[left_out] = False
            test.append(left_out[:_MOST_HELD_OUT_ROWS])
        yield _Episode(np.flatnonzero(is_training), np.concatenate(test), cut, int(rng.integers(2**63)))


def choose_weights(labels: IntArray, n_kinds: int, trial: Trial, rng: np.random.Generator) -> FloatArray:
    """The weights of largest gain in one-shot recall, among those that surely gain; or zeros.

    The gain must carry over to other classes, so the test is a paired t test over classes, not over rows.
    """
    counts, none = np.bincount(labels), np.zeros(n_kinds)
    common = np.flatnonzero(counts >= np.clip(counts.max() ** 0.5, 4, 20))
    if len(common) < 2:
        warn(
            "side_information was not used: its weight is chosen on classes of 4 or more rows, and y has "
            "fewer than two of them. Give hsic_weight a number.",
            UserWarning,
        )
        return none
    episodes = list(_episodes(labels, common, rng))
    is_cut = np.array([np.isin(common, episode.cut) for episode in episodes])

    def recalls(weights: FloatArray, episode: _Episode) -> FloatArray:
        truth = labels[episode.test]
        is_right = trial(weights, episode.train, episode.seed, episode.test) == truth
        return np.bincount(truth, is_right)[common] / np.bincount(truth)[common]

    plain = np.array([recalls(none, episode) for episode in episodes])
    margin = stats.t.isf(_LEVEL / (n_kinds * len(_CANDIDATES)), len(common) - 1)

    def sure_gain(weights: FloatArray) -> float:
        changes = np.zeros_like(plain)
        for k, episode in enumerate(episodes):
            changes[k] = recalls(weights, episode) - plain[k]
            if k > 0 and changes[is_cut].sum() <= 0:
                return 0.0
        gains = np.average(changes, axis=0, weights=is_cut)
        is_sure = gains.mean() > margin * gains.std(ddof=1) / len(gains) ** 0.5
        return float(gains.mean()) if is_sure and changes.sum() > 0 else 0.0

    tried = [(0.0, none)]
    for kind in np.eye(n_kinds):
        alone = [(0.0, none), *((sure_gain(weight * kind), weight * kind) for weight in _CANDIDATES)]
        tried.append(max(alone, key=lambda pair: pair[0]))
    if np.count_nonzero(together := np.sum([weights for _, weights in tried], axis=0)) > 1:
        tried.append((sure_gain(together), together))
    return max(tried, key=lambda pair: pair[0])[1]
