import pickle

from statblitz import forest

from .workloads import forest as workloads


class Fit:
    params = (["classify", "regress"], [100_000, 1_000_000])
    param_names = ("task", "rows")
    timeout = 300

    def setup(self, task, rows):
        if task == "classify":
            self.X, self.y, _, _ = workloads.classification(n_rows=rows)
            self.forest = forest.RandomForestClassifier(32, max_features=5, random_state=0)
        else:
            self.X, self.y, _, _ = workloads.regression(n_rows=rows)
            self.forest = forest.RandomForestRegressor(
                32, max_features=10, min_samples_leaf=5, random_state=0
            )

    def time_fit(self, task, rows):
        self.forest.fit(self.X, self.y)

    def peakmem_fit(self, task, rows):
        self.forest.fit(self.X, self.y)


class Predict:
    params = (1, 500_000, 5_000_000)
    param_names = ("rows",)
    timeout = 300

    def setup(self, rows):
        X, y, self.X_test, _ = workloads.classification(n_test=rows)
        self.forest = forest.RandomForestClassifier(32, max_features=5, random_state=0).fit(X, y)

    def time_predict(self, rows):
        self.forest.predict(self.X_test)

    def peakmem_predict(self, rows):
        self.forest.predict(self.X_test)


class Explain:
    params = (100, 1000)
    param_names = ("rows",)

    def setup(self, rows):
        self.X, y, X_test, _ = workloads.regression(n_rows=20_000)
        self.rows = X_test[:rows]
        self.forest = forest.RandomForestRegressor(20, min_samples_leaf=2, random_state=0).fit(self.X, y)

    def time_shap(self, rows):
        self.forest.shap_values(self.rows)

    def peakmem_shap(self, rows):
        self.forest.shap_values(self.rows)

    def time_interventional_shap(self, rows):
        self.forest.shap_values(self.rows, self.X[:20])

    def time_partial_dependence(self, rows):
        self.forest.partial_dependence(self.rows, [0, 1], grid=20)


class Survival:
    params = (["logrank", "logrank_score"], [20_000, 200_000])
    param_names = ("criterion", "rows")
    timeout = 300

    def setup(self, criterion, rows):
        self.X, self.y, _, _ = workloads.survival(n_rows=rows)
        self.forest = forest.RandomSurvivalForest(10, criterion=criterion, oob_score=True, random_state=0)

    def time_fit(self, criterion, rows):
        self.forest.fit(self.X, self.y)

    def peakmem_fit(self, criterion, rows):
        self.forest.fit(self.X, self.y)


class SurvivalCurves:
    def setup(self):
        X, y, self.X_test, _ = workloads.survival(n_rows=5000)
        self.forest = forest.RandomSurvivalForest(20, random_state=0).fit(X, y)

    def time_survival_function(self):
        self.forest.predict_survival_function(self.X_test)

    def time_cumulative_hazard_function(self):
        self.forest.predict_cumulative_hazard_function(self.X_test)


class Variants:
    def setup(self):
        self.X, self.y, _, _ = workloads.regression(n_rows=20_000)

    def fit(self, **params):
        return forest.RandomForestRegressor(32, max_features=10, random_state=0, **params).fit(self.X, self.y)

    def time_exact(self):
        self.fit(max_bins=None)

    def time_out_of_bag(self):
        self.fit(oob_score=True, oob_importance=True)

    def time_split_samples(self):
        self.fit(split_samples=100)

    def time_monotonic(self):
        self.fit(monotonic_cst={3: 1, 4: 1})

    def time_pruned(self):
        self.fit(ccp_alpha=0.001)

    def time_absolute_error(self):
        self.fit(criterion="absolute_error")

    def time_extra_trees(self):
        forest.ExtraTreesRegressor(32, random_state=0).fit(self.X, self.y)

    def time_extra_trees_classifier(self):
        forest.ExtraTreesClassifier(32, random_state=0).fit(self.X, self.y > self.y.mean())

    def time_centered(self):
        forest.CenteredForestRegressor(random_state=0).fit(self.X, self.y)

    def track_pickle_bytes(self):
        return len(pickle.dumps(self.fit()))

    track_pickle_bytes.unit = "bytes"
