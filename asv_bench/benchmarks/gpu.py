"""The GPU path, from arrays that are on the card. asv skips these where there is none."""

import numpy as np

from statblitz import kernels
from statblitz.cluster import KMeans


class Gpu:
    params = (["float32", "float64"],)
    param_names = ("dtype",)

    def setup(self, dtype):
        try:
            import cupy

            self.X = cupy.asarray(np.random.default_rng(0).standard_normal((2_000_000, 32), dtype))
        except (ModuleNotFoundError, RuntimeError) as error:
            raise NotImplementedError(error) from error
        self.x, self.y = self.X[:200_000, :8], self.X[:200_000, 8:16]

    def time_hsic(self, dtype):
        kernels.hsic(self.x, self.y)

    def time_operator(self, dtype):
        (kernels.gram_operator(self.x) @ self.y).get()

    def time_kmeans(self, dtype):
        KMeans(1024, max_iter=20, random_state=0).fit(self.X)
