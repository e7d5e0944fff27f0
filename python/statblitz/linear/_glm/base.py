"""What the estimators of likelihoods share: their input, one fit, cross-validation and scores."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from statblitz._base.estimator import Estimator
from statblitz._base.folds import check_splitter, choose_alpha, each_fold
from statblitz._base.idle import refuse_idle
from statblitz._base.linear import wide_product
from statblitz._base.parameters import check_choice, check_float, progress_label
from statblitz._base.typing import FloatArray, MatrixLike
from statblitz._input import (
    TermInput,
    as_array,
    check_features,
    count_terms,
    read_fitted,
    with_a_column,
)
from statblitz._input.arrays import SparseFormat
from statblitz._numerics.partitions import Shards
from statblitz._numerics.penalized import Grid, Penalty, Solver, check_grid
from statblitz._runtime.context import native_context, thread_count
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import Context
from statblitz._statblitz.penalized import Fit, Path
from statblitz.linear._glm.families import (
    FAMILIES,
    MEAN_FAMILIES,
    Given,
    read_response,
    require_information,
)
from statblitz.linear._glm.offsets import Offsets
from statblitz.linear._glm.penalties import check_penalty
from statblitz.linear._glm.problem import Problem, default_eps
from statblitz.linear._inference.tables import Tables
from statblitz.linear._partitioned.newton import Model, Newton, Solution
from statblitz.linear._partitioned.rows import Rows
from statblitz.linear._penalized.folds import Fold, cross_validate, held_out_deviances
from statblitz.linear._penalized.plots import plot_cv_curve
from statblitz.linear._penalized.solutions import Solutions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The value of each setting that an estimator does not offer.
_DEFAULTS: dict[str, Any] = {
    "l1_ratio": 0.0,
    "penalty": "elasticnet",
    "sparse_ratio": 0.0,
    "standardize": False,
    "relax": 0.0,
    "group_classes": False,
    "power": 1.5,
    "ties": "efron",
    "fit_intercept": True,
    "verbose": False,
    "tol": 1e-3,
    "max_iter": 1000,
} | dict.fromkeys(
    ["gamma", "feature_groups", "penalty_factor", "lower_limits", "upper_limits", "theta", "delta", "n_jobs"]
)
_LOCAL_SETTINGS = "penalty", "sparse_ratio", "relax", "group_classes", "warm_start", "firth"
#: The alphas by which a concave penalty is followed down, for each factor of 10.
_STEPS_PER_DECADE = 25


class PenalizedModel(Offsets, TermInput, Estimator):
    """Linear scores under a family's loss. A subclass offers some of the settings as its parameters."""

    _families: ClassVar[tuple[str, ...]] = MEAN_FAMILIES
    _needs_no_columns = True
    #: Coordinate descent reads a sparse X by columns.
    _sparse_format: ClassVar[SparseFormat] = "csc"
    coef_: FloatArray
    intercept_: Any

    def _settings(self) -> dict[str, Any]:
        return _DEFAULTS | vars(self)

    def _checked_settings(self, strata: Any = None) -> dict[str, Any]:
        settings = self._settings() | {"strata": strata}
        family = check_choice("family", settings["family"], self._families)
        for other, (_, _, name) in FAMILIES.items():
            if name not in ("", FAMILIES[family].argument) and not np.array_equal(
                settings[name], _DEFAULTS[name]
            ):
                raise ValueError(f"{name} belongs to family={other!r}, but the family is {family!r}.")
        if strata is not None and family != "cox":
            raise ValueError(f"strata belongs to family='cox', but the family is {family!r}.")
        return settings

    def _problem(self, X: MatrixLike, y: Any, sample_weight: Any, offset: Any, strata: Any = None) -> Problem:
        settings = self._checked_settings(strata)
        family = settings["family"]
        matrix = check_features(self, X, reset=True, sparse=self._sparse_format, sample_weight=sample_weight)
        loss, classes, _ = read_response(settings, matrix.shape[0], y, sample_weight, offset)
        require_information(loss, classes, "the rows that have weight")
        n_outputs = loss.n_outputs()
        require_memory(
            160 * n_outputs * matrix.shape[0], f"A fit to {n_outputs} output(s)", "Are the labels right?"
        )
        solver = Solver.check(settings, self._schema)
        penalty = check_penalty(settings, self._schema, solver.penalty, n_outputs)
        self._family, self._has_offset = family, offset is not None
        self._is_vector = n_outputs == 1 and (family != "gaussian" or as_array(y, "y").ndim == 1)
        self.__dict__.pop("classes_", None)
        if classes is not None:
            self.classes_ = classes
        solver = replace(solver, penalty=penalty if matrix.shape[1] else Penalty(), by_gap=False)
        return Problem(with_a_column(matrix), loss, solver, classes)

    def _fit(self, problem: Problem, initial: FloatArray | None = None) -> None:
        settings = self._settings()
        alpha, ratio = (
            check_float("alpha", self.alpha, 0),
            check_float("l1_ratio", settings["l1_ratio"], 0, 1),
        )
        relax = check_float("relax", settings["relax"], 0, 1)
        with native_context(settings["n_jobs"]) as context:
            problem, alphas = problem.with_dispersion(alpha > 0, context), np.array([alpha])
            if problem.solver.penalty.shape != "elasticnet" and alpha * ratio > 0:
                top = max(alpha, problem.top(context) / ratio)
                alphas = np.geomspace(
                    top, alpha, 1 + int(np.ceil(_STEPS_PER_DECADE * min(8, np.log10(top / alpha))))
                )
            self._solve(problem, Grid(ratio, alphas), relax, context, initial)

    def _solve(
        self, problem: Problem, grid: Grid, relax: float, context: Context, initial: FloatArray | None = None
    ) -> None:
        """Keeps the solution at the grid's last alpha."""
        problem = problem.stopping_early() if len(grid.alphas) > 1 else problem
        ((x_means, (path,)),) = problem.fit([grid], context, initial=initial)
        problem.warn_unless_converged([path])
        problem.warn_of_the_end(path, len(grid.alphas))
        solution = Solutions.of(path, x_means).take(slice(-1, None))
        if relax:
            solution = solution.towards(problem.refitted(solution, problem.loss.weights, context), relax)
        self.n_iter_ = int(path.iterations[-1])
        self._store(problem, solution, context)

    def _store(self, problem: Problem, solution: Solutions, context: Context) -> None:
        (coefs,), (intercepts,) = solution.in_full(problem.X.shape[1], problem.X.dtype)
        coefs = coefs[:, : count_terms(self)]
        self.coef_, self.intercept_ = (
            (coefs[0], float(intercepts[0])) if self._is_vector else (coefs, intercepts)
        )
        self._parameter = float(problem.loss.parameter)

    def _newton(self, data: Shards, cv: Any = False) -> Newton:
        """For partitioned rows, whose schema the model has."""
        settings = self._checked_settings()
        family = settings["family"]
        refuse_idle(self, "a distributed fit", **dict.fromkeys(_LOCAL_SETTINGS, False))
        if family == "identity_tweedie" and settings["power"] == 0:
            settings["family"] = "gaussian"
        elif family in ("huber", "identity_tweedie") or (
            family == "negative_binomial" and settings["theta"] is None
        ):
            raise ValueError(
                "A distributed GLM needs theta for the negative binomial, and takes neither Huber's loss "
                "nor a Tweedie law with the identity link."
            )
        solver, rows = Solver.check(settings, self._schema), Rows.of(data, settings, cv)
        self._family, self._has_offset, self._is_vector = (
            family,
            "offset" in data.other_names,
            rows.n_outputs == 1,
        )
        if rows.reader.classes is not None:
            self.classes_ = rows.reader.classes
        return Newton(
            rows,
            replace(solver, penalty=check_penalty(settings, self._schema, solver.penalty, rows.n_outputs)),
        )

    def _solve_in_passes(self, newton: Newton, alpha: float, ratio: float, start: FloatArray) -> Solution:
        (solution,) = newton.solve([Model(-1, alpha, ratio)], [start])
        coefs, self.n_iter_, settings = newton.uncentred(solution.coefs), solution.n_steps, self._settings()
        self.coef_, self.intercept_ = (
            (coefs[0, :-1], float(coefs[0, -1])) if self._is_vector else (coefs[:, :-1], coefs[:, -1])
        )
        self._parameter = float(
            len(coefs) if len(coefs) > 1 else settings.get(FAMILIES[self._family].argument, 0)
        )
        if self._family == "negative_binomial":
            self.theta_ = self._parameter
        return solution

    def _fit_shards(self, data: Shards) -> None:
        alpha, ratio = (
            check_float("alpha", self.alpha, 0),
            check_float("l1_ratio", self._settings()["l1_ratio"], 0, 1),
        )
        newton = self._newton(data)
        solution = self._solve_in_passes(newton, alpha, ratio, newton.rows.start())
        if isinstance(self, Tables):
            self._infer_in_passes(newton, solution, data.is_weighted, "alpha=0" if alpha else None)

    def _scores(
        self, X: MatrixLike, offset: Any, coefs: FloatArray, intercepts: FloatArray
    ) -> tuple[FloatArray, Any]:
        """Rows x outputs x models, and their type. ``coefs`` is outputs x terms x models."""
        matrix, schema = read_fitted(self, X, sparse="either")
        n_outputs, width, n_models = coefs.shape
        offsets = self._offsets(X, offset, matrix.shape[0], n_outputs)
        flat = coefs.transpose(1, 0, 2).reshape(width, n_outputs * n_models)
        scores = wide_product(matrix, flat, schema).reshape(-1, n_outputs, n_models) + intercepts
        return scores if offsets is None else scores + offsets.T[..., None], np.result_type(
            matrix.dtype, coefs.dtype
        )

    def _own_scores(self, X: MatrixLike, offset: Any) -> tuple[FloatArray, Any]:
        """Rows x outputs."""
        check_is_fitted(self)
        intercepts = np.reshape(getattr(self, "intercept_", 0.0), (-1, 1))
        scores, dtype = self._scores(X, offset, np.atleast_2d(self.coef_)[..., None], intercepts)
        return scores[..., 0], dtype

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        return tags


