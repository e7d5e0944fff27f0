"""The variational autoencoder, its denoising form, and the bits-back code length."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from statblitz._base.parameters import check_choice, check_float, check_int
from statblitz._base.results import Result
from statblitz._base.typing import FloatArray, MatrixLike, RandomStateLike
from statblitz._numerics.mean_error import skewness, tail_widening
from statblitz._torch.autograd import with_gradients
from statblitz.neural._autoencoder import Autoencoder
from statblitz.neural._base import finite_rows

if TYPE_CHECKING:
    from statblitz._torch.backend import Backend


@dataclass(frozen=True, repr=False, eq=False)
class CodeLength(Result):
    """The length of the bits-back code, in nats for each row.

    With a Gaussian likelihood it is that of a density: add -log(precision) for each column.

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.neural import VAE
    >>> X = np.eye(4).repeat(20, axis=0)
    >>> code = VAE(2, likelihood="bernoulli", n_epochs=5, random_state=0).fit(X).code_length(X)
    >>> bool(np.isclose(code.length, code.rate + code.distortion)), code.excess > 0
    (True, True)
    """

    #: E[log q(z | x) - log p(z) - log p(x | z)], which is minus the ELBO.
    length: float
    #: The standard error of ``length`` over rows, widened for their skewness; NaN for one row.
    stderr: float
    #: E[log q(z | x) - log p(z)]: the cost of the code, net of the bits that come back.
    rate: float
    #: E[-log p(x | z)].
    distortion: float
    #: ``length`` less the estimated -log p(x). It rises to KL(q(z | x) || p(z | x)) with the draws.
    excess: float
    #: How many coordinates of the code have a variance above 0.01 over the rows.
    active_units: int

    @property
    def bits(self) -> float:
        """``length`` in bits."""
        return self.length / math.log(2)


def _mean_error(values: FloatArray, is_plain: bool = False) -> float:
    """1.96 times it reaches the far end of the 95% interval that allows for skewness.

    The allowance is the first term of the t statistic's Edgeworth expansion (Hall 1992), or more under a
    heavy tail.
    """
    n = len(values)
    if n < 2:
        return math.nan
    found = 0 if is_plain else skewness(values)
    allowance = found / math.sqrt(n) * (2 * 1.96**2 + 1) / (6 * 1.96)
    plain = float(np.linalg.norm(values - values.mean())) / math.sqrt(n * (n - 1))
    return plain * (tail_widening(found, n) + allowance)


class VariationalAutoencoder(Autoencoder):
    n_flows: int
    autoregressive: bool
    warmup_epochs: int

    #: Whether the error of a code's length leaves out the allowance for skewness, as in format 1.
    _plain_error = False

    def _parts(self, rows: Any, backend: "Backend", n_classes: int = 0) -> tuple[Any, Any, int, int]:
        size, n_flows = self._n_features_out, check_int("n_flows", self.n_flows, 0)
        n_outputs = 2 * size + n_flows * (2 * size + 1)
        return *self._networks(rows, n_outputs, backend, n_classes, self.autoregressive), n_flows

    def _warmup(self) -> int:
        return check_int("warmup_epochs", self.warmup_epochs, 0, maximum=self.n_epochs)

    def _log_volume(self) -> float:
        """What standardising adds to a log density."""
        return float(np.log(self._scaling.scale).sum()) if self._scaling else 0.0

    def _summaries(self, method: str, *arrays: Any, n_draws: int) -> FloatArray:
        """Columns of rate, distortion and log likelihood, in the units of X."""
        columns = self._evaluate(method, *arrays, n_draws=self._check_count("n_draws", n_draws))
        return columns + self._log_volume() * np.array([0, 1, -1])

    def _code_length(self, summaries: FloatArray, codes: FloatArray) -> CodeLength:
        rate, distortion, evidence = summaries.mean(axis=0).tolist()
        stderr = _mean_error(summaries[:, 0] + summaries[:, 1], self._plain_error)
        length, active = rate + distortion, int((codes.var(axis=0) > 0.01).sum())
        return CodeLength(length, stderr, rate, distortion, length + evidence, active)


class VAE(VariationalAutoencoder):
    """A variational autoencoder: z ~ N(0, I), a decoder for p(x | z), and an encoder for q(z | x).

    Parameters
    ----------
    n_components : int, default=16
        The size of the code z.
    likelihood : {"gaussian", "bernoulli"}, default="gaussian"
        A Gaussian has one learned variance, so columns should share their unit; the networks see X centred
        and divided by one common scale. Bernoulli needs X between 0 and 1, and gives probabilities only if
        X is binary.
    hidden_sizes : sequence of int, default=(256,)
        The ReLU layers of the default encoder, which the decoder mirrors. With none, and a Gaussian
        likelihood, the model is probabilistic PCA.
    n_flows : int, default=0
        Planar flows after the Gaussian of q(z | x), each with parameters from the encoder.
    autoregressive : bool, default=False
        Add a masked network to the decoder, through which each column also depends on those before it.
    warmup_epochs : int, default=0
        The weight of the KL term rises from 0 to 1 over these epochs.
    encoder, decoder : torch.nn.Module, optional
        Copies are trained. With k = ``n_components``, the encoder maps rows to k means, k log standard
        deviations and 2k + 1 numbers for each flow. The decoder maps codes to means or logits.
    n_epochs : int, default=50
    batch_size : int, default=128
    learning_rate : float, default=0.003
        Adam's step for the first half of training, after which it falls to zero.
    device : str or torch.device, default="cpu"
    random_state : int, Generator, RandomState or None, default=None
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    encoder_, decoder_ : torch.nn.Module
    loss_curve_ : ndarray of shape (n_epochs,)
        The mean training loss, which is minus the ELBO after the warm-up.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from statblitz.neural import VAE
    >>> X = load_digits().data > 7
    >>> vae = VAE(4, likelihood="bernoulli", n_epochs=5, random_state=0).fit(X)
    >>> vae.transform(X).shape, vae.sample(3).shape
    ((1797, 4), (3, 64))
    """

    def __init__(
        self,
        n_components: int = 16,
        *,
        likelihood: str = "gaussian",
        hidden_sizes: Sequence[int] = (256,),
        n_flows: int = 0,
        autoregressive: bool = False,
        warmup_epochs: int = 0,
        encoder: Any = None,
        decoder: Any = None,
        n_epochs: int = 50,
        batch_size: int = 128,
        learning_rate: float = 0.003,
        device: Any = "cpu",
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        self.n_components, self.likelihood, self.hidden_sizes = n_components, likelihood, hidden_sizes
        self.n_flows, self.autoregressive, self.warmup_epochs = n_flows, autoregressive, warmup_epochs
        self.encoder, self.decoder = encoder, decoder
        self.n_epochs, self.batch_size, self.learning_rate = n_epochs, batch_size, learning_rate
        self.device, self.random_state, self.verbose = device, random_state, verbose

    def _corrupter(self, backend: "Backend") -> Callable[[Any], Any]:
        return lambda x: x

    @with_gradients()
    def fit(self, X: MatrixLike, y: None = None) -> Self:
        """Maximise the lower bound on the likelihood of X."""
        from statblitz._torch.training import train
        from statblitz.neural._latent import VariationalModel

        with self._fitting() as (backend, plan):
            rows = self._training_rows(X, backend)
            self._model = VariationalModel(*self._parts(rows, backend))
            self.__dict__.pop("_plain_error", None)
            objectives = self._model.objectives(self._warmup(), self._corrupter(backend), backend)
            self.loss_curve_ = train(self._model, objectives, [rows], plan, backend) + self._log_volume()
        return self

    def score_samples(self, X: MatrixLike, *, n_draws: int = 100) -> FloatArray:
        """log p(x) by importance sampling from q(z | x). It is low on average, less so with more draws."""
        rows = self._new_rows(X)
        return self._summaries("summaries", self._standard(rows), n_draws=n_draws)[:, 2]

    def score(self, X: MatrixLike, y: None = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def code_length(self, X: MatrixLike, *, n_draws: int = 100) -> CodeLength:
        """The mean length of the bits-back code for these rows, and its parts."""
        X = self._new_rows(X)
        rows = self._standard(X)
        summaries = self._summaries("summaries", rows, n_draws=n_draws)
        return self._code_length(summaries, self._evaluate("encode", rows))


class DenoisingVAE(VAE):
    """A `VAE` whose encoder learns from corrupted rows x~, while its decoder explains the clean ones.

    It maximises E[log p(x, z) - log q(z | x~)] over the corruption and z, a lower bound on log p(x)
    (Im, Ahn, Memisevic and Bengio, 2017). ``inverse_transform(transform(X))`` removes noise. The other
    parameters and the attributes are those of `VAE`.

    Parameters
    ----------
    corruption : {"gaussian", "mask", "salt_and_pepper"} or callable, default="gaussian"
        Add normal noise; zero some entries; or set some to 0 or 1 at random, for a Bernoulli likelihood.
        It acts on rows as the encoder sees them. A callable maps such a tensor to its corrupted form.
    noise_level : float, default=0.1
        The standard deviation of the noise, or the share of entries that are replaced.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from statblitz.neural import DenoisingVAE
    >>> X = load_iris().data
    >>> model = DenoisingVAE(2, noise_level=0.3, n_epochs=20, random_state=0).fit(X)
    >>> bool(model.denoising_bound(X).mean() < model.score(X))
    True
    """

    _foreign = ("encoder", "decoder", "corruption")

    def __init__(
        self,
        n_components: int = 16,
        *,
        corruption: str | Callable[[Any], Any] = "gaussian",
        noise_level: float = 0.1,
        likelihood: str = "gaussian",
        hidden_sizes: Sequence[int] = (256,),
        n_flows: int = 0,
        autoregressive: bool = False,
        warmup_epochs: int = 0,
        encoder: Any = None,
        decoder: Any = None,
        n_epochs: int = 50,
        batch_size: int = 128,
        learning_rate: float = 0.003,
        device: Any = "cpu",
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        self.corruption, self.noise_level = corruption, noise_level
        self.n_components, self.likelihood, self.hidden_sizes = n_components, likelihood, hidden_sizes
        self.n_flows, self.autoregressive, self.warmup_epochs = n_flows, autoregressive, warmup_epochs
        self.encoder, self.decoder = encoder, decoder
        self.n_epochs, self.batch_size, self.learning_rate = n_epochs, batch_size, learning_rate
        self.device, self.random_state, self.verbose = device, random_state, verbose

    def _corrupter(self, backend: "Backend") -> Callable[[Any], Any]:
        from statblitz.neural._latent import corrupted

        kind = self.corruption
        if not callable(kind):
            check_choice("corruption", kind, ("gaussian", "mask", "salt_and_pepper"))
        if kind == "salt_and_pepper" and self._scaling:
            raise ValueError("corruption='salt_and_pepper' needs likelihood='bernoulli'.")
        level = check_float("noise_level", self.noise_level, 0, math.inf if kind == "gaussian" else 1)
        return lambda x: corrupted(x, kind, level, backend)

    def denoising_bound(self, X: MatrixLike, *, n_draws: int = 20) -> FloatArray:
        """The bound that training maximises, for each clean row, from ``n_draws`` corruptions of it."""
        X, n_draws = self._new_rows(X), self._check_count("n_draws", n_draws)
        with self._using(self._seed) as (backend, model):
            corrupt = self._corrupter(backend)

            def mean_cost(x: Any) -> Any:
                copies = x.repeat(n_draws, 1)
                return model.costs(copies, corrupt(copies), 1.0, backend).view(n_draws, -1).mean(0)

            costs = backend.map_rows(mean_cost, self._standard(X), width=n_draws * max(X.shape[1], 256))
        return -finite_rows(costs) - self._log_volume()
