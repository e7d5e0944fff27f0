"""The conditional autoencoder, which also learns from rows without a label."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import logsumexp, softmax
from sklearn.base import ClassifierMixin

from statblitz._base.parameters import check_float, check_generator
from statblitz._base.typing import FloatArray, IntArray, MatrixLike, RandomStateLike
from statblitz._input import as_array, check_labels, takes_column_names
from statblitz._torch.autograd import with_gradients
from statblitz._torch.schedule import check_hidden_sizes
from statblitz.neural._vae import CodeLength, VariationalAutoencoder


def _encode_labels(y: Any, n_rows: int) -> tuple[NDArray[Any], IntArray]:
    """The classes, and each row's index among them or -1."""
    if isinstance(y, list | tuple) and any(isinstance(label, str) for label in y):
        y = np.array(y, dtype=object)  # else -1 would become text
    missing = np.zeros(n_rows, bool)
    if (given := as_array(y, "y")).shape in ((n_rows,), (n_rows, 1)):
        missing = np.array([str(label) in ("-1", "-1.0") for label in given.ravel().tolist()])
    if missing.all():
        raise ValueError("y has no label: every entry is -1. Use VAE for such data.")
    labels = check_labels(given[~missing] if missing.any() else y, int((~missing).sum()))
    if labels.shape[1] != 1:
        raise ValueError(f"y must have one label for each row, got shape {labels.shape}.")
    indices = np.full(n_rows, -1)
    classes, indices[~missing] = np.unique(labels[:, 0], return_inverse=True)
    return classes, indices


