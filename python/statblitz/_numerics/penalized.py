"""The bridge to the core's engine of penalised models."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from statblitz._base.linear import TrainingData
from statblitz._base.parameters import check_bool, check_choice, check_float, check_generator, check_int
from statblitz._base.typing import BoolArray, FloatArray, IntArray, Matrix
from statblitz._base.warnings import warn
from statblitz._input import Schema, as_array, check_vector, mixed_times, per_term, term_starts
from statblitz._numerics.empty_columns import without_empty_columns
from statblitz._numerics.far_rows import far_rows, has_far_mean
from statblitz._numerics.row_space import RowSpace
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import Context
from statblitz._statblitz import penalized as _core
from statblitz._statblitz.penalized import Fit, Path

_MAX_ALPHAS = 10**6


class Grid(NamedTuple):
    l1_ratio: float
    alphas: FloatArray
    #: Whether the alphas are multiples of the smallest one that zeroes every coefficient.
    relative: bool = False


#: The smallest alpha that zeroes every penalised coefficient.
TOP = Grid(1.0, np.ones(1), relative=True)


class Loss(NamedTuple):
    """A family of the core and its data, as optim/losses/families.hpp describes them."""

    family: str
    #: It has a column for each row of X, and so do the offsets.
    y: FloatArray
    weights: FloatArray | None = None
    offsets: FloatArray | None = None
    parameter: float = 0.0

    def native(self) -> _core.Loss:
        return _core.Loss(_core.Family[self.family], *self[1:])

    def n_outputs(self) -> int:
        return int({"gaussian": len(self.y), "multinomial": self.parameter}.get(self.family, 1))

    def total_weight(self) -> float:
        return self.y.shape[1] if self.weights is None else float(self.weights.sum())

    def of_rows(self, rows: IntArray) -> "Loss":
        weights, offsets = (
            None if each is None else each[..., rows] for each in (self.weights, self.offsets)
        )
        return Loss(self.family, self.y[:, rows], weights, offsets, self.parameter)

    def totals(self, scores: FloatArray, context: Context) -> FloatArray:
        """Half the deviance of each of several models, from scores of shape (models, outputs, rows)."""
        return _core.evaluate(self.native(), scores.reshape(len(scores), -1), context)


class Penalty(NamedTuple):
    """As PenaltyOptions in optim/penalty.hpp."""

    factors: FloatArray | None = None
    lower: FloatArray | None = None
    upper: FloatArray | None = None
    standardize: bool = False
    groups: IntArray | None = None
    across_outputs: bool = False
    sparse_ratio: float = 0.0
    group_weights: FloatArray | None = None
    stiffness: FloatArray | None = None
    shape: str = "elasticnet"
    gamma: float = 3.0

    @classmethod
    def check(cls, arguments: Mapping[str, Any], schema: Schema) -> "Penalty":
        """From ``penalty_factor``, ``standardize`` and any ``positive``."""
        factors = _check_penalty_factor(arguments["penalty_factor"], schema)
        standardize = check_bool("standardize", arguments["standardize"])
        if not standardize and (times := mixed_times(schema)):
            # Times are in microseconds, so they would set the largest alpha and be barely penalised.
            starts = term_starts(schema)
            factors = np.ones(starts[-1]) if factors is None else factors
            factors[starts[times]] = np.where(np.isinf(factors[starts[times]]), np.inf, 0)
        positive = check_bool("positive", arguments.get("positive", False))
        return cls(factors, np.zeros(term_starts(schema)[-1]) if positive else None, None, standardize)

    def native(self) -> _core.Penalty:
        return _core.Penalty(*self[:-2], _core.Shape[self.shape], self.gamma)

    def of_columns(self, columns: IntArray) -> "Penalty":
        """Without any groups."""
        kept = (None if each is None else each[columns] for each in (self.factors, self.lower, self.upper))
        return Penalty(next(kept), next(kept), next(kept), self.standardize)


def dense_coefs(
    path: Path, n_columns: int, dtype: Any = np.float64, columns: IntArray | None = None
) -> FloatArray:
    """One row for each alpha. ``columns`` renumbers the path's own."""
    coefs = np.zeros((len(path.alphas), n_columns), dtype)
    rows = 0 if len(coefs) == 1 else np.arange(len(coefs)).repeat(path.starts[1:] - path.starts[:-1])
    coefs[rows, path.columns if columns is None else columns] = path.values
    return coefs


