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


def superkmeans_lloyd(quantizer):
    """superkmeans takes no start: it draws random rows of its own."""

    def contender(data):
        from superkmeans import SuperKMeans

        X, start = data
        options = {
            "hierarchical": False,
            "iters": ITERATIONS,
            "early_termination": False,
            "quantizer": quantizer,
        }
        options |= {"sampling_fraction": 1.0, "max_points_per_cluster": len(X)}
        return lambda: SuperKMeans(len(start), X.shape[1], **options).train(X)

    return contender


def plusplus(module):
    def contender(data):
        seed = importlib.import_module(module).kmeans_plusplus
        return lambda: seed(data[0], len(data[1]), random_state=0)[0]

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
SEEDING = {"statblitz": plusplus(OURS), "scikit-learn": plusplus(SKLEARN)}
SDP = {"statblitz": our_sdp, "cvxpy-scs": cvxpy_sdp}

RACES = [
    Race("kmeans-low", workloads.low, FLOAT32, log_inertia, 0.002, 3),
    Race("kmeans-high", workloads.high, WIDE, log_inertia, 0.002, 2),
    Race("kmeans-seeding", workloads.seeding, SEEDING, log_inertia, 0.01, 8),
    Race("kmeans-separated", workloads.separated, WIDE, log_inertia, 0.002, 2),
    Race("kmeans-float64", workloads.double, ANY_INPUT | ELKAN, log_inertia, 0.002, 1),
    Race("kmeans-sparse", workloads.sparse, ANY_INPUT | ELKAN, log_inertia, 0.002, 1),
    Race("kmeans-letter", workloads.letter, FLOAT32 | ELKAN, log_inertia, 0.002, 1),
    Race("kmeans-mnist", workloads.mnist, WIDE | ELKAN, log_inertia, 0.002, 1),
    Race("kmeans-tiny", workloads.tiny, ANY_INPUT, log_inertia, 0.002, 1),
    Race("sdp-kmeans", workloads.balls, SDP, log_partition_cost, 1e-9, 20),
    Race("sdp-overlap", workloads.overlapping_balls, SDP, log_partition_cost, 1e-9, 20),
]
