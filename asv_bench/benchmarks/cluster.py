"""k-means: time and peak memory, at the size of the races and at ten times it."""

import numpy as np

from statblitz import cluster

from .workloads import cluster as workloads


class Lloyd:
    params = (["low", "high", "double", "sparse"], [1, 10])
    param_names = ("workload", "scale")

    def setup(self, workload, scale):
        self.X, start = getattr(workloads, workload)(scale=scale)
        self.model = cluster.KMeans(len(start), init=start, max_iter=30, tol=0)

    def time_fit(self, workload, scale):
        self.model.fit(self.X)

    peakmem_fit = time_fit


class Embeddings:
    """The rows and the clusters both grow with the scale."""

    params = (["flat", "hierarchical", "balanced"], [0.1, 1])
    param_names = ("method", "scale")

    def setup(self, method, scale):
        self.X, start = workloads.embeddings(scale=scale)
        if method == "flat":
            self.model = cluster.KMeans(len(start), max_iter=10, tol=0, random_state=0)
        else:
            self.model = cluster.HierarchicalKMeans(len(start), balanced=method == "balanced", random_state=0)

    def time_fit(self, method, scale):
        self.model.fit(self.X)

    peakmem_fit = time_fit


class StoredTypes:
    params = (["float32", "float16", "int8"], ["euclidean", "cosine"])
    param_names = ("dtype", "metric")

    def setup(self, dtype, metric):
        self.X = workloads.topics(100_000, 384, 2000, 0, np.float16)
        self.X *= 127 / np.abs(self.X).max()
        self.X = self.X.astype(dtype)

    def time_fit(self, dtype, metric):
        cluster.KMeans(512, max_iter=10, tol=0, metric=metric, random_state=0).fit(self.X)

    peakmem_fit = time_fit


class ManyCellsInAPlane:
    def setup(self):
        self.X = workloads.mixture(500_000, 2, 100, 5.0, 0)[0]

    def time_fit(self):
        cluster.KMeans(8192, max_iter=30, random_state=0).fit(self.X)


class MiniBatch:
    params = (["low", "high", "sparse"], [1, 10])
    param_names = ("workload", "scale")

    def setup(self, workload, scale):
        self.X, start = getattr(workloads, workload)(scale=scale)
        self.model = cluster.MiniBatchKMeans(len(start), random_state=0)

    def time_fit(self, workload, scale):
        self.model.fit(self.X)

    peakmem_fit = time_fit


class Silhouette:
    """Three times the rows are about ten times the pairs."""

    params = (["few_columns", "few_embeddings"], ["euclidean", "cosine"], [1, 3])
    param_names = ("workload", "metric", "scale")

    def setup(self, workload, metric, scale):
        self.X, start = getattr(workloads, workload)(scale=scale)
        self.labels = cluster.KMeans(len(start), init=start, max_iter=1).fit_predict(self.X)

    def time_samples(self, workload, metric, scale):
        cluster.silhouette_samples(self.X, self.labels, metric=metric)

    peakmem_samples = time_samples


class Scan:
    def setup(self):
        self.X = workloads.few_columns()[0]

    def time_scan(self):
        cluster.scan_kmeans(self.X, range(2, 31), random_state=0)

    def time_sampled_silhouette(self):
        cluster.silhouette_score(self.X, self.X[:, 0] > self.X[:, 1], sample_size=5000, random_state=0)


class Prediction:
    params = (["low", "high", "sparse"],)
    param_names = ("workload",)

    def setup(self, workload):
        self.X, start = getattr(workloads, workload)()
        self.model = cluster.KMeans(len(start), init=start, max_iter=2).fit(self.X)

    def time_predict(self, workload):
        self.model.predict(self.X)

    def time_transform(self, workload):
        self.model.transform(self.X)


class Seeding:
    params = (["k-means++", "k-means||", "k-means#"], [1, 10])
    param_names = ("method", "scale")

    def setup(self, method, scale):
        self.X, self.start = workloads.seeding(scale=scale)
        self.seed = {
            "k-means++": cluster.kmeans_plusplus,
            "k-means||": cluster.kmeans_parallel,
            "k-means#": cluster.kmeans_sharp,
        }[method]

    def time_seed(self, method, scale):
        self.seed(self.X, len(self.start), random_state=0)

    peakmem_seed = time_seed


class Streaming:
    params = ([1, 10],)
    param_names = ("scale",)

    def time_stream(self, scale):
        rng, model = np.random.default_rng(0), cluster.StreamingKMeans(26, random_state=0)
        for _ in range(100 * scale):
            model.partial_fit(rng.random((10_000, 16), dtype=np.float32))
        return model.cluster_centers_

    peakmem_stream = time_stream


class Relaxation:
    params = (["balls", "overlapping_balls"], [1, 10])
    param_names = ("workload", "scale")

    def setup(self, workload, scale):
        self.X = getattr(workloads, workload)(scale=scale)[0]

    def time_fit(self, workload, scale):
        cluster.SDPKMeans(4, random_state=0).fit(self.X)

    peakmem_fit = time_fit


class Certificate:
    params = ([100_000, 1_000_000],)
    param_names = ("n",)

    def setup(self, n):
        self.X, self.labels = workloads.balls(scale=n / 300)[0], np.arange(n) % 4

    def time_certify(self, n):
        cluster.certify_kmeans(self.X, self.labels)

    peakmem_certify = time_certify
