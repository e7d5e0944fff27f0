"""This family's stops on the tour."""

from typing import Any

from sklearn import ensemble
from sklearn.datasets import load_digits

from statblitz._runtime.tour import Stop
from statblitz.forest import RandomForestClassifier


def stops() -> list[Stop]:
    X, y = load_digits(return_X_y=True)

    def fit(forest: Any) -> Any:
        return forest(200, oob_score=True, n_jobs=-1, random_state=0).fit(X, y)

    return [
        Stop(
            f"Random forest on digits, {X.shape[0]:,} x {X.shape[1]}, 200 trees",
            ours=lambda: fit(RandomForestClassifier),
            theirs=lambda: fit(ensemble.RandomForestClassifier),
            describe=lambda forest: f"out-of-bag accuracy {forest.oob_score_:.3f}",
        )
    ]
