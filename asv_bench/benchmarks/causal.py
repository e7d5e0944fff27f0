from statblitz import causal

from .workloads import causal as workloads


class Forest:
    params = (20_000, 200_000)
    param_names = ("rows",)
    timeout = 300

    def setup(self, rows):
        self.data = workloads.hinge(n_rows=rows)
        self.forest = self.fit()

    def fit(self):
        return causal.CausalForest(200, random_state=0).fit(
            self.data.X, self.data.y, treatment=self.data.treated
        )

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
            forest, roles = causal.InstrumentalForest(200, random_state=0), {"instrument": data.instrument}
        else:
            forest, roles = causal.CausalForest(200, random_state=0), {}
        forest.fit(data.X, data.y, treatment=data.treated, **roles)

    def peakmem_fit(self, design, rows):
        self.time_fit(design, rows)


class Questions:
    """What is asked of a fitted forest."""

    def setup(self):
        self.data = workloads.hinge(n_rows=5000, n_features=8)
        self.forest = causal.CausalForest(100, random_state=0)
        self.forest.fit(self.data.X, self.data.y, treatment=self.data.treated)

    def time_average_effect(self):
        self.forest.average_effect(self.data.X[:, 0] > 0)

    def time_oob_interval(self):
        self.forest.oob_interval()

    def time_sensitivity(self):
        self.forest.sensitivity([1], random_state=0)

    def time_targeting_curve(self):
        self.forest.targeting_curve(random_state=0)

    def time_shap(self):
        self.forest.shap_values(self.data.X_test[:100])


class Instrument:
    def setup(self):
        data = workloads.encouraged(n_rows=5000, n_features=8)
        self.X_test, self.forest = data.X_test, causal.InstrumentalForest(100, random_state=0)
        self.forest.fit(data.X, data.y, treatment=data.treated, instrument=data.instrument)

    def time_anderson_rubin_interval(self):
        self.forest.anderson_rubin_interval()

    def time_intervals(self):
        self.forest.predict_interval(self.X_test)


class Policy:
    params = ((2, 3), (40_000, 400_000))
    param_names = ("depth", "rows")

    def setup(self, depth, rows):
        self.X, self.scores, _ = workloads.policy_scores(n_rows=rows)

    def time_fit(self, depth, rows):
        causal.PolicyTree(depth, random_state=0).fit(self.X, scores=self.scores)

    def peakmem_fit(self, depth, rows):
        self.time_fit(depth, rows)


class Bart:
    params = (1000, 10_000)
    param_names = ("rows",)

    def setup(self, rows):
        self.X, self.y, self.X_test, _ = workloads.friedman(n_rows=rows)
        self.model = causal.BARTRegressor(n_chains=1, n_warmup=250, thin=1, random_state=0).fit(
            self.X, self.y
        )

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
        causal.TMLE(random_state=0).fit(self.study.X, self.study.y, treatment=self.study.treated)

    def peakmem_tmle(self, rows):
        self.time_tmle(rows)

    def time_partially_linear(self, rows):
        causal.PartiallyLinearDML(random_state=0).fit(
            self.study.X, self.study.y, treatment=self.study.treated
        )

    def time_subset_scan(self, rows):
        X, y, treated, _ = self.spread
        causal.TreatmentEffectSubsetScan(random_state=0).fit(X, y, treatment=treated)

    def time_pc(self, rows):
        causal.pc_algorithm(self.table)
