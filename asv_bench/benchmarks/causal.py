from statblitz.causal import (
    TMLE,
    BARTRegressor,
    CausalForest,
    InstrumentalForest,
    PartiallyLinearDML,
    PolicyTree,
    TreatmentEffectSubsetScan,
    pc_algorithm,
)

from .workloads import causal as workloads


class Forest:
    params = (20_000, 200_000)
    param_names = ("rows",)
    timeout = 300

    def setup(self, rows):
        self.data = workloads.hinge(n_rows=rows)
        self.forest = self.fit()

    def fit(self):
        return CausalForest(200, random_state=0).fit(self.data.X, self.data.y, treatment=self.data.treated)

    def time_fit(self, rows):
        self.fit()

    def peakmem_fit(self, rows):
        self.fit()

    def time_intervals(self, rows):
        self.forest.predict_interval(self.data.X_test)


class Designs:
    params = (("dosed", "three_arms", "encouraged"), (20_000, 200_000))
    param_names = ("design", "rows")
    timeout = 300

    def setup(self, design, rows):
        self.data = getattr(workloads, design)(n_rows=rows)

    def time_fit(self, design, rows):
        data = self.data
        if design == "encouraged":
            forest, roles = InstrumentalForest(200, random_state=0), {"instrument": data.instrument}
        else:
            forest, roles = CausalForest(200, random_state=0), {}
        forest.fit(data.X, data.y, treatment=data.treated, **roles)

    def peakmem_fit(self, design, rows):
        self.time_fit(design, rows)


class Policy:
    params = ((2, 3), (40_000, 400_000))
    param_names = ("depth", "rows")

    def setup(self, depth, rows):
        self.X, self.scores, _ = workloads.policy_scores(n_rows=rows)

    def time_fit(self, depth, rows):
        PolicyTree(depth, random_state=0).fit(self.X, scores=self.scores)

    def peakmem_fit(self, depth, rows):
        self.time_fit(depth, rows)


class Bart:
    params = (1000, 10_000)
    param_names = ("rows",)

    def setup(self, rows):
        self.X, self.y, self.X_test, _ = workloads.friedman(n_rows=rows)
        self.model = BARTRegressor(n_chains=1, n_warmup=250, thin=1, random_state=0).fit(self.X, self.y)

    def time_fit(self, rows):
        self.model.fit(self.X, self.y)

    def peakmem_fit(self, rows):
        self.model.fit(self.X, self.y)

    def time_predict(self, rows):
        self.model.predict(self.X_test)


class Inference:
    params = (2000, 20_000)
    param_names = ("rows",)
    timeout = 300

    def setup(self, rows):
        self.study = workloads.confounded(n_rows=rows)
        self.spread = workloads.wider_spread(n_rows=rows)
        self.table = workloads.linear_dag(n_rows=rows)[0]

    def time_tmle(self, rows):
        TMLE(random_state=0).fit(self.study.X, self.study.y, treatment=self.study.treated)

    def peakmem_tmle(self, rows):
        self.time_tmle(rows)

    def time_partially_linear(self, rows):
        PartiallyLinearDML(random_state=0).fit(self.study.X, self.study.y, treatment=self.study.treated)

    def time_subset_scan(self, rows):
        X, y, treated, _ = self.spread
        TreatmentEffectSubsetScan(random_state=0).fit(X, y, treatment=treated)

    def time_pc(self, rows):
        pc_algorithm(self.table)