def coefs_and_intercepts(path: Path, x_means: FloatArray) -> FloatArray:
    """Alphas x outputs x (columns + 1), with the intercepts of the uncentred columns last."""
    width, (count, n_outputs) = len(x_means), path.intercepts.shape
    places = path.columns if n_outputs == 1 else path.columns + path.columns // width
    coefs = dense_coefs(path, n_outputs * (width + 1), columns=places).reshape(count, n_outputs, -1)
    coefs[..., -1] = path.intercepts - coefs[..., :-1] @ x_means
    return coefs


def _with_empty_columns(fit: Fit, used: IntArray, width: int) -> Fit:
    means = np.zeros(width)
    means[used] = fit.x_means

    def widened(path: Path) -> Path:
        places = np.add.outer(width * np.arange(path.intercepts.shape[1]), used).ravel()
        return Path((*path[:2], places[path.columns], *path[3:]))  # type: ignore[call-arg, arg-type]

    return Fit((means, [widened(path) for path in fit.paths]))  # type: ignore[call-arg, arg-type]


def _from_row_space(fit: Fit, space: RowSpace) -> Fit:
    def restored(path: Path) -> Path:
        found = coefs_and_intercepts(path, fit.x_means)
        coefs = space.restore(found.reshape(-1, found.shape[-1]))
        slopes, count = coefs[:, :-1].reshape(len(found), -1), len(found)
        intercepts = (coefs[:, -1] + coefs[:, :-1] @ space.mean).reshape(count, -1)
        columns, starts = np.tile(np.arange(slopes.shape[1]), count), slopes.shape[1] * np.arange(count + 1)
        return Path((path.alphas, slopes.ravel(), columns, starts, intercepts, *path[5:]))  # type: ignore[call-arg, arg-type]

    return Fit((space.mean, [restored(path) for path in fit.paths]))  # type: ignore[call-arg, arg-type]


def _is_solved(fit: Fit) -> bool:
    return all(path.converged.all() and not path.diverged.any() for path in fit.paths)


