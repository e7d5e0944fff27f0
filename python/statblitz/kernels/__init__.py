"""Kernel statistics: Gram matrices, tests of independence and of equal distributions, and embeddings."""

from statblitz._gram.cholesky import CholeskyResult
from statblitz._gram.functions import gram, gram_operator, pivoted_cholesky
from statblitz._gram.kernel import Kernel
from statblitz._gram.null import KernelTestResult
from statblitz._storage import publish
from statblitz.kernels._cause_effect import CauseEffectClassifier
from statblitz.kernels._conditional import conditional_hsic_test
from statblitz.kernels._distance import distance_correlation, distance_covariance
from statblitz.kernels._embedding import MeanEmbedding, RandomFourierFeatures, sample_anomaly_scores
from statblitz.kernels._hsic import hsic, hsic_matrix, hsic_test
from statblitz.kernels._mmd import goodness_of_fit_test, mmd, mmd_test, mmd_witness

__all__ = [
    "CauseEffectClassifier",
    "CholeskyResult",
    "Kernel",
    "KernelTestResult",
    "MeanEmbedding",
    "RandomFourierFeatures",
    "conditional_hsic_test",
    "distance_correlation",
    "distance_covariance",
    "goodness_of_fit_test",
    "gram",
    "gram_operator",
    "hsic",
    "hsic_matrix",
    "hsic_test",
    "mmd",
    "mmd_test",
    "mmd_witness",
    "pivoted_cholesky",
    "sample_anomaly_scores",
]
publish(__name__)
