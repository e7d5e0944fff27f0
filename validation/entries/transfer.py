"""The errors of estimates that compare two domains."""

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from statblitz import transfer
from validation.entry import INDEPENDENT_ROWS, Trial, coverage, covers
from validation.grid import Array

_NUMBERS = ["a", "b", "c", "idle"]


@coverage("h_delta_h_divergence.stderr", trials=100, without=INDEPENDENT_ROWS)
def divergence(trial: Trial) -> Array:
    source, target = trial.data.X[_NUMBERS], trial.another().X[_NUMBERS]
    tree = DecisionTreeClassifier(max_depth=3)
    found = transfer.h_delta_h_divergence(source, target, tree, n_repeats=0, random_state=trial.seed)
    return covers(found.divergence + 1.96 * found.stderr * np.array([-1, 1]), 0)


@coverage("estimate_joint_error.stderr", trials=100, without=INDEPENDENT_ROWS)
def joint_error(trial: Trial) -> Array:
    """The labels are coins, so every classifier errs on half of each domain."""
    source, target = (
        (data.X[_NUMBERS], trial.rng.integers(2, size=len(data))) for data in (trial.data, trial.another())
    )
    found = transfer.estimate_joint_error(
        DecisionTreeClassifier(max_depth=1), *source, *target, random_state=trial.seed
    )
    return covers(found.estimate + 1.96 * found.stderr * np.array([-1, 1]), 1)
