"""k-means and its variants, seedings, relaxations and certificate; the silhouette; spectral clustering."""

from statblitz._storage import publish
from statblitz.cluster._certificate import KMeansCertificate, certify_kmeans
from statblitz.cluster._cuts import normalized_cut, ratio_cut
from statblitz.cluster._hierarchical import HierarchicalKMeans
from statblitz.cluster._kmeans import KMeans
from statblitz.cluster._mini_batch import MiniBatchKMeans
from statblitz.cluster._scan import KMeansScan, scan_kmeans
from statblitz.cluster._sdp_kmeans import SDPKMeans
from statblitz.cluster._seeding import kmeans_parallel, kmeans_plusplus, kmeans_sharp
from statblitz.cluster._silhouette import silhouette_samples, silhouette_score
from statblitz.cluster._spectral import SpectralClustering
from statblitz.cluster._streaming import StreamingKMeans

__all__ = [
    "HierarchicalKMeans",
    "KMeans",
    "KMeansCertificate",
    "KMeansScan",
    "MiniBatchKMeans",
    "SDPKMeans",
    "SpectralClustering",
    "StreamingKMeans",
    "certify_kmeans",
    "kmeans_parallel",
    "kmeans_plusplus",
    "kmeans_sharp",
    "normalized_cut",
    "ratio_cut",
    "scan_kmeans",
    "silhouette_samples",
    "silhouette_score",
]
publish(__name__)
