import numpy as np

from statblitz import linear

from .workloads import glm
from .workloads import inference as workloads


class Tables:
    params = (["logistic", "poisson"], [0.1, 1])
    param_names = ("workload", "scale")

    def setup(self, workload, scale):
        self.data = getattr(workloads, workload)(scale=scale)

    def time_table(self, workload, scale):
        linear.GLM(self.data.family).fit(self.data.X, self.data.y).coef_table()

    peakmem_table = time_table

    def time_clusters(self, workload, scale):
        groups = np.arange(len(self.data.y)) // 20
        linear.GLM(self.data.family).fit(self.data.X, self.data.y, groups=groups).coef_table()


class Effects:
    def setup(self):
        self.data = workloads.logistic(scale=0.05)
        self.model = linear.GLM("binomial").fit(self.data.X, self.data.y)

    def time_marginal_effects(self):
        self.model.marginal_effects(self.data.X)

    def time_intervals(self):
        self.model.predict_interval(self.data.X)

    def time_ratio_table(self):
        self.model.ratio_table()

    def time_wald_tests(self):
        self.model.wald_tests()


class Survival:
    def setup(self):
        self.data = glm.cox(scale=0.05)
        self.model = linear.CoxRegression().fit(self.data.X, self.data.y)

    def time_table(self):
        linear.CoxRegression().fit(self.data.X, self.data.y).coef_table()

    def time_survival_function(self):
        self.model.predict_survival_function(self.data.X)


class Selection:
    def setup(self):
        self.data, self.classes = workloads.wide(), workloads.subset()

    def time_debiased(self):
        linear.DebiasedLasso().fit(self.data.X, self.data.y)

    peakmem_debiased = time_debiased

    def time_knockoffs(self):
        linear.KnockoffSelector(random_state=0).fit(self.data.X, self.data.y)

    def time_stability(self):
        linear.StabilitySelector(random_state=0).fit(self.data.X, self.data.y)

    def time_path_of_sizes(self):
        linear.BestSubset(criterion="ebic").fit(self.data.X, self.data.y)

    def time_logistic_subset(self):
        linear.BestSubset(self.classes.k, family="binomial").fit(self.classes.X, self.classes.y)
