"""Transfer learning: measure a shift, bound its cost, adapt, and learn from proxies and side information.

PyTorch is imported only when a network is trained or `hsic_loss` is called.
"""

from statblitz._storage import publish
from statblitz.transfer._adaptation import CovarianceAlignment, DomainMixture, ImportanceWeighting
from statblitz.transfer._bound import BoundResult, ben_david_bound
from statblitz.transfer._comparison import TransferComparison, compare_transfer
from statblitz.transfer._divergence import DivergenceResult, h_delta_h_divergence
from statblitz.transfer._few_shot import FewShotClassifier
from statblitz.transfer._hsic_loss import hsic_loss
from statblitz.transfer._joint_error import JointErrorResult, estimate_joint_error
from statblitz.transfer._proxy import ProxyTransferClassifier, ProxyTransferRegressor
from statblitz.transfer._weights import WeightsResult, classifier_weights, kernel_mean_matching

__all__ = [
    "BoundResult",
    "CovarianceAlignment",
    "DivergenceResult",
    "DomainMixture",
    "FewShotClassifier",
    "ImportanceWeighting",
    "JointErrorResult",
    "ProxyTransferClassifier",
    "ProxyTransferRegressor",
    "TransferComparison",
    "WeightsResult",
    "ben_david_bound",
    "classifier_weights",
    "compare_transfer",
    "estimate_joint_error",
    "h_delta_h_divergence",
    "hsic_loss",
    "kernel_mean_matching",
]
publish(__name__)
