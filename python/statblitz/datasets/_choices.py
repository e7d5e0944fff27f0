"""Simulated panels of discrete choices."""

import numpy as np
from numpy.typing import ArrayLike

from statblitz._base.parameters import check_generator, check_int
from statblitz._base.typing import FloatArray, IntArray, RandomStateLike
from statblitz._input import check_matrix, check_vector
from statblitz._runtime.memory import require_memory


def make_choices(
    means: ArrayLike,
    covariance: ArrayLike | None = None,
    *,
    n_people: int = 500,
    n_choices: int = 10,
    n_alternatives: int = 4,
    random_state: RandomStateLike = None,
) -> tuple[FloatArray, IntArray, IntArray, IntArray]:
    """Logit choices among alternatives with standard normal attributes, by people with normal tastes.

    Parameters
    ----------
    means : array of shape (n_attributes,)
    covariance : array of shape (n_attributes, n_attributes), optional
        Of the tastes. By default everyone has the same.
    n_people, n_choices, n_alternatives : int
    random_state : int, Generator, RandomState or None

    Returns
    -------
    X, y, situation, person : ndarray
        One row for each alternative of each choice.

    Examples
    --------
    >>> from statblitz.datasets import make_choices
    >>> X, y, situation, person = make_choices([1.0, -1.0], n_people=3, n_choices=2)
    >>> X.shape, int(y.sum())
    ((24, 2), 6)
    """
    center, rng = check_vector(means, "means"), check_generator(random_state)
    spread = np.zeros((len(center),) * 2) if covariance is None else check_matrix(covariance, "covariance")
    if not len(center) or spread.shape != (len(center),) * 2:
        raise ValueError(
            f"means must not be empty, and covariance must be square and as long; got shapes {center.shape} "
            f"and {spread.shape}."
        )
    people, choices = check_int("n_people", n_people, 1), check_int("n_choices", n_choices, 1)
    options = check_int("n_alternatives", n_alternatives, 2)
    require_memory(
        8.0 * people * choices * options * (len(center) + 5), "The panel", "Ask for fewer choices."
    )
    tastes = rng.multivariate_normal(center, spread, people, check_valid="raise")
    X = rng.normal(size=(people, choices, options, len(center)))
    best = (np.einsum("pcak,pk->pca", X, tastes) + rng.gumbel(size=X.shape[:3])).argmax(axis=2)
    situation = np.arange(people * choices).repeat(options)
    y = (best[:, :, None] == np.arange(options)).astype(np.int64).ravel()
    return X.reshape(len(y), -1), y, situation, situation // choices
