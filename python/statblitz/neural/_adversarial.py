"""The adversarial autoencoder."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from statblitz._base.parameters import ParameterTypeError
from statblitz._base.typing import FloatArray, MatrixLike, RandomStateLike
from statblitz._torch.autograd import with_gradients
from statblitz.neural._autoencoder import Autoencoder

if TYPE_CHECKING:
    from statblitz._torch.backend import Backend


class AdversarialAutoencoder(Autoencoder):
    """An autoencoder whose codes a discriminator pushes towards any prior that can be sampled.

    Each batch takes three steps: on the reconstruction, on telling codes from the prior's draws, and on
    fooling the discriminator (Makhzani, Shlens, Jaitly, Goodfellow and Frey, 2015). The encoder has no
    density, so there is no likelihood to score. The other parameters are those of `VAE`.

    Parameters
    ----------
    n_components : int, default=8
    prior : optional
        A ``torch.distributions`` object, a frozen ``scipy.stats`` distribution, or a function of a count and
        a NumPy generator that returns so many codes. A distribution of one number applies to each coordinate.
        The default is N(0, I); others should have a scale of that order.
    encoder, decoder, discriminator : torch.nn.Module, optional
        They map rows to codes, codes to means or logits, and codes to one logit.

    Attributes
    ----------
    encoder_, decoder_, discriminator_ : torch.nn.Module
    loss_curve_ : ndarray of shape (n_epochs,)
        The mean of -log p(x | z) in training, for the rows as the networks see them.

    Examples
    --------
    >>> from scipy.stats import uniform
    >>> from sklearn.datasets import load_iris
    >>> from statblitz.neural import AdversarialAutoencoder
    >>> model = AdversarialAutoencoder(2, prior=uniform(-1, 2), n_epochs=5, random_state=0)
    >>> model.fit(load_iris().data).sample(3).shape
    (3, 4)
    """

    _foreign = ("encoder", "decoder", "discriminator", "prior")

    def __init__(
        self,
        n_components: int = 8,
        *,
        prior: Any = None,
        likelihood: str = "gaussian",
        hidden_sizes: Sequence[int] = (256,),
        encoder: Any = None,
        decoder: Any = None,
        discriminator: Any = None,
        n_epochs: int = 50,
        batch_size: int = 128,
        learning_rate: float = 0.001,
        device: Any = "cpu",
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        self.n_components, self.prior = n_components, prior
        self.likelihood, self.hidden_sizes = likelihood, hidden_sizes
        self.encoder, self.decoder, self.discriminator = encoder, decoder, discriminator
        self.n_epochs, self.batch_size, self.learning_rate = n_epochs, batch_size, learning_rate
        self.device, self.random_state, self.verbose = device, random_state, verbose

    @property
    def discriminator_(self) -> Any:
        """The trained discriminator, on the CPU."""
        return self._model.discriminator

    def _prior_draws(self, count: int, backend: "Backend") -> FloatArray:
        from statblitz._torch.library import torch

        prior, shape = self.prior, (count, self._n_features_out)
        draws: Any
        if prior is None:
            return super()._prior_draws(count, backend)
        if isinstance(prior, torch.distributions.Distribution):
            draws = prior.sample((count,) if prior.batch_shape + prior.event_shape else shape).cpu()
        elif hasattr(prior, "rvs"):
            # Only distributions of one number have a quantile function. SciPy drops axes of length 1.
            draws = prior.rvs(size=shape if hasattr(prior, "ppf") else count, random_state=backend.rng)
            draws = np.reshape(draws, (count, -1))
        elif callable(prior):
            draws = prior(count, backend.rng)
        else:
            raise ParameterTypeError(f"prior must be a distribution or a function, got {prior!r}.")
        codes = np.asarray(draws).astype(np.float64)
        if codes.shape != shape or not np.isfinite(codes).all():
            raise ValueError(f"prior must give finite draws of shape {shape}, got shape {codes.shape}.")
        return codes

    @with_gradients()
    def fit(self, X: MatrixLike, y: None = None) -> Self:
        """Learn to reconstruct X from codes that follow the prior."""
        from statblitz._torch.layers import network
        from statblitz._torch.training import train
        from statblitz.neural._latent import AdversarialModel

        with self._fitting() as (backend, plan):
            rows, size = self._training_rows(X, backend), self._n_features_out
            self._model = model = AdversarialModel(*self._networks(rows, size, backend))
            critic = network(self.discriminator, "discriminator", [size, 128, 128, 1], backend, "leaky_relu")
            objectives = model.objectives(critic, lambda n: backend.tensor(self._prior_draws(n, backend)))
            self.loss_curve_ = train(model, objectives, [rows], plan, backend)
        return self
