"""Variational inference for a log density written in PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from statblitz._base.estimator import Estimator
from statblitz._base.parameters import check_choice, check_float, check_int, draw_seed, progress_label
from statblitz._base.results import Result
from statblitz._base.typing import FloatArray, RandomStateLike
from statblitz._base.warnings import warn
from statblitz._input import check_matrix, check_vector
from statblitz._runtime.memory import require_memory
from statblitz._torch.autograd import with_gradients
from statblitz._torch.schedule import Schedule
from statblitz.neural._importance import Evidence, estimate_evidence

if TYPE_CHECKING:
    from statblitz._torch.backend import Backend
    from statblitz.neural._families import Posterior

#: Above this dimension the start is diagonal, since a full one costs d^3 for each evaluation.
_LARGEST_FULL_FRAME = 100


@dataclass(frozen=True, repr=False, eq=False)
class GradientVariance(Result):
    """The variance of one step's gradient, summed over the parameters of q, under each estimator.

    Examples
    --------
    >>> from statblitz.neural import VariationalInference
    >>> def log_density(z):
    ...     return -z.cosh().log().sum(1)
    >>> fit = VariationalInference(n_steps=200, random_state=0).fit(log_density, [0.0] * 10)
    >>> variance = fit.gradient_variance(log_density, n_repeats=20)
    >>> variance.reparametrized > 0 and variance.score > 0
    True
    """

    reparametrized: float
    score: float


class VariationalInference(Estimator):
    """The member q of a family that maximises ELBO = E_q[log p - log q] for an unnormalised density p.

    L-BFGS first fits a rough Gaussian, so that the posterior's location and units do not matter. Adam then
    follows stochastic gradients in that Gaussian's coordinates. A ``ConvergenceWarning`` says that shifting
    or rescaling q would still raise the ELBO. The density is not stored, so a fit always pickles.

    Parameters
    ----------
    family : {"full", "diagonal", "planar", "mixture"}, default="full"
        A Gaussian; one of independent coordinates; planar flows z + u tanh(w'z + b) before an affine map;
        or a mixture of full Gaussians, grown by adding a component where p / q is large and refitting all.
    n_flows : int, default=8
    n_components : int, default=3
        For the planar family and the mixture.
    gradient : {"reparametrized", "score"}, default="reparametrized"
        The score-function estimator needs no derivative of the density. It is noisier, and starts from
        N(x0, I) without the rough fit.
    n_steps : int, default=1000
    n_draws : int, default=64
        The steps, and the draws in each. In a mixture both count for each component.
    learning_rate : float, default=0.02
    device : str or torch.device, default="cpu"
        It must support float64.
    random_state : int, Generator, RandomState or None, default=None
    verbose : bool, default=False

    Attributes
    ----------
    mean_ : ndarray of shape (n_dimensions,)
    std_ : ndarray of shape (n_dimensions,)
    covariance_ : ndarray of shape (n_dimensions, n_dimensions)
        Those of q: exact for a Gaussian, and otherwise from 32,768 draws.
    elbo_ : float
        From 4,096 fresh draws.
    elbo_curve_ : ndarray
        The estimate at each step.

    Examples
    --------
    >>> from statblitz.neural import VariationalInference
    >>> def log_density(z):  # of each row
    ...     return -((z[:, 0] - 3) ** 2 + (z[:, 1] - z[:, 0]) ** 2) / 2
    >>> fit = VariationalInference(n_steps=200, random_state=0).fit(log_density, [0.0, 0.0])
    >>> fit.covariance_.round(1)
    array([[1., 1.],
           [1., 2.]])
    """

    def __init__(
        self,
        family: str = "full",
        *,
        n_flows: int = 8,
        n_components: int = 3,
        gradient: str = "reparametrized",
        n_steps: int = 1000,
        n_draws: int = 64,
        learning_rate: float = 0.02,
        device: Any = "cpu",
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        self.family, self.n_flows, self.n_components, self.gradient = family, n_flows, n_components, gradient
        self.n_steps, self.n_draws, self.learning_rate = n_steps, n_draws, learning_rate
        self.device, self.random_state, self.verbose = device, random_state, verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags

    @with_gradients()
    def fit(self, log_density: Callable[[Any], Any], x0: ArrayLike) -> Self:
        """Approximate ``log_density``, searching from the point ``x0``.

        The function maps a float64 tensor of shape (n, n_dimensions) to n finite values.
        """
        from statblitz._torch.backend import Backend
        from statblitz.neural import _elbo
        from statblitz.neural._families import Family, Gaussian, Mixture, PlanarFlow, Posterior

        kind = check_choice("family", self.family, ("full", "diagonal", "planar", "mixture"))
        score = check_choice("gradient", self.gradient, ("reparametrized", "score")) == "score"
        n_flows = check_int("n_flows", self.n_flows, 1)
        n_components = check_int("n_components", self.n_components, 1)
        plan = Schedule(
            check_int("n_steps", self.n_steps, 1),
            check_int("n_draws", self.n_draws, 2),
            check_float("learning_rate", self.learning_rate, above=0),
            progress_label(self.verbose, type(self).__name__),
        )
        backend = Backend(self.device, self.random_state, double=True)
        point, full = backend.tensor(check_vector(x0, "x0")), kind != "diagonal"
        size = check_int("The length of x0", len(point), 1)
        n_bytes = 64 * size * (plan.batch_size + 4096 + full * size)
        require_memory(n_bytes, f"family={kind!r} in {size} dimensions", "Use 'diagonal', or fewer n_draws.")

        frame = Gaussian(point, full and not score and size <= _LARGEST_FULL_FRAME).requires_grad_(False)
        if not score:
            _elbo.find_frame(log_density, frame, backend)
        target, gaussian = _elbo.checked(log_density, frame), Gaussian(0 * point, full)
        family: Family = gaussian
        if kind == "planar":
            family = PlanarFlow(gaussian, n_flows, backend)
        elif kind == "mixture":
            family = Mixture(gaussian)
        curves = [_elbo.ascend(family, target, score, plan, backend, anneal=kind == "planar")]
        while isinstance(family, Mixture) and len(curves) < n_components:
            family.grow(_elbo.neglected_point(family, target, backend))
            curves.append(_elbo.ascend(family, target, score, plan, backend))

        posterior = Posterior(frame, family)
        elbo, slope = _elbo.summarize(posterior, target, backend)
        with self._unchanged_on_failure():
            self.mean_, self._root = _elbo.moments(posterior, backend)
            self.std_ = self._root.copy() if self._root.ndim == 1 else np.linalg.norm(self._root, axis=1)
            self.elbo_, self.elbo_curve_ = elbo, np.concatenate(curves)
            self._posterior, self._seed = posterior.cpu(), draw_seed(backend.rng)
            if not slope < 0.15:
                warn(
                    "The ELBO is not at a maximum. Raise n_steps or n_draws, and check for an "
                    "improper density.",
                    ConvergenceWarning,
                )
        return self

    @property
    def covariance_(self) -> FloatArray:
        """Computed when asked for, since a diagonal family may have too many dimensions to store it."""
        require_memory(8 * len(self._root) ** 2, "covariance_", "Use std_.")
        return np.diag(self._root**2) if self._root.ndim == 1 else self._root @ self._root.T

    def _placed(self, random_state: RandomStateLike) -> tuple["Backend", "Posterior"]:
        from statblitz._torch.backend import Backend

        backend = Backend(self.device, random_state, double=True)
        return backend, backend.place(self._posterior)

    def sample(self, n_samples: int = 1, *, random_state: RandomStateLike = None) -> FloatArray:
        """Independent draws from q, one in each row."""
        check_is_fitted(self)
        count, size = check_int("n_samples", n_samples, 1), len(self.mean_)
        require_memory(16 * count * size, f"n_samples={count}", "Ask for fewer.")
        backend, posterior = self._placed(random_state)
        return backend.map_rows(
            lambda rows: posterior.draw(len(rows), backend)[0], np.empty((count, 0)), width=size
        )

    def score_samples(self, X: ArrayLike) -> FloatArray:
        """log q at each row."""
        check_is_fitted(self)
        points = check_matrix(X)
        if points.shape[1] != len(self.mean_):
            raise ValueError(f"X must have {len(self.mean_)} columns, got {points.shape[1]}.")
        backend, posterior = self._placed(self._seed)
        return backend.map_rows(posterior.log_density, points, width=points.shape[1])

    @with_gradients()
    def evidence(self, log_density: Callable[[Any], Any], *, n_draws: int = 10_000) -> Evidence:
        """The log of the integral of exp(``log_density``), by importance sampling.

        It searches for modes that q has missed, and draws from those too, and from tails heavier than q's.
        Where a few draws still carry the estimate, as in a funnel, it warns and the ``stderr`` is NaN.
        """
        from statblitz.neural._families import Gaussian
        from statblitz.neural._proposal import log_weights

        check_is_fitted(self)
        require_memory(64 * check_int("n_draws", n_draws, 100), f"n_draws={n_draws}", "Ask for fewer.")
        backend, posterior = self._placed(self._seed)
        root = self._root if len(self.mean_) <= _LARGEST_FULL_FRAME else self.std_
        frame, differentiable = (
            Gaussian.of(backend.tensor(self.mean_), backend.tensor(root)),
            self.gradient != "score",
        )
        return estimate_evidence(
            *log_weights(posterior, frame, log_density, differentiable, n_draws, backend)
        )

    @with_gradients()
    def gradient_variance(
        self, log_density: Callable[[Any], Any], *, n_repeats: int = 200
    ) -> GradientVariance:
        """Compare the two gradient estimators at the fitted q. Both vanish if a Gaussian q is exact."""
        from statblitz.neural._elbo import gradient_variance

        check_is_fitted(self)
        count, repeats = check_int("n_draws", self.n_draws, 2), check_int("n_repeats", n_repeats, 2)
        backend, posterior = self._placed(self._seed)
        return GradientVariance(
            *(
                gradient_variance(posterior, log_density, count, score, repeats, backend)
                for score in (False, True)
            )
        )