class TabulatedModel(PenalizedModel, Tables):
    """Without a penalty it has standard errors."""

    def _fit_for_tables(self, problem: Problem, y: Any, sample_weight: Any, groups: Any) -> None:
        n_rows, family = problem.X.shape[0], problem.loss.family
        trials = None
        if family == "binomial":
            trials = FAMILIES[family].read(Given(y, n_rows, None, {}, None)).loss.weights
        study = self._plan_inference(
            problem.X,
            problem.loss._replace(weights=trials),
            sample_weight,
            groups,
            problem.solver.penalty,
            "alpha=0" if check_float("alpha", self.alpha, 0) else None,
        )
        if study and study.options.firth:
            with native_context(self.n_jobs) as context:
                study = study.with_firth(context)
                (coefs, self.n_iter_), columns = study.solution(), np.arange(problem.X.shape[1])
                solution = Solutions(columns, 0.0 * columns, coefs[None, :, :-1], coefs[None, :, -1])
                self._store(problem, solution, context)
        else:
            self._fit(problem)
        if study and np.isnan(study.loss.parameter):
            study = replace(study, loss=study.loss._replace(parameter=self._parameter), n_others=1)
        self._await_inference(study)


class CrossValidated(PenalizedModel):
    """Chooses ``alpha``, ``l1_ratio`` and ``relax`` by the held-out deviance."""

    def _cross_validate(self, problem: Problem, groups: ArrayLike | None) -> None:
        rule, loss = check_choice("rule", self.rule, ("min", "1se")), problem.loss
        relaxes = [check_float("relax", share, 0, 1) for share in np.ravel(self.relax).tolist() or [None]]
        kinds = loss.y[2 if loss.family == "cox" else 0]
        is_discrete = (
            loss.family in ("binomial", "multinomial", "cox")
            and (kinds == kinds.round()).all()
            and np.ptp(kinds) > 0
        )
        splitter = check_splitter(self.cv, groups, kinds, classifier=is_discrete)
        folds = each_fold(splitter.split(problem.X, kinds, groups), len(kinds), loss.weights)
        unconverged: list[Path] = []

        def fit(trains: list[FloatArray]) -> list[Fit]:
            for train in trains:
                require_information(loss._replace(weights=train), problem.classes, "a fold's training rows")
            return problem.stopping_early().fit(grids, context, trains)

        def score(fitted: Fit, fold: Fold) -> FloatArray:
            curves = []
            for path in fitted.paths:
                if not path.converged.all():
                    unconverged.append(path)
                plain = Solutions.of(path, fitted.x_means)
                refitted = problem.refitted(plain, fold[0], context) if any(relaxes) else plain
                for share in relaxes:
                    solutions = plain.towards(refitted, share) if share else plain
                    curve = held_out_deviances(problem.X, problem.loss, fold, solutions, context)
                    curves.append(np.pad(curve, (0, len(grids[0].alphas) - len(curve)), "edge"))
            return np.array(curves)

        with native_context(self.n_jobs, progress=progress_label(self.verbose, "Folds")) as context:
            problem = problem.with_dispersion(True, context)
            grids = problem.grids(np.ravel(self.l1_ratio).tolist() or [None], self.alphas, self.eps, context)
            if grids[0].relative:
                grids = [Grid(grids[0].l1_ratio, grids[0].alphas * problem.top(context) / grids[0].l1_ratio)]
            context.plan(splitter.get_n_splits(problem.X, kinds, groups) * len(grids) * len(grids[0].alphas))
            errors = cross_validate(folds, fit, score, thread_count(self.n_jobs))
            problem.warn_unless_converged(unconverged)
            best, place = self._choose(grids, relaxes, errors, rule)
            first = place if problem.solver.penalty.shape == "elasticnet" else 0
            self._solve(problem, Grid(best.l1_ratio, best.alphas[first : place + 1]), self.relax_, context)

    def _choose(
        self, grids: list[Grid], relaxes: list[float], errors: FloatArray, rule: str
    ) -> tuple[Grid, int]:
        """Records the choice, and returns its grid and its place there."""
        choice = choose_alpha(errors)
        best, place = grids[choice.grid // len(relaxes)], choice.least if rule == "min" else choice.one_se
        self.l1_ratio_, self.relax_ = best.l1_ratio, relaxes[choice.grid % len(relaxes)]
        self.alpha_, self.alpha_min_, self.alpha_1se_ = best.alphas[
            [place, choice.least, choice.one_se]
        ].tolist()
        shape = [count for count in (len(grids), len(relaxes)) if count > 1]
        self.alphas_ = np.array([grid.alphas for grid in grids]) if len(grids) > 1 else best.alphas.copy()
        self.deviance_path_ = errors.reshape(*shape, *errors.shape[1:])
        return best, place

    def _fit_shards(self, data: Shards) -> None:
        rule = check_choice("rule", self.rule, ("min", "1se"))
        ratios = [
            check_float("l1_ratio", ratio, 0, 1) for ratio in np.ravel(self.l1_ratio).tolist() or [None]
        ]
        newton, width = self._newton(data, self.cv), count_terms(self)
        eps = default_eps(self.eps, newton.rows.without(-1).sums[0], width)
        unit = check_grid(1.0, self.alphas, None, eps, width)
        top = newton.top() if unit.relative else 0.0
        grids = [
            Grid(ratio, unit.alphas * (top / max(ratio, 1e-3) if unit.relative else 1)) for ratio in ratios
        ]
        alphas = np.array([[grid.alphas for grid in grids]] * len(newton.rows.summaries))
        coefs, _, losses = newton.cross_validate(ratios, alphas)
        best, place = self._choose(grids, [0.0], 2 * np.moveaxis(losses, 0, -1), rule)
        self._solve_in_passes(
            newton, self.alpha_, best.l1_ratio, coefs[:, ratios.index(best.l1_ratio), place].mean(axis=0)
        )

    def plot_cv(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the held-out deviance and its standard error against alpha, for the chosen other settings."""
        check_is_fitted(self)
        alphas = np.atleast_2d(self.alphas_)[:, None]
        errors = self.deviance_path_.reshape(len(alphas), -1, *self.deviance_path_.shape[-2:])
        return plot_cv_curve(
            alphas, errors, {"min": self.alpha_min_, "1se": self.alpha_1se_}, "mean deviance", ax
        )
