"""The family's line in ``python -m statblitz``."""

from collections.abc import Iterator

import sklearn.manifold
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

from statblitz._runtime.tour import Stop
from statblitz.manifold._isomap import Isomap


def stops() -> Iterator[Stop]:
    X = scale(load_breast_cancer().data)
    yield Stop(
        "Isomap of the breast cancer data, 569 x 30, 10 neighbours",
        ours=lambda: Isomap(n_neighbors=10).fit(X),
        theirs=lambda: sklearn.manifold.Isomap(n_neighbors=10).fit(X),
        describe=lambda model: f"reconstruction error {model.reconstruction_error():.6f}",
    )
