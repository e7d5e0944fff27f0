"""Training by stochastic steps."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from statblitz._base.parameters import check_bool, check_choice, check_float, check_int, draw_seed
from statblitz._base.typing import FloatArray, RandomStateLike
from statblitz._input import check_vector
from statblitz._statblitz import Context
from statblitz._statblitz import structured as native
from statblitz.structured._custom import StructuredModel
from statblitz.structured._learner import Learner
from statblitz.structured._parts import Batch

_LOSSES = ("perceptron", "direct", "ramp", "probit", "orbit")


class StructuredPerceptron(Learner):
    """The averaged structured perceptron, and other losses that are minimised one sample at a time.

    Write f(y) for the joint features, L for the model's loss, and y(s) for the output with the greatest
    score + s L, so that y(0) is the prediction. A step moves the weights along

    - "perceptron": f(truth) - f(y(0));
    - "direct": [f(y(-epsilon)) - f(y(0))] / epsilon, which on average descends the expected L;
    - "ramp": f(y(0)) - f(y(1)), for the loss max(score + L) - max(score);
    - "probit": a sampled gradient of the mean L when standard normal noise is added to the weights;
    - "orbit": the gradient of L(y(0)) Phi(-w'u), where u is the unit vector along f(truth) - f(y(0)).

    The last four are not convex. "direct", "ramp" and "probit" stall from zero weights, so unless ``fit`` is
    given ``coef_init`` they start from an averaged perceptron, scaled to suit the loss.

    Parameters
    ----------
    model : StructuredModel, optional
        `ChainModel` by default.
    loss : {"perceptron", "direct", "ramp", "probit", "orbit"}, default="perceptron"
    max_iter : int, default=20
        Passes over the data. The perceptron stops sooner if it makes no training error.
    average : bool, default=True
        Whether ``coef_`` is the mean of the weights after every step, or the last weights.
    learning_rate : float, optional
        Step t has the size ``learning_rate / (1 + learning_rate * alpha * t)``. The default is 1 for the
        perceptron, 1 / R for "direct", 0.1 / R for "ramp", 0.03 for "probit" and 0.1 for "orbit", where R is
        the mean squared norm of a row of features, or 1 for a Python model.
    alpha : float, default=0
        Adds the penalty ``alpha |w|^2 / 2`` to the mean loss.
    epsilon : float, default=1
        For "direct".
    n_draws : int, default=2
        For "probit": the noise vectors in a step. Each is used with both signs.
    shuffle : bool, default=True
        Whether each pass has a new order.
    random_state : int, Generator, RandomState or None
    n_jobs : int, optional
        Threads for prediction.
    verbose : bool, default=False

    Attributes
    ----------
    coef_, classes_, vocabulary_, model_, exact_inference_, n_iter_
        As for `CRF`.

    Examples
    --------
    >>> from statblitz.structured import StructuredPerceptron
    >>> X, y = [[["the"], ["dog"]], [["dog"], ["barks"]]], [["DET", "NOUN"], ["NOUN", "VERB"]]
    >>> StructuredPerceptron(random_state=0).fit(X, y).score(X, y)
    1.0
    """

    def __init__(
        self,
        model: StructuredModel | None = None,
        *,
        loss: str = "perceptron",
        max_iter: int = 20,
        average: bool = True,
        learning_rate: float | None = None,
        alpha: float = 0.0,
        epsilon: float = 1.0,
        n_draws: int = 2,
        shuffle: bool = True,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.loss = loss
        self.max_iter = max_iter
        self.average = average
        self.learning_rate = learning_rate
        self.alpha = alpha
        self.epsilon = epsilon
        self.n_draws = n_draws
        self.shuffle = shuffle
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any, *, coef_init: ArrayLike | None = None) -> Self:
        """Learn from inputs and outputs, optionally from the ``coef_`` of a learner fitted to the same."""
        return self._fit(X, y, start=coef_init)

    def _train(self, core: native.Model, batch: Batch | None, context: Context, **options: Any) -> None:
        loss = check_choice("loss", self.loss, _LOSSES)
        alpha, epsilon = check_float("alpha", self.alpha, 0), check_float("epsilon", self.epsilon, above=0)
        n_draws, max_iter = check_int("n_draws", self.n_draws, 1), check_int("max_iter", self.max_iter, 1)
        average, shuffle = check_bool("average", self.average), check_bool("shuffle", self.shuffle)
        seed = draw_seed(self.random_state)
        size = 1.0 if batch is None else float(batch.squares().sum()) / batch.rows.shape[0] or 1.0
        rate = {"perceptron": 1, "direct": 1 / size, "ramp": 0.1 / size, "probit": 0.03, "orbit": 0.1}[loss]
        if self.learning_rate is not None:
            rate = check_float("learning_rate", self.learning_rate, above=0)

        start: FloatArray = np.zeros(core.n_weights)
        if options["start"] is not None:
            start = check_vector(options["start"], "coef_init", core.n_weights)
        elif loss in ("direct", "ramp", "probit"):
            # Margins should be of the order of the loss, or for probit of the noise in the scores.
            unit = 5 / size**0.5 if loss == "probit" else 1 / size
            perceptron = native.fit_stochastic(
                core,
                start,
                update=native.Update.perceptron,
                alpha=0,
                learning_rate=1,
                epsilon=1,
                n_draws=1,
                max_iter=max_iter,
                average=True,
                shuffle=shuffle,
                seed=seed,
                context=context,
            )
            start = unit * perceptron.weights
        fit = native.fit_stochastic(
            core,
            start,
            update=native.Update[loss],
            alpha=alpha,
            learning_rate=rate,
            epsilon=epsilon,
            n_draws=n_draws,
            max_iter=max_iter,
            average=average,
            shuffle=shuffle,
            seed=seed,
            context=context,
        )
        self.coef_, self.n_iter_ = fit.weights, fit.n_iter
