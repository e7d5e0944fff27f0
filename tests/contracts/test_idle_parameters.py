"""A parameter that the other settings leave without effect is refused."""

import numpy as np
import pytest
from torch import nn

from statblitz.cluster import SpectralClustering
from statblitz.manifold import KernelPCA
from statblitz.neural import VAE, MultilayerRegressor
from statblitz.policy import TRPO

X = np.random.default_rng(0).normal(size=(30, 2))


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("max_clusters", lambda: SpectralClustering(2, max_clusters=5).fit(X)),
        ("n_landmarks", lambda: KernelPCA(2, eigen_solver="dense", n_landmarks=9).fit(X)),
        (
            "activation",
            lambda: MultilayerRegressor(network=nn.Linear(2, 1), activation="tanh").fit(X, X[:, 0]),
        ),
        (
            "hidden_sizes",
            lambda: VAE(1, encoder=nn.Linear(2, 2), decoder=nn.Linear(1, 2), hidden_sizes=[3]).fit(X),
        ),
        (
            "hidden_sizes",
            lambda: TRPO(policy=nn.Linear(4, 2), value=nn.Linear(4, 1), hidden_sizes=[3]).learn(
                "CartPole-v1", 1
            ),
        ),
    ],
)
def test_the_error_names_it(name, call):
    with pytest.raises(ValueError, match=f"{name}=.* would have no effect"):
        call()
