"""The family's line in ``python -m statblitz``."""

from collections.abc import Iterator

import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import KernelCenterer

from statblitz._runtime.tour import Stop
from statblitz.kernels._hsic import hsic


def stops() -> Iterator[Stop]:
    digits = load_digits().data / 16
    n, (X, Y) = len(digits), np.hsplit(digits, 2)

    def from_stored_matrices() -> float:
        centered = KernelCenterer().fit_transform(rbf_kernel(X, gamma=0.1))
        return float(np.vdot(centered, rbf_kernel(Y, gamma=0.1))) / (n - 1) ** 2

    yield Stop(
        "HSIC between the upper and lower halves of digits, 1,797 x 32 each",
        ours=lambda: hsic(X, Y, gamma=0.1),
        theirs=from_stored_matrices,
        describe=lambda value: f"HSIC {value:.10f}",
    )
