"""What the autoencoders share."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from statblitz._base.idle import refuse_idle
from statblitz._base.parameters import check_bool, check_choice, check_int
from statblitz._base.typing import FloatArray, MatrixLike, RandomStateLike
from statblitz._input import check_features, check_matrix
from statblitz._runtime.memory import require_memory
from statblitz._torch.schedule import check_hidden_sizes
from statblitz.neural._base import NetworkEstimator, Scaling

if TYPE_CHECKING:
    from statblitz._torch.backend import Backend
    from statblitz._torch.library import Tensor


class Autoencoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NetworkEstimator):
    n_components: int
    likelihood: str
    encoder: Any
    decoder: Any
    _foreign: tuple[str, ...] = ("encoder", "decoder")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def encoder_(self) -> Any:
        """The trained encoder, on the CPU."""
        return self._model.encoder

    @property
    def decoder_(self) -> Any:
        """The trained decoder, on the CPU."""
        return self._model.observation.decoder

    def _training_rows(self, X: MatrixLike, backend: "Backend") -> "Tensor":
        X = check_features(self, X, reset=True)
        gaussian = check_choice("likelihood", self.likelihood, ("gaussian", "bernoulli")) == "gaussian"
        self._scaling = Scaling.of(X, common=True) if gaussian else None
        self._n_features_out = check_int("n_components", self.n_components, 1)
        return backend.tensor(self._standard(X))

    def _standard(self, X: FloatArray) -> FloatArray:
        if self._scaling:
            return self._scaling.apply(X)
        if X.min() < 0 or X.max() > 1:
            raise ValueError(
                f"likelihood='bernoulli' needs X between 0 and 1, but it spans {X.min():g} to {X.max():g}. "
                "Rescale it, or use likelihood='gaussian'."
            )
        return X

    def _original(self, rows: FloatArray) -> FloatArray:
        return self._scaling.undo(rows) if self._scaling else rows.astype(np.float64)

    def _networks(
        self,
        rows: "Tensor",
        n_outputs: int,
        backend: "Backend",
        n_classes: int = 0,
        autoregressive: Any = False,
    ) -> tuple[Any, Any, int]:
        """The encoder, the model of observations and the size of the code."""
        from statblitz._torch.layers import network
        from statblitz.neural._latent import Autoregression, Observation

        hidden, n_features, n_codes = (
            check_hidden_sizes(self.hidden_sizes),
            rows.shape[1],
            self._n_features_out + n_classes,
        )
        modules = [
            getattr(self, name, False) for name in ("encoder", "decoder", "classifier", "discriminator")
        ]
        refuse_idle(
            self,
            "modules of your own",
            hidden_sizes=autoregressive or any(module is None for module in modules),
        )
        encoder = network(self.encoder, "encoder", [n_features + n_classes, *hidden, n_outputs], backend)
        decoder = network(self.decoder, "decoder", [n_codes, *hidden[::-1], n_features], backend)
        if self.decoder is None and not self._scaling:
            decoder[-1].bias.data = rows.mean(0).logit(1e-3)
        context = None
        if check_bool("autoregressive", autoregressive):
            context = Autoregression(n_features, n_codes, max(hidden, default=n_features), backend)
        return encoder, Observation(decoder, not self._scaling, context, backend), self._n_features_out

    def _check_codes(self, Z: ArrayLike) -> FloatArray:
        check_is_fitted(self)
        codes = check_matrix(Z, "Z")
        if codes.shape[1] != self._n_features_out:
            raise ValueError(f"Z must have {self._n_features_out} columns, got {codes.shape[1]}.")
        return codes

    def _check_count(self, name: str, count: Any) -> int:
        check_is_fitted(self)
        width = max(self.n_features_in_, self._n_features_out)
        require_memory(24 * check_int(name, count, 1) * width, f"{name}={count}", "Ask for fewer.")
        return int(count)

    def _prior_draws(self, count: int, backend: "Backend") -> FloatArray:
        return backend.rng.normal(size=(count, self._n_features_out))

    def _sample(
        self, count: int, noise: bool, random_state: RandomStateLike, labels: FloatArray | None = None
    ) -> FloatArray:
        with self._using(random_state) as (backend, model):
            codes, source = self._prior_draws(count, backend), backend if check_bool("noise", noise) else None
            rows = backend.map_rows(
                lambda code: model.observation.generate(code, source),
                codes if labels is None else np.hstack([codes, labels]),
                width=max(self.n_features_in_, 256),
            )
        return self._original(rows)

    def transform(self, X: MatrixLike) -> FloatArray:
        """The code of each row: the mean of q(z | x), or with flows the image of the Gaussian's mean."""
        X = self._new_rows(X)
        return self._evaluate("encode", self._standard(X)).astype(X.dtype)

    def inverse_transform(self, Z: ArrayLike) -> FloatArray:
        """The mean of p(x | z) for each code; an autoregressive decoder takes each column's mode in turn."""
        codes = self._check_codes(Z)
        return self._original(self._evaluate("decode", codes)).astype(codes.dtype)

    def sample(
        self, n_samples: int = 1, *, noise: bool = True, random_state: RandomStateLike = None
    ) -> FloatArray:
        """New rows. ``noise=False`` decodes the prior's draws as `inverse_transform` does, for pictures."""
        return self._sample(self._check_count("n_samples", n_samples), noise, random_state)
