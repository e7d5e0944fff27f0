"""k-means races. The loss is the logarithm of the inertia, so a difference of 0.002 is 0.2%."""

import importlib

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances_argmin_min

from asv_bench.benchmarks.workloads import cluster as workloads
from asv_bench.peers.race import Race

ITERATIONS = 30


def log_inertia(data, centers):
    distances = pairwise_distances_argmin_min(data[0].astype(float), np.asarray(centers, dtype=float))[1]
    return np.log(distances @ distances)


def lloyd(module, **options):
    def contender(data):
        X, start = data
        model = importlib.import_module(module).KMeans(
            len(start), init=start, n_init=1, max_iter=ITERATIONS, tol=0, **options
        )
        return lambda: model.fit(X).cluster_centers_

    return contender


def faiss_lloyd(data):
    import faiss

    X, start = data

    def fit():
        model = faiss.Kmeans(X.shape[1], len(start), niter=ITERATIONS, max_points_per_centroid=len(X))
        model.train(X, init_centroids=start.astype(np.float32, copy=False))
        return model.centroids

    return fit


def faiss_super(iterations=ITERATIONS):
    """It takes no start, and draws random rows of its own."""

    def contender(data):
        import faiss

        X, start = data

        def fit():
            model = faiss.SuperKmeans(
                X.shape[1], len(start), niter=iterations, max_points_per_centroid=len(X)
            )
            model.train(X)
            return model.centroids

        return fit

    return contender


def superkmeans(**options):
    """It takes no start either."""

    def contender(data):
        from superkmeans import SuperKMeans

        X, start = data
        return lambda: SuperKMeans(len(start), X.shape[1], max_points_per_cluster=len(X), **options).train(X)

    return contender


def superkmeans_lloyd(quantizer, iterations=ITERATIONS):
    return superkmeans(
        hierarchical=False,
        iters=iterations,
        early_termination=False,
        quantizer=quantizer,
        sampling_fraction=1.0,
    )


def seeded(module, name, **options):
    def contender(data):
        model = getattr(importlib.import_module(module), name)(len(data[1]), random_state=0, **options)
        return lambda: model.fit(data[0]).cluster_centers_

    return contender


def faiss_plusplus(data):
    """The plain form, with one draw for each centre."""
    import faiss

    X, k = data[0], len(data[1])

    def seed():
        seeding, centers = (
            faiss.ClusteringInitialization(X.shape[1], k),
            np.empty((k, X.shape[1]), np.float32),
        )
        seeding.method = faiss.ClusteringInitMethod_KMEANS_PLUS_PLUS
        rows = np.ascontiguousarray(X, np.float32)
        seeding.init_centroids(len(X), faiss.swig_ptr(rows), faiss.swig_ptr(centers))
        return centers

    return seed


def silhouette(module):
    def contender(data):
        samples = importlib.import_module(module).silhouette_samples
        labels = pairwise_distances_argmin_min(*data)[0]
        return lambda: (samples(data[0], labels), labels)

    return contender


def silhouette_error(data, output):
    """The largest error of a hundred rows' silhouettes, against differences in float64."""
    X, (values, labels) = data[0].astype(float), output
    sizes, worst = np.bincount(labels), 0.0
    for i in np.linspace(0, len(X) - 1, 100, dtype=int):
        sums, own = np.bincount(labels, cdist(X[i : i + 1], X)[0]), labels[i]
        if sizes[own] > 1:
            others = (sizes > 0) & (np.arange(len(sizes)) != own)
            a, b = sums[own] / (sizes[own] - 1), (sums[others] / sizes[others]).min()
            worst = max(worst, abs(values[i] - (b - a) / max(a, b)))
    return worst


def plusplus(module, **options):
    def contender(data):
        seed = importlib.import_module(module).kmeans_plusplus
        return lambda: seed(data[0], len(data[1]), random_state=0, **options)[0]

    return contender


def our_sdp(data):
    from statblitz.cluster import SDPKMeans

    return lambda: SDPKMeans(len(data[1]), random_state=0).fit(data[0]).labels_


def cvxpy_sdp(data):
    import cvxpy as cp
    from sklearn.cluster import KMeans

    X, k = data[0], len(data[1])

    def fit():
        Z = cp.Variable((len(X), len(X)), PSD=True)
        objective = cp.Minimize(cp.sum(cp.multiply(cdist(X, X, "sqeuclidean"), Z)))
        cp.Problem(objective, [Z >= 0, cp.sum(Z, axis=1) == 1, cp.trace(Z) == k]).solve(solver=cp.SCS)
        return KMeans(k, n_init=10, random_state=0).fit_predict(Z.value @ X)

    return fit


