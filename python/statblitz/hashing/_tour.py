"""The family's line in ``python -m statblitz``."""

from collections.abc import Iterator

import sklearn.feature_extraction
from sklearn.datasets import load_digits

from statblitz._runtime.tour import Stop
from statblitz.hashing._hasher import FeatureHasher


def stops() -> Iterator[Stop]:
    samples = [[f"pixel{j}={level:g}" for j, level in enumerate(row)] for row in load_digits().data.tolist()]
    yield Stop(
        "Feature hashing of digits, as 1,797 lists of 64 strings",
        ours=lambda: FeatureHasher(input_type="string").transform(samples),
        theirs=lambda: sklearn.feature_extraction.FeatureHasher(input_type="string").transform(samples),
        describe=lambda matrix: f"{matrix.nnz:,} entries, which sum to {matrix.sum():g}",
    )
