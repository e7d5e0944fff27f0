"""Fits to twenty partitions, on one thread and with no cluster."""

import dask
import dask.array as da

from statblitz import causal, cluster, distributed, forest, kernels, linear, manifold

from .workloads import causal as workloads

MODELS = {
    "Lasso": lambda: linear.Lasso(0.01),
    "LinearRegression": lambda: linear.LinearRegression(),
    "LogisticRegression": lambda: linear.LogisticRegression(),
    "GLMCV": lambda: linear.GLMCV("binomial", alphas=10),
    "RandomForestRegressor": lambda: forest.RandomForestRegressor(8, random_state=0),
    "CausalForest": lambda: causal.CausalForest(40, random_state=0),
    "KMeans": lambda: cluster.KMeans(16, max_iter=10, random_state=0),
    "HierarchicalKMeans": lambda: cluster.HierarchicalKMeans(64, random_state=0),
    "PCA": lambda: manifold.PCA(3),
    "DriftDetector": lambda: kernels.DriftDetector(),
}


class Fits:
    params = (list(MODELS),)
    param_names = ("model",)

    def setup(self, model):
        data = workloads.hinge(n_rows=40_000, n_features=10)
        columns = {"X": data.X, "y": 1.0 * (data.y > 0)}
        if model == "CausalForest":
            columns["treatment"] = data.treated
        self.columns = {name: da.from_array(values, chunks=2000) for name, values in columns.items()}

    def time_fit(self, model):
        with dask.config.set(scheduler="synchronous"):
            distributed.fit(MODELS[model](), **self.columns)
