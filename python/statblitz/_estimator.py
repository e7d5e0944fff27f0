"""The base of every estimator."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from statblitz._storage import Versioned


class Estimator(Versioned, BaseEstimator):
    """A scikit-learn estimator with versioned pickles."""

    @contextmanager
    def _unchanged_on_failure(self) -> Iterator[None]:
        """A fit that fails or is interrupted leaves the earlier model whole.

        Every ``fit`` sets its attributes within this, and replaces rather than changes the earlier ones;
        tests/contracts/test_refit.py interrupts each estimator to check.
        """
        before = dict(self.__dict__)
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise


def check_estimator(name: str, estimator: Any, method: str = "predict") -> Any:
    if isinstance(estimator, type) or not all(hasattr(estimator, m) for m in ("fit", "get_params", method)):
        raise ValueError(f"{name} must be a scikit-learn estimator with {method}, got {estimator!r}.")
    return estimator


def seeded_copy(estimator: Any, rng: np.random.Generator) -> Any:
    """A clone whose seeds, where None, come from ``rng``, so that one seed repeats the whole fit."""
    copy = clone(estimator)
    unseeded = [k for k, value in copy.get_params().items() if k.endswith("random_state") and value is None]
    return copy.set_params(**{name: int(rng.integers(2**31)) for name in unseeded})


def constructor_arguments(local_variables: dict[str, Any]) -> dict[str, Any]:
    """The arguments among the ``locals()`` of an ``__init__`` that only passes them on."""
    return {name: value for name, value in local_variables.items() if name not in ("self", "__class__")}