class ConditionalVAE(ClassifierMixin, VariationalAutoencoder):
    """A `VAE` of x given its class, with a classifier q(y | x). In y, -1 marks an unlabelled row.

    It maximises the mean over rows of the bound on log p(x, y), or on log p(x) where y is unknown, plus
    ``classification_weight`` times the mean of log q(y | x) over labelled rows: model M2 of Kingma, Rezende,
    Mohamed and Welling (2014). An unlabelled row is decoded once for each class.

    So that y and not z comes to carry the class, the KL term's weight falls from 10 to 1 over the first 70%
    of training, and the first 20% uses only labelled rows. The other parameters and attributes are those of
    `VAE`.

    Parameters
    ----------
    classification_weight : float, default=30.0
    encoder, decoder, classifier : torch.nn.Module, optional
        The encoder and decoder are as in `VAE`, with the one-hot class appended to their input. The
        classifier maps rows to logits.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    class_prior_ : ndarray of shape (n_classes,)
        p(y): the shares among the labelled rows.
    classifier_ : torch.nn.Module

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from statblitz.neural import ConditionalVAE
    >>> X, y = load_iris(return_X_y=True)
    >>> y[1::2] = -1
    >>> model = ConditionalVAE(2, n_epochs=20, random_state=0).fit(X, y)
    >>> model.predict(X[[1, 101]]), model.sample(5, y=2).shape
    (array([0, 2]), (5, 4))
    """

    _foreign = ("encoder", "decoder", "classifier")

    def __init__(
        self,
        n_components: int = 16,
        *,
        classification_weight: float = 30.0,
        likelihood: str = "gaussian",
        hidden_sizes: Sequence[int] = (256,),
        n_flows: int = 0,
        autoregressive: bool = False,
        warmup_epochs: int = 0,
        encoder: Any = None,
        decoder: Any = None,
        classifier: Any = None,
        n_epochs: int = 50,
        batch_size: int = 128,
        learning_rate: float = 0.003,
        device: Any = "cpu",
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        self.n_components, self.classification_weight = n_components, classification_weight
        self.likelihood, self.hidden_sizes = likelihood, hidden_sizes
        self.n_flows, self.autoregressive, self.warmup_epochs = n_flows, autoregressive, warmup_epochs
        self.encoder, self.decoder, self.classifier = encoder, decoder, classifier
        self.n_epochs, self.batch_size, self.learning_rate = n_epochs, batch_size, learning_rate
        self.device, self.random_state, self.verbose = device, random_state, verbose

    @property
    def classifier_(self) -> Any:
        """The trained classifier, on the CPU."""
        return self._model.classifier

    @with_gradients()
    def fit(self, X: MatrixLike, y: ArrayLike) -> Self:
        """Maximise the semi-supervised objective."""
        from statblitz._torch.layers import network
        from statblitz._torch.training import train
        from statblitz.neural._latent import ConditionalModel

        with self._fitting() as (backend, plan):
            weight = check_float("classification_weight", self.classification_weight, above=0)
            rows = self._training_rows(X, backend)
            self.classes_, indices = _encode_labels(y, len(rows))
            self.class_prior_ = np.bincount(indices[indices >= 0]) / (indices >= 0).sum()
            self._model = model = ConditionalModel(*self._parts(rows, backend, len(self.classes_)))
            sizes = [rows.shape[1], *check_hidden_sizes(self.hidden_sizes), len(self.classes_)]
            classifier = network(self.classifier, "classifier", sizes, backend)
            model.add_classes(classifier, backend.tensor(self.class_prior_))
            labels = backend.tensor(indices)
            self.__dict__.pop("_plain_error", None)
            objective = model.semi_supervised(rows, labels, weight, self._warmup(), plan.n_epochs, backend)
            self.loss_curve_ = train(model, [objective], [rows, labels], plan, backend) + self._log_volume()
        return self

    def _indices(self, y: ArrayLike, n_rows: int) -> IntArray:
        labels = as_array(y, "y")
        if labels.shape not in ((), (n_rows,)):
            raise ValueError(f"y must be one class or {n_rows} of them, got shape {labels.shape}.")
        places = {label: place for place, label in enumerate(self.classes_.tolist())}
        try:
            return np.array([places[label] for label in np.broadcast_to(labels, n_rows).tolist()])
        except KeyError as error:
            raise ValueError(f"y holds {error}, which is not one of classes_.") from None

    def _one_hot(self, y: ArrayLike, n_rows: int) -> FloatArray:
        return np.eye(len(self.classes_))[self._indices(y, n_rows)]

    def predict_proba(self, X: MatrixLike) -> FloatArray:
        """q(y | x), with a column for each of ``classes_``."""
        X = self._new_rows(X)
        return softmax(self._evaluate("logits", self._standard(X)), axis=1)

    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """The most probable class of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    @takes_column_names
    def transform(self, X: MatrixLike, y: ArrayLike | None = None) -> FloatArray:
        """The code of each row given its class, or without y its average over q(y | x)."""
        if y is None:
            return super().transform(X)
        X = self._new_rows(X)
        return self._evaluate("encode_given", self._standard(X), self._indices(y, len(X))).astype(X.dtype)

    def inverse_transform(self, Z: ArrayLike, y: ArrayLike) -> FloatArray:  # type: ignore[override]
        """Decode each code as its class in y, which may also be one class for all."""
        codes = self._check_codes(Z)
        inputs = np.hstack([codes, self._one_hot(y, len(codes))])
        return self._original(self._evaluate("decode", inputs)).astype(codes.dtype)

    def sample(
        self,
        n_samples: int = 1,
        *,
        y: ArrayLike | None = None,
        noise: bool = True,
        random_state: RandomStateLike = None,
    ) -> FloatArray:
        """New rows of class y: one for all, one for each, or by default drawn from ``class_prior_``."""
        count, rng = self._check_count("n_samples", n_samples), check_generator(random_state)
        labels = rng.choice(self.classes_, count, p=self.class_prior_) if y is None else y
        return self._sample(count, noise, rng, self._one_hot(labels, count))

    @takes_column_names
    def score_samples(self, X: MatrixLike, y: ArrayLike | None = None, *, n_draws: int = 100) -> FloatArray:
        """log p(x | y) by importance sampling, or without y, log p(x) summed over the classes."""
        X = self._new_rows(X)
        rows = self._standard(X)

        def given(labels: ArrayLike) -> FloatArray:
            indices = self._indices(labels, len(X))
            return self._summaries("summaries_given", rows, indices, n_draws=n_draws)[:, 2]

        if y is not None:
            return given(y)
        return logsumexp([given(label) for label in self.classes_], axis=0, b=self.class_prior_[:, None])

    def code_length(self, X: MatrixLike, y: ArrayLike, *, n_draws: int = 100) -> CodeLength:
        """The mean length of the bits-back code for these rows, when the receiver knows their classes."""
        X = self._new_rows(X)
        pair = self._standard(X), self._indices(y, len(X))
        summaries = self._summaries("summaries_given", *pair, n_draws=n_draws)
        return self._code_length(summaries, self._evaluate("encode_given", *pair))
