"""The bridge to the core's elastic-net solver."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.linear import TrainingData
from statblitz._base.parameters import check_bool, check_choice, check_float, check_generator, check_int
from statblitz._base.typing import FloatArray, IntArray
from statblitz._base.warnings import warn
from statblitz._input import Schema, as_array, check_vector, mixed_times, per_term, term_starts
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import Context
from statblitz._statblitz import linear as _core
from statblitz._statblitz.linear import Fit, Path

_MAX_ALPHAS = 10**6


class Grid(NamedTuple):
    l1_ratio: float
    alphas: FloatArray
    #: Whether the alphas are multiples of the smallest one that zeroes every coefficient.
    relative: bool = False


def dense_coefs(
    path: Path, n_columns: int, dtype: Any = np.float64, columns: IntArray | None = None
) -> FloatArray:
    """One row for each alpha. ``columns`` renumbers the path's own."""
    coefs = np.zeros((len(path.alphas), n_columns), dtype)
    rows = np.arange(len(coefs)).repeat(np.diff(path.starts))
    coefs[rows, path.columns if columns is None else columns] = path.values
    return coefs


@dataclass(frozen=True)
class Solver:
    fit_intercept: bool
    penalty_factor: FloatArray | None
    standardize: bool
    positive: bool
    tol: float
    max_iter: int

    @classmethod
    def check(cls, arguments: Mapping[str, Any], schema: Schema) -> "Solver":
        """From the arguments of an estimator or function; it checks the hints among them too."""
        check_precompute(arguments["precompute"])
        check_bool("copy_X", arguments["copy_X"])
        check_choice("selection", arguments["selection"], ("cyclic", "random"))
        check_seed_hint(arguments["random_state"])
        factors = _check_penalty_factor(arguments["penalty_factor"], schema)
        if not check_bool("standardize", arguments["standardize"]) and (times := mixed_times(schema)):
            # Times are in microseconds, so they would set the largest alpha and be barely penalised.
            starts = term_starts(schema)
            factors = np.ones(starts[-1]) if factors is None else factors
            factors[starts[times]] = np.where(np.isinf(factors[starts[times]]), np.inf, 0)
        return cls(
            fit_intercept=check_bool("fit_intercept", arguments["fit_intercept"]),
            penalty_factor=factors,
            standardize=check_bool("standardize", arguments["standardize"]),
            positive=check_bool("positive", arguments["positive"]),
            tol=check_float("tol", arguments["tol"], 0),
            max_iter=check_int("max_iter", arguments["max_iter"], 1),
        )

    def solve(
        self,
        data: TrainingData,
        grids: Sequence[Grid],
        context: Context,
        *,
        folds: Sequence[FloatArray] | None = None,
        initial: FloatArray | None = None,
    ) -> list[Fit]:
        """One fit under the data's weights, or one under each weighting in ``folds``."""
        weightings = [data.weights] if folds is None else folds
        return _core.elastic_net(
            data.X, data.targets, weightings, grids, initial, **vars(self), context=context
        )

    def warn_unless_converged(self, paths: Iterable[Path]) -> None:
        gaps = [gap for path in paths if not path.converged.all() for gap in path.gaps[path.converged == 0]]
        if gaps:
            warn(
                f"Objective did not converge in {len(gaps)} fit(s): after max_iter={self.max_iter} "
                f"iterations the duality gap is up to {max(gaps):.3g}, above tol={self.tol:g} times the "
                "mean square of y. Raise max_iter, tol or alpha.",
                ConvergenceWarning,
            )


def check_seed_hint(random_state: Any) -> None:
    """Checks a ``random_state`` that has no effect, without drawing from it."""
    if random_state is not None and not isinstance(random_state, np.random.RandomState):
        check_generator(random_state)


def check_precompute(precompute: Any) -> None:
    if not isinstance(precompute, np.ndarray | np.bool_):
        check_choice("precompute", precompute, (True, False, "auto", None))


def _check_penalty_factor(penalty_factor: Any, schema: Schema) -> FloatArray | None:
    if penalty_factor is None:
        return None
    n_features = int(term_starts(schema)[-1])
    factors = as_array(per_term(penalty_factor, "penalty_factor", schema, 1.0), "penalty_factor")
    if factors.dtype.kind not in "biuf" or factors.shape != (n_features,) or not (factors >= 0).all():
        raise ValueError(
            f"penalty_factor must hold one non-negative number for each of the {n_features} terms, "
            f"got {np.array2string(factors, threshold=8)} of shape {factors.shape}."
        )
    return factors.astype(np.float64)


def check_grid(l1_ratio: Any, alphas: Any, n_alphas: Any, eps: Any, values_per_alpha: int) -> Grid:
    """The given alphas in decreasing order, or a relative grid if only their number is given."""
    l1_ratio = check_float("l1_ratio", l1_ratio, 0, 1)
    eps = check_float("eps", eps, above=0)
    count = 100 if n_alphas is None else check_int("n_alphas", n_alphas, 1, _MAX_ALPHAS)
    if alphas is None or np.ndim(alphas) == 0:
        if l1_ratio < 1e-100:
            raise ValueError(
                f"With l1_ratio={l1_ratio:g} no alpha zeroes every coefficient; give a list of alphas."
            )
        if alphas is not None:
            given = check_int("alphas", alphas, 1, _MAX_ALPHAS)
            count = given if n_alphas is None else count
        values, relative = eps ** np.linspace(0, 1, count), True
    else:
        values, relative = check_vector(alphas, "alphas"), False
        if len(values) == 0 or values.min() < 0:
            raise ValueError("alphas must hold at least one value, and no negative one.")
    require_memory(8 * len(values) * values_per_alpha, f"A path of {len(values)} alphas", "Use fewer alphas.")
    return Grid(l1_ratio, np.sort(values)[::-1], relative)
