"""Variational inference, autoencoders and loss surfaces, on PyTorch, which is imported on first use."""

from statblitz._storage import publish
from statblitz.neural._adversarial import AdversarialAutoencoder
from statblitz.neural._conditional import ConditionalVAE
from statblitz.neural._importance import Evidence
from statblitz.neural._regressor import MultilayerRegressor, RankCondition
from statblitz.neural._sensitivity import PriorSensitivity, prior_sensitivity
from statblitz.neural._surface import CriticalPoints, ExtremeEigenvalues, LossSurface, SpectralDensity
from statblitz.neural._vae import VAE, CodeLength, DenoisingVAE
from statblitz.neural._variational import GradientVariance, VariationalInference

__all__ = [
    "VAE",
    "AdversarialAutoencoder",
    "CodeLength",
    "ConditionalVAE",
    "CriticalPoints",
    "DenoisingVAE",
    "Evidence",
    "ExtremeEigenvalues",
    "GradientVariance",
    "LossSurface",
    "MultilayerRegressor",
    "PriorSensitivity",
    "RankCondition",
    "SpectralDensity",
    "VariationalInference",
    "prior_sensitivity",
]
publish(__name__)