@dataclass(frozen=True)
class Solver:
    fit_intercept: bool
    penalty: Penalty
    tol: float
    max_iter: int
    #: If positive, a path ends early where it separates or saturates.
    saturation: float = 0.0
    #: Whether least squares stops by its duality gap, rather than as the other losses do.
    by_gap: bool = True

    @classmethod
    def check(cls, arguments: Mapping[str, Any], schema: Schema) -> Self:
        """From the arguments of an estimator or function; it checks any hints among them too."""
        check_precompute(arguments.get("precompute"))
        check_bool("copy_X", arguments.get("copy_X", True))
        check_choice("selection", arguments.get("selection", "cyclic"), ("cyclic", "random"))
        check_seed_hint(arguments.get("random_state"))
        return cls(
            check_bool("fit_intercept", arguments["fit_intercept"]),
            Penalty.check(arguments, schema),
            check_float("tol", arguments["tol"], 0),
            check_int("max_iter", arguments["max_iter"], 1),
        )

    def fit(
        self,
        X: Matrix,
        tasks: Iterable[tuple[Loss, Sequence[Grid]]],
        context: Context,
        initial: FloatArray | None = None,
        separately: bool = False,
    ) -> list[Fit]:
        """``initial`` has a row for each output, which ends with its intercept."""
        tasks = list(tasks)
        fits = self._fit_reduced(X, tasks, context, initial, separately)
        doubtful = [
            t
            for t, ((loss, _), fit) in enumerate(zip(tasks, fits, strict=True))
            if loss.family != "gaussian" and (not _is_solved(fit) or has_far_mean(X, fit.x_means))
        ]
        if doubtful and (is_far := far_rows(X)).any():
            for t in doubtful:
                fits[t] = self._fit_without(is_far, X, *tasks[t], fits[t], context)
        return fits

    def _fit_without(
        self,
        is_far: BoolArray,
        X: Matrix,
        loss: Loss,
        grids: Sequence[Grid],
        first: Fit,
        context: Context,
    ) -> Fit:
        """Rows can only add loss, so a fit to the near ones is the optimum if the far ones add none to it."""
        near = loss.of_rows(rows := np.flatnonzero(~is_far))
        share = near.total_weight() / loss.total_weight()
        sets_scales = self.penalty.standardize and any(grid.alphas.any() for grid in grids)
        if share < 0.5 or sets_scales or any(grid.relative for grid in grids):
            return first
        stronger = [grid._replace(alphas=grid.alphas / share) for grid in grids]
        if not _is_solved(fit := self._fit_reduced(X[rows], [(near, stronger)], context, None, False)[0]):
            return first
        paths = []
        for path, grid, whole in zip(fit.paths, grids, first.paths, strict=True):
            for coefs in coefs_and_intercepts(path, fit.x_means):
                scores = (X @ coefs[:, :-1].T + coefs[:, -1]).T[None]
                if not loss.totals(scores, context) <= near.totals(scores[..., rows], context) * (1 + 1e-12):
                    return first
            own = grid.alphas[: len(path.alphas)], *path[1:6], path.losses * share, whole.null_loss
            paths.append(Path((*own, *path[8:])))  # type: ignore[call-arg, arg-type]
        return Fit((fit.x_means, paths))  # type: ignore[call-arg, arg-type]

    def _fit_reduced(
        self,
        X: Matrix,
        tasks: list[tuple[Loss, Sequence[Grid]]],
        context: Context,
        initial: FloatArray | None,
        separately: bool,
    ) -> list[Fit]:
        """A likelihood takes many passes, so it uses any smaller matrix that poses the same problem."""
        penalty = self.penalty
        if any(loss.family == "gaussian" for loss, _ in tasks) or penalty.groups is not None:
            return self._fit(X, tasks, context, initial, separately)
        narrowed, used = without_empty_columns(X)
        if used is not None and not penalty.across_outputs:
            kept = penalty.of_columns(used)
            solver = replace(
                self, penalty=penalty._replace(factors=kept.factors, lower=kept.lower, upper=kept.upper)
            )
            start = None if initial is None else initial[:, np.append(used, -1)]
            return [
                _with_empty_columns(fit, used, X.shape[1])
                for fit in solver._fit(narrowed, tasks, context, start)
            ]
        grids = [grid for _, grids in tasks for grid in grids]
        is_ridge = (
            X.shape[1] > 2 * X.shape[0]
            and all(each is None for each in (penalty.factors, penalty.lower, penalty.upper))
            and not penalty.standardize
            and all(grid.l1_ratio == 0 and not grid.relative and grid.alphas.all() for grid in grids)
        )
        if is_ridge and (
            space := RowSpace.of(X, self.fit_intercept, sum(len(grid.alphas) for grid in grids))
        ):
            start = None if initial is None else space.reduce(initial)
            return [_from_row_space(fit, space) for fit in self._fit(space.matrix, tasks, context, start)]
        return self._fit(X, tasks, context, initial, separately)

    def _fit(
        self,
        X: Matrix,
        tasks: Iterable[tuple[Loss, Sequence[Grid]]],
        context: Context,
        initial: FloatArray | None,
        separately: bool = False,
    ) -> list[Fit]:
        return _core.fit_paths(
            X,
            [(loss.native(), grids) for loss, grids in tasks],
            self.penalty.native(),
            separately=separately,
            initial=initial,
            fit_intercept=self.fit_intercept,
            tol=self.tol,
            max_iter=self.max_iter,
            saturation=self.saturation,
            by_gap=self.by_gap,
            context=context,
        )

    def solve(
        self,
        data: TrainingData,
        grids: Sequence[Grid],
        context: Context,
        *,
        folds: Sequence[FloatArray] | None = None,
        initial: FloatArray | None = None,
        separately: bool = True,
    ) -> list[Fit]:
        """Least squares under the data's weights or each of ``folds``. ``initial`` has no intercepts."""
        weightings = [data.weights] if folds is None else folds
        tasks = [(Loss("gaussian", data.targets, weights), grids) for weights in weightings]
        start = None if initial is None else np.column_stack([initial, np.zeros(len(initial))])
        return self.fit(data.X, tasks, context, start, separately)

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
    is_plain = random_state is None or (type(random_state) is int and random_state >= 0)
    if not (is_plain or isinstance(random_state, np.random.RandomState)):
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
