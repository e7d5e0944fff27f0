"""What the estimators of matrices share: their schedule, their scaling and the frame of a fit."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from statblitz._base.estimator import Estimator
from statblitz._base.parameters import check_float, check_int, draw_seed, progress_label
from statblitz._base.typing import FloatArray, MatrixLike, RandomStateLike
from statblitz._input import check_features
from statblitz._storage import stored
from statblitz._torch.schedule import Schedule

if TYPE_CHECKING:
    from statblitz._torch.backend import Backend


@stored("neural.Scaling")
@dataclass(frozen=True)
class Scaling:
    """x -> (x - origin - mean) / scale. The origin is a row of the data, so an offset cancels exactly."""

    origin: FloatArray
    mean: FloatArray
    #: 0 for a constant column, which is mapped to 0 and back to its value.
    scale: FloatArray

    @classmethod
    def of(cls, X: FloatArray, *, common: bool = False) -> "Scaling":
        """Each column's own standard deviation, or their root mean square if ``common``."""
        origin = X[0].astype(np.float64)
        centred = np.subtract(X, origin, order="C")
        mean = centred.mean(axis=0)
        centred -= mean
        peak = np.maximum(centred.max(axis=0), -centred.min(axis=0))
        centred /= np.where(peak > 0, peak, 1)  # so that squares neither overflow nor vanish
        scale = peak * np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(X))
        if common:
            scale[:] = np.hypot.reduce(scale) / np.sqrt(len(scale)) or 1
        return cls(origin, mean, scale)

    def apply(self, X: FloatArray) -> FloatArray:
        centred = X - self.origin
        centred -= self.mean
        centred /= np.where(self.scale > 0, self.scale, np.inf)
        return centred

    def undo(self, standard: FloatArray) -> FloatArray:
        return self.origin + (self.mean + self.scale * standard)


def finite_rows(result: FloatArray) -> FloatArray:
    if not np.isfinite(result).all():
        row = np.argwhere(~np.isfinite(result))[0, 0]
        raise FloatingPointError(f"The network overflows at row {row}, far outside the training data.")
    return result.astype(np.float64)


class NetworkEstimator(Estimator):
    """Fitted state is ``_model``, a module on the CPU, and ``_seed``, which makes estimates repeatable."""

    hidden_sizes: Sequence[int]
    n_epochs: int
    batch_size: int
    learning_rate: float
    device: Any
    random_state: RandomStateLike
    verbose: bool
    _model: Any
    #: The parameters that may hold the user's code.
    _foreign: tuple[str, ...] = ()

    def _runs_foreign_code(self) -> bool:
        return any(not isinstance(getattr(self, name), str | None) for name in self._foreign)

    @contextmanager
    def _fitting(self) -> Iterator[tuple["Backend", Schedule]]:
        from statblitz._torch.backend import Backend

        plan = Schedule(
            check_int("n_epochs", self.n_epochs, 1),
            check_int("batch_size", self.batch_size, 1),
            check_float("learning_rate", self.learning_rate, above=0),
            progress_label(self.verbose, type(self).__name__),
        )
        backend = Backend(self.device, self.random_state)
        with self._unchanged_on_failure(), backend.lending_global_stream(self._runs_foreign_code()):
            self._seed = draw_seed(backend.rng)
            yield backend, plan
            self._model.cpu()

    @contextmanager
    def _using(self, random_state: RandomStateLike) -> Iterator[tuple["Backend", Any]]:
        from statblitz._torch.backend import Backend

        backend = Backend(self.device, random_state)
        with backend.lending_global_stream(self._runs_foreign_code()):
            yield backend, backend.place(self._model)

    def _new_rows(self, X: MatrixLike) -> FloatArray:
        check_is_fitted(self)
        return check_features(self, X, reset=False)

    def _evaluate(self, method: str, *arrays: NDArray[Any], n_draws: int | None = None) -> FloatArray:
        """A method of the model, on rows. One that simulates also takes ``n_draws`` and the backend."""
        with self._using(self._seed) as (backend, model):
            extra = () if n_draws is None else (n_draws, backend)
            result = backend.map_rows(
                lambda *rows: getattr(model, method)(*rows, *extra),
                *arrays,
                width=(n_draws or 1) * max(self.n_features_in_, 256),
            )
        return finite_rows(result)
