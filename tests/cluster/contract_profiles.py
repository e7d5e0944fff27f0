from statblitz.cluster import (
    HierarchicalKMeans,
    KMeans,
    MiniBatchKMeans,
    SDPKMeans,
    SpectralClustering,
    StreamingKMeans,
)
from tests.contracts.discovery import Profile

SHUFFLED = (
    "the check also shuffles the rows, which changes what a seed draws; in order, weights equal repeats"
)
DRAWN = "the number of rows sets the size of a batch and the steps, so weights equal repeats only in law"
WEIGHT_CHECKS = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]

PROFILES = {
    KMeans: Profile(params={"n_clusters": 3}, exempt=dict.fromkeys(WEIGHT_CHECKS, SHUFFLED)),
    HierarchicalKMeans: Profile(params={"n_clusters": 3}, exempt=dict.fromkeys(WEIGHT_CHECKS, SHUFFLED)),
    MiniBatchKMeans: Profile(
        params={"n_clusters": 3},
        exempt=dict.fromkeys([*WEIGHT_CHECKS, "test_integer_weights_equal_repeated_rows"], DRAWN),
    ),
    StreamingKMeans: Profile(
        params={"n_clusters": 3}, exempt={"check_sample_weight_equivalence_on_dense_data": SHUFFLED}
    ),
    SpectralClustering: Profile(
        params={"n_clusters": 3, "n_init": 2},
        rescaled=lambda estimator, factor: {"gamma": estimator.gamma / factor**2},
    ),
    SDPKMeans: Profile(
        params={
            "n_clusters": 3,
        }
    ),
}
