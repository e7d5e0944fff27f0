"""The shape of data: principal components, manifolds, diffusion maps and density ridges."""

from statblitz._storage import publish
from statblitz.manifold._isomap import Isomap
from statblitz.manifold._kernel_pca import KernelPCA
from statblitz.manifold._locally_linear import LocallyLinearEmbedding
from statblitz.manifold._pca import PCA
from statblitz.manifold._ridge import DensityRidge, hausdorff_distance
from statblitz.manifold._spectral import DiffusionMap, SpectralEmbedding

__all__ = [
    "PCA",
    "DensityRidge",
    "DiffusionMap",
    "Isomap",
    "KernelPCA",
    "LocallyLinearEmbedding",
    "SpectralEmbedding",
    "hausdorff_distance",
]
publish(__name__)