def log_partition_cost(data, labels):
    return np.log(sum(data[0][labels == j].var(axis=0).sum() * np.sum(labels == j) for j in set(labels)))


OURS, SKLEARN = "statblitz.cluster", "sklearn.cluster"
ANY_INPUT = {"statblitz": lloyd(OURS), "scikit-learn": lloyd(SKLEARN), "intelex": lloyd("sklearnex.cluster")}
ELKAN = {"scikit-learn-elkan": lloyd(SKLEARN, algorithm="elkan")}
FLOAT32 = ANY_INPUT | {"faiss": faiss_lloyd}
WIDE = FLOAT32 | {"superkmeans": superkmeans_lloyd("f32"), "superkmeans-sq8": superkmeans_lloyd("sq8")}
WIDE |= {"faiss-super": faiss_super()}
SEEDING = {"statblitz": plusplus(OURS), "scikit-learn": plusplus(SKLEARN)}
PLAIN_SEEDING = {
    "statblitz": plusplus(OURS, n_local_trials=1),
    "scikit-learn": plusplus(SKLEARN, n_local_trials=1),
    "faiss": faiss_plusplus,
}
EMBEDDINGS = {
    "statblitz": seeded(OURS, "KMeans", max_iter=10, tol=0),
    "superkmeans": superkmeans_lloyd("f32", 10),
    "faiss-super": faiss_super(10),
}
HIERARCHICAL = {
    "statblitz": seeded(OURS, "HierarchicalKMeans"),
    "superkmeans": superkmeans(hierarchical=True),
}
MINI_BATCH = {
    "statblitz": seeded(OURS, "MiniBatchKMeans"),
    "scikit-learn": seeded(SKLEARN, "MiniBatchKMeans"),
}
SILHOUETTE = {"statblitz": silhouette(OURS), "scikit-learn": silhouette("sklearn.metrics")}
SDP = {"statblitz": our_sdp, "cvxpy-scs": cvxpy_sdp}

RACES = [
    Race("kmeans-low", workloads.low, FLOAT32, log_inertia, 0.002, 3),
    Race("kmeans-high", workloads.high, WIDE, log_inertia, 0.002, 2),
    Race("kmeans-seeding", workloads.seeding, SEEDING, log_inertia, 0.01, 8),
    Race("kmeans-seeding-plain", workloads.seeding, PLAIN_SEEDING, log_inertia, 0.02, 1),
    Race("kmeans-separated", workloads.separated, WIDE, log_inertia, 0.002, 2),
    Race("kmeans-float64", workloads.double, ANY_INPUT | ELKAN, log_inertia, 0.002, 1),
    Race("kmeans-sparse", workloads.sparse, ANY_INPUT | ELKAN, log_inertia, 0.002, 1),
    Race("kmeans-letter", workloads.letter, FLOAT32 | ELKAN, log_inertia, 0.002, 1),
    Race("kmeans-mnist", workloads.mnist, WIDE | ELKAN, log_inertia, 0.002, 1),
    Race("kmeans-tiny", workloads.tiny, ANY_INPUT, log_inertia, 0.002, 1),
    Race("kmeans-embeddings", workloads.embeddings, EMBEDDINGS, log_inertia, 0, 3),
    Race("kmeans-words", workloads.words, EMBEDDINGS, log_inertia, 0, 3),
    Race("kmeans-hierarchical", workloads.embeddings, HIERARCHICAL, log_inertia, 0, 1.5),
    Race("kmeans-hierarchical-words", workloads.words, HIERARCHICAL, log_inertia, 0, 1.5),
    Race("minibatch-high", workloads.high, MINI_BATCH, log_inertia, 0.005, 3),
    Race("minibatch-sparse", workloads.sparse, MINI_BATCH, log_inertia, 0.02, 3),
    Race("minibatch-mnist", workloads.mnist, MINI_BATCH, log_inertia, 0.02, 3),
    Race("minibatch-tiny", workloads.tiny, MINI_BATCH, log_inertia, 0.1, 3),
    Race("silhouette-low", workloads.few_columns, SILHOUETTE, silhouette_error, 1e-6, 5),
    Race("silhouette-embeddings", workloads.few_embeddings, SILHOUETTE, silhouette_error, 1e-6, 5),
    Race("silhouette-mnist", workloads.mnist, SILHOUETTE, silhouette_error, 1e-6, 5),
    Race("silhouette-tiny", workloads.tiny, SILHOUETTE, silhouette_error, 1e-6, 5),
    Race("sdp-kmeans", workloads.balls, SDP, log_partition_cost, 1e-9, 20),
    Race("sdp-overlap", workloads.overlapping_balls, SDP, log_partition_cost, 1e-9, 20),
]
