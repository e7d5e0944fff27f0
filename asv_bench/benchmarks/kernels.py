"""Kernel statistics: time and peak memory, at the size of the races and at ten times it."""

from statblitz import kernels

from .workloads import kernels as workloads


class Gram:
    def setup(self):
        self.X = workloads.points()

    def time_gram(self):
        kernels.gram(self.X)

    def time_operator(self):
        kernels.gram_operator(self.X) @ self.X

    def time_pivoted_cholesky(self):
        kernels.pivoted_cholesky(self.X[:, :3])

    peakmem_gram = time_gram


class Tests:
    params = (["hsic", "mmd", "conditional"], [1, 10])
    param_names = ("test", "scale")
    timeout = 300

    def setup(self, test, scale):
        self.test, workload, self.options = {
            "hsic": (kernels.hsic_test, workloads.paired, {"n_permutations": 500, "random_state": 0}),
            "mmd": (kernels.mmd_test, workloads.two_samples, {"n_permutations": 1000, "random_state": 0}),
            "conditional": (kernels.conditional_hsic_test, workloads.confounded, {}),
        }[test]
        self.data = workload(scale=scale)

    def time_test(self, test, scale):
        self.test(*self.data, **self.options)

    peakmem_test = time_test


class SeveralSamples:
    def setup(self):
        self.samples = [workloads.points(seed, n=1000, d=10) for seed in range(4)]

    def time_test(self):
        kernels.k_sample_test(self.samples, random_state=0)


class ManyRows:
    timeout = 300

    def setup(self):
        self.exact, self.columns = workloads.paired(n=100_000), workloads.paired(n=1_000_000, d=1)

    def time_exact_hsic(self):
        kernels.hsic(*self.exact)

    def time_low_rank_test(self):
        kernels.hsic_test(*self.columns, random_state=0)

    def time_distance_correlation(self):
        kernels.distance_correlation(*self.columns)

    peakmem_exact_hsic = time_exact_hsic


class Ridge:
    params = ((15_000, 1_000_000),)
    param_names = ("rows",)
    timeout = 300

    def setup(self, rows):
        self.X, self.y, *_ = workloads.regression(n=rows, d=20)

    def time_fit(self, rows):
        kernels.KernelRidge(kernel="rbf", random_state=0).fit(self.X, self.y)

    peakmem_fit = time_fit

    def time_search(self, rows):
        kernels.KernelRidgeCV(random_state=0).fit(self.X, self.y)


class Drift:
    def setup(self):
        self.reference, self.new = workloads.mixed_frames()

    def time_drift(self):
        kernels.DriftDetector().fit(self.reference).test(self.new)

    peakmem_drift = time_drift

    def time_blocks(self):
        kernels.mmd_test(self.reference.x0, self.new.x0, block_length=100, random_state=0)


class Watch:
    def setup(self):
        reference, new = workloads.mixed_frames(n=10_000)
        self.detector = kernels.DriftDetector().fit(reference)
        self.batches = [new[start : start + 1000] for start in range(0, 10_000, 1000)]

    def time_watch(self):
        list(self.detector.watch(self.batches))
