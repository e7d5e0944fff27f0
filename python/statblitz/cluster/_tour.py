"""This family's stops on the tour."""

import sklearn.cluster
from sklearn.datasets import load_digits

from statblitz._runtime.tour import Stop
from statblitz.cluster._kmeans import KMeans


def stops() -> list[Stop]:
    X = load_digits().data
    return [
        Stop(
            f"k-means on digits, {X.shape[0]:,} x {X.shape[1]}, 50 clusters, best of 10 starts",
            ours=lambda: KMeans(50, n_init=10, random_state=0).fit(X),
            theirs=lambda: sklearn.cluster.KMeans(50, n_init=10, random_state=0).fit(X),
            describe=lambda model: f"inertia {model.inertia_:,.0f}",
        )
    ]
