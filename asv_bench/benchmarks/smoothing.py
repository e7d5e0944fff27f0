"""Splines, screening and additive models: time and peak memory, at the size of the races and beyond."""

from statblitz import smoothing

from .workloads import smoothing as workloads


class Spline:
    params = (1, 10, 100)
    param_names = ("scale",)

    def setup(self, scale):
        self.x, self.y, _ = workloads.curve(scale=scale, name="doppler")

    def time_gcv(self, scale):
        smoothing.SmoothingSpline().fit(self.x, self.y)

    peakmem_gcv = time_gcv


class AdaptiveSpline:
    params = (1, 10)
    param_names = ("scale",)

    def setup(self, scale):
        self.x, self.y, _ = workloads.curve(scale=scale, name="doppler", n=2048)

    def time_fit(self, scale):
        smoothing.AdaptiveSmoothingSpline().fit(self.x, self.y)


class Screening:
    params = (["pearson", "spline", "sirs", "dcor", "hsic"], [1, 10])
    param_names = ("method", "scale")

    def setup(self, method, scale):
        self.data = workloads.additive(scale=scale)

    def time_fit(self, method, scale):
        smoothing.FeatureScreening(method).fit(*self.data)

    peakmem_fit = time_fit


class Additive:
    def setup(self):
        self.wide, self.tall = workloads.additive(n=400, p=10_000), workloads.additive(n=50_000, p=20)

    def time_screened_cv(self):
        smoothing.SparseAdditiveRegressorCV(screening=smoothing.FeatureScreening(n_rounds=3)).fit(*self.wide)

    def time_tall(self):
        smoothing.SparseAdditiveRegressor().fit(*self.tall)

    peakmem_tall = time_tall


class Bands:
    params = ([(400, 5000), (50_000, 20)],)
    param_names = ("shape",)

    def setup(self, shape):
        self.data = workloads.additive(0, 1, *shape)
        self.model = smoothing.SparseAdditiveRegressor(0.3).fit(*self.data)

    def time_bands(self, shape):
        self.model.confidence_bands(*self.data, range(4))

    peakmem_bands = time_bands
