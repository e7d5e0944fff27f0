import numpy as np
import pandas as pd

from statblitz import linear

from .workloads import glm as workloads


class Paths:
    params = (["logistic", "text", "poisson", "cox", "groups"], [1, 10])
    param_names = ("workload", "scale")
    timeout = 300

    def setup(self, workload, scale):
        self.data = getattr(workloads, workload)(scale=scale)
        self.groups = np.arange(self.data.X.shape[1]) // self.data.group_size

    def time_path(self, workload, scale):
        data = self.data
        linear.glm_path(data.X, data.y, data.family, alphas=data.alphas, feature_groups=self.groups)

    peakmem_path = time_path


class Fits:
    def setup(self):
        self.counts, self.times = workloads.poisson(), workloads.cox(scale=0.1)

    def time_poisson(self):
        linear.GLM("poisson").fit(self.counts.X, self.counts.y)

    def time_cox(self):
        linear.CoxRegression().fit(self.times.X, self.times.y)

    def time_cox_cv(self):
        linear.CoxRegressionCV().fit(self.times.X, self.times.y)

    def time_mcp_path(self):
        linear.glm_path(self.times.X, self.times.y, "cox", penalty="mcp", eps=0.01)


class Estimators:
    params = (["PoissonRegressor", "GammaRegressor", "TweedieRegressor", "GLMCV"],)
    param_names = ("method",)

    def setup(self, method):
        self.data = workloads.poisson(scale=0.1)
        self.y = self.data.y + (method == "GammaRegressor")
        options = {"TweedieRegressor": {"power": 1.5}, "GLMCV": {"family": "poisson"}}.get(method, {})
        self.model = getattr(linear, method)(**options)

    def time_fit(self, method):
        self.model.fit(self.data.X, self.y)


class Formula:
    def setup(self):
        rng = np.random.default_rng(0)
        self.frame = pd.DataFrame(rng.normal(size=(100_000, 3)), columns=["y", "a", "b"])
        self.frame["site"] = pd.Categorical(rng.integers(10, size=100_000))
        self.model = linear.Formula("y ~ a * site + I(b**2)").fit(self.frame)

    def time_fit(self):
        self.model.fit(self.frame)

    def time_predict(self):
        self.model.predict(self.frame)
