"""Few-shot classification with side information about the classes."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.preprocessing import MultiLabelBinarizer, normalize

from statblitz._base.parameters import check_choice, check_float, check_generator, draw_seed
from statblitz._base.typing import FloatArray, IntArray, MatrixLike, RandomStateLike
from statblitz._gram.kernel import for_each
from statblitz._input import check_matrix
from statblitz.transfer._domains import column_means
from statblitz.transfer._embedding import EmbeddingEstimator
from statblitz.transfer._fitting import check_response
from statblitz.transfer._side_weights import choose_weights

_SHARPNESS = 10.0


def _class_vectors(side: Any, classes: list[Any], name: str) -> FloatArray:
    """A centred row for each class. In a hierarchy, the product of two rows counts their shared nodes."""
    if not isinstance(side, Mapping):
        raise TypeError(
            f"{name} must be a dict from each class to a vector or to its ancestors' names, got "
            f"{type(side).__name__}. For a table with a row for each class, use dict(zip(classes, rows))."
        )
    if missing := [label for label in classes if label not in side]:
        raise ValueError(f"{name} says nothing about the classes {missing[:10]}.")
    entries = [np.atleast_1d(side[label]).tolist() for label in classes]
    if (are_names := {isinstance(item, str) for entry in entries for item in entry}) == {True}:
        nodes = [[repr(path[: k + 1]) for k in range(len(path))] for path in entries]
        entries = MultiLabelBinarizer().fit_transform(nodes)
    elif len(are_names) != 1 or len(set(map(len, entries))) != 1:
        raise ValueError(
            f"{name} must give all classes vectors of one length, or all their ancestors' names."
        )
    vectors = check_matrix(entries, name)
    vectors = vectors - column_means(vectors)
    if not vectors.any():
        raise ValueError(f"{name} is the same for every class, so it holds no information.")
    return vectors / np.abs(vectors).max()


class FewShotClassifier(ClassifierMixin, EmbeddingEstimator):
    """Learns an embedding from classes with many and with few examples, guided by what is known about them.

    The loss is a softmax's over cosines in the embedding, less ``hsic_weight`` times the normalised
    `hsic_loss` between the embedding and each kind of side information, under linear kernels. A row is then
    classified by its cosine with each class's mean embedding. It needs the ``neural`` extra.

    Parameters
    ----------
    network : torch.nn.Module, optional
        Maps float32 rows of X, as they are, to an embedding on the CPU. A copy is trained. The default is a
        ReLU network on scaled columns.
    hidden_sizes : sequence of int, default=(128, 64)
        The layers of the default network. The last is the embedding.
    hsic_weight : "auto", float or sequence of float, default="auto"
        One weight, which the kinds of side information share equally, or one for each. "auto" cuts
        well-sampled classes down to one row, and gives a kind a weight only if it surely helps to recognise
        their other rows. That takes 4 more trainings, and 4 to 8 for each kind.
    n_steps : int, default=500
    batch_size : int, default=128
        A class is drawn in proportion to the square root of its size.
    learning_rate : float, default=0.005
        AdamW's at the start. It falls linearly to 0.
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    hsic_weight_ : ndarray of shape (n_kinds,)
        The weight of each kind of side information; 0 for one that was not used.
    network_ : torch.nn.Module
    prototypes_ : ndarray of shape (n_classes, width)
        Of length 1.
    loss_curve_ : ndarray of shape (n_steps,)

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.transfer import FewShotClassifier
    >>> traits = {"cat": [0, 0], "dog": [0, 1], "lion": [1, 0], "wolf": [1, 1]}
    >>> family = {"cat": "feline", "dog": "canine", "lion": "feline", "wolf": "canine"}
    >>> y = ["cat", "dog", "lion"] * 30 + ["wolf"]
    >>> X = np.random.default_rng(0).normal([traits[label] for label in y], 0.1)
    >>> model = FewShotClassifier(n_steps=100, random_state=0)
    >>> model.fit(X, y, side_information=[traits, family]).predict([[1, 1]]).tolist()
    ['wolf']
    """

    def __init__(
        self,
        network: Any = None,
        *,
        hidden_sizes: Sequence[int] = (128, 64),
        hsic_weight: str | float | Sequence[float] = "auto",
        n_steps: int = 500,
        batch_size: int = 128,
        learning_rate: float = 0.005,
        random_state: RandomStateLike = None,
    ) -> None:
        self.network = network
        self.hidden_sizes = hidden_sizes
        self.hsic_weight = hsic_weight
        self.n_steps = n_steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.random_state = random_state

    def _sides(self, given: Any) -> list[FloatArray]:
        several = isinstance(given, list | tuple)
        return [
            _class_vectors(side, self.classes_.tolist(), "side_information" + f"[{i}]" * several)
            for i, side in enumerate(given if several else [] if given is None else [given])
        ]

    def _weights(
        self, X: FloatArray, labels: IntArray, sides: list[FloatArray], rng: np.random.Generator
    ) -> FloatArray:
        if isinstance(self.hsic_weight, str):
            check_choice("hsic_weight", self.hsic_weight, ("auto",))
        if not sides:
            return np.empty(0)
        if not isinstance(self.hsic_weight, str):
            sharers = 1 if isinstance(self.hsic_weight, list | tuple) else len(sides)
            given = for_each("hsic_weight", self.hsic_weight, len(sides))
            return np.array([check_float("hsic_weight", weight, 0, 1e12) / sharers for weight in given])

        def trial(weights: FloatArray, train: IntArray, seed: int, test: IntArray) -> IntArray:
            return self._trial(X[train], labels[train], sides, weights, seed, X[test]).argmax(axis=1)

        # On a copy of the stream, so that weights of 0 give the very fit without side information.
        return choose_weights(labels, len(sides), trial, copy.deepcopy(rng))

    def _trial(
        self,
        X: FloatArray,
        labels: IntArray,
        sides: list[FloatArray],
        weights: FloatArray,
        seed: int,
        new: FloatArray,
    ) -> FloatArray:
        """The cosines of new rows, under a copy that is trained on the others."""
        model = copy.copy(self)
        model._train(X, labels, sides, weights, np.random.default_rng(seed))
        return model._embed(new) @ model.prototypes_.T

    def _held_out_sharpness(
        self, X: FloatArray, labels: IntArray, sides: list[FloatArray], rng: np.random.Generator
    ) -> float:
        """That of least log loss on every fourth row of each class, which a trial does not see."""
        order, sizes = np.lexsort([rng.random(len(X)), labels]), np.bincount(labels)
        is_held = (np.arange(len(X)) - (np.cumsum(sizes) - sizes)[labels[order]]) % 4 == 1
        train, test = order[~is_held], order[is_held]
        if not len(test):
            return _SHARPNESS
        cosines = self._trial(X[train], labels[train], sides, self.hsic_weight_, draw_seed(rng), X[test])
        own, weights = (np.arange(len(test)), labels[test]), 1 / np.bincount(labels[test])[labels[test]]
        found = minimize_scalar(
            lambda sharpness: -weights @ log_softmax(sharpness * cosines, axis=1)[own],
            bounds=(0.01, _SHARPNESS),
        )
        return float(found.x)

    def _train(
        self,
        X: FloatArray,
        labels: IntArray,
        sides: list[FloatArray],
        weights: FloatArray,
        rng: np.random.Generator,
    ) -> None:
        from statblitz.transfer._networks import train_few_shot

        schedule, terms = self._schedule(), list(zip(weights.tolist(), sides, strict=True))
        inputs = self._start_network(X, rng, linear_end=True)
        self.loss_curve_ = train_few_shot(self.network_, inputs, labels, terms, _SHARPNESS, schedule, rng)
        points = self._embed(X)
        sums = np.zeros((len(self.classes_), points.shape[1]))
        np.add.at(sums, labels, points)
        self.prototypes_ = normalize(sums)

    def fit(self, X: MatrixLike, y: ArrayLike, *, side_information: Any = None) -> Self:
        """Train on all classes together, however few examples some have.

        ``side_information`` is a dict with an entry for each class, or a list of such dicts. One dict's
        entries are numeric vectors, such as attributes or word vectors, or else the names of the class's
        ancestors in a hierarchy from the root down, such as ``("animal", "bird")``.
        """
        rng = check_generator(self.random_state)
        with self._unchanged_on_failure():
            (X,) = self._learn_encoding(X=X)
            self.classes_, labels = np.unique(
                check_response(y, len(X), "y", classes=True), return_inverse=True
            )
            if len(self.classes_) < 2:
                raise ValueError("y must hold at least 2 classes, but has only 1 class.")
            sides = self._sides(side_information)
            self.hsic_weight_ = self._weights(X, labels, sides, rng)
            self._sharpness = self._held_out_sharpness(X, labels, sides, copy.deepcopy(rng))
            self._train(X, labels, sides, self.hsic_weight_, rng)
        return self

    def _embed(self, X: FloatArray) -> FloatArray:
        return normalize(super()._embed(X))

    def predict_proba(self, X: MatrixLike) -> FloatArray:
        """A softmax of the cosines, calibrated on held-out rows, as if all classes were equally common."""
        return softmax(self._sharpness * self.embed(X) @ self.prototypes_.T, axis=1)

    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """The class whose prototype is nearest."""
        nearest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[nearest]
