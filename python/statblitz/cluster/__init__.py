"""k-means with its seedings, streaming, convex relaxations and a proof of optimality; spectral clustering."""

from statblitz._storage import publish
from statblitz.cluster._certificate import KMeansCertificate, certify_kmeans
from statblitz.cluster._cuts import normalized_cut, ratio_cut
from statblitz.cluster._kmeans import KMeans
from statblitz.cluster._sdp_kmeans import SDPKMeans
from statblitz.cluster._seeding import kmeans_parallel, kmeans_plusplus, kmeans_sharp
from statblitz.cluster._spectral import SpectralClustering
from statblitz.cluster._streaming import StreamingKMeans

__all__ = [
    "KMeans",
    "KMeansCertificate",
    "SDPKMeans",
    "SpectralClustering",
    "StreamingKMeans",
    "certify_kmeans",
    "kmeans_parallel",
    "kmeans_plusplus",
    "kmeans_sharp",
    "normalized_cut",
    "ratio_cut",
]
publish(__name__)
