"""What the hashed classifier and regressor share."""

import functools
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from statblitz._base.estimator import Estimator
from statblitz._base.idle import refuse_idle
from statblitz._base.parameters import (
    check_bool,
    check_choice,
    check_float,
    check_generator,
    check_int,
    draw_seed,
)
from statblitz._base.typing import FloatArray, RandomStateLike
from statblitz._base.warnings import warn
from statblitz._input import (
    Table,
    check_column_count,
    check_column_names,
    check_sample_weight,
    fitted_columns,
    refuse_numerals,
)
from statblitz._runtime.context import native_context
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import Context
from statblitz._statblitz import hashing as core
from statblitz.hashing._columns import LEVELS, NUMBERS, field_names, hash_rows, hashed_table, require_one_kind
from statblitz.hashing._layout import (
    HASHES,
    MAX_SLOTS,
    SCHEMES,
    categorical_mask,
    check_interactions,
    column_pairs,
)
from statblitz.hashing._stream import Learner, is_stream, labelled_batches, split_batch

_Examples = tuple[core.Rows, FloatArray, FloatArray | None]


def learns_online(model: Any) -> bool:
    if model.solver == "dual":
        raise AttributeError("partial_fit needs solver='adagrad' or solver='ftrl'.")
    return True


class HashedModel(Estimator):
    """The stored state is:

    - ``_design``, a dict of the settings that map a row to its terms;
    - ``_table``, a row for each slot and a last one for the intercept: the weight, or for the online solvers
      the weight (FTRL: its linear term) and the sum of squared gradients (the intercept: of curvatures, for
      which squared gradients are an estimate);
    - ``_rule``, (is FTRL, step, beta, l1, l2); ``_moments``, the target's running (weight, mean, squares);
    - ``center_``, ``scale_`` and ``_bounds``, which a column's numbers go through, and ``_summaries``,
      the core's running summary of each column, from which the online solvers update those;
    - ``_contents``, what each column has held, and ``_role_columns``, the columns of y and the weights;
    - ``_tokens`` and ``_pair_keys``, the vocabulary of an exact scheme.
    """

    _resolves_column_names = False  # in each batch of a stream
    _logistic: bool
    _role_columns: dict[str, str]
    n_features: int
    interactions: Any
    hash: str
    alternate_sign: bool
    categorical_features: Any
    fit_intercept: bool
    solver: str
    learning_rate: float
    beta: float
    l1: float
    l2: float
    max_iter: int | None
    tol: float
    shuffle: bool
    random_state: RandomStateLike
    scale_: FloatArray

    def _cost(self) -> float:
        """The factor of the loss, against half the squared norm of the weights."""
        raise NotImplementedError

    def _targets(self, y: Any, n_rows: int, classes: Any, complete: bool) -> FloatArray:
        """y as numbers. ``complete`` says that no more rows will follow."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit from scratch to a table or, with an online solver, to an iterator of tables.

        ``y`` and ``sample_weight`` are arrays, or names of columns of X. An iterator may also yield (X, y) or
        (X, y, sample_weight) tuples; it is read once, in order.
        """
        n_passes = self._check_parameters()
        if is_stream(X) and (self.solver == "dual" or n_passes > 1):
            raise ValueError("An iterator is read once: it needs solver='adagrad' or 'ftrl', and max_iter=1.")
        with self._unchanged_on_failure():
            for name in ("_table", "dual_gap_"):
                self.__dict__.pop(name, None)
            if is_stream(X):
                return self._partial_fit(X, y, sample_weight, None)
            layout, examples = self._admit(*split_batch(X, y, sample_weight), None, complete=True)
            self._remember_roles(y, sample_weight)
            generator = check_generator(self.random_state)
            with native_context() as context:
                if self.solver == "dual":
                    self._solve(layout, examples, n_passes, draw_seed(generator), context)
                else:
                    for _ in range(n_passes):
                        self._learn(layout, examples, draw_seed(generator) if self.shuffle else None, context)
                    self.n_iter_ = n_passes
        return self

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any) -> Self:
        self._check_parameters()
        if self.hash not in HASHES:
            raise ValueError(f"hash={self.hash!r} needs all rows at once: use fit with a table.")
        streams = is_stream(X)
        batches: Iterable[Any] = (
            labelled_batches(X, y, sample_weight) if streams else [split_batch(X, y, sample_weight)]
        )
        with Learner(overlap=streams) as learner:
            for table, targets, weights in batches:
                layout, examples = self._admit(table, targets, weights, classes, complete=False)
                self._remember_roles(y, sample_weight)
                learner.submit(functools.partial(self._learn, layout, examples, None))
                del table, targets, weights, examples  # before the next batch is read
        if not self.__sklearn_is_fitted__():
            raise ValueError("The iterator of batches held no rows. Has it been read already?")
        return self

    def _remember_roles(self, *given: Any) -> None:
        self._role_columns = self._role_columns | {name: name for name in given if isinstance(name, str)}

    def _check_parameters(self) -> int:
        """Returns the number of passes allowed."""
        check_choice("solver", self.solver, ("adagrad", "ftrl", "dual"))
        check_float("learning_rate", self.learning_rate, above=0)
        check_float("beta", self.beta, above=0)
        check_float("tol", self.tol, 0)
        check_bool("shuffle", self.shuffle)
        self._cost()
        check_float("l1", self.l1, 0)
        check_float("l2", self.l2, 0)
        online, ftrl = self.solver != "dual", self.solver == "ftrl"
        refuse_idle(
            self,
            f"solver={self.solver!r}",
            l1=ftrl,
            l2=ftrl,
            learning_rate=online,
            beta=online,
            tol=not online,
        )
        if self.max_iter is None:
            return 1000 if self.solver == "dual" else 1
        return check_int("max_iter", self.max_iter, 1)

    def _describe(self, names: list[str]) -> dict[str, Any]:
        all_pairs, pairs = check_interactions(self.interactions)
        return {
            "names": names,
            "hash": check_choice("hash", self.hash, SCHEMES),
            "n_features": check_int("n_features", self.n_features, 1, MAX_SLOTS),
            "alternate_sign": check_bool("alternate_sign", self.alternate_sign),
            "interactions": "all" if all_pairs else column_pairs(pairs, names),
            "categorical_features": categorical_mask(self.categorical_features, names),
            "fit_intercept": check_bool("fit_intercept", self.fit_intercept),
            "solver": self.solver,
        }

    def _admit(
        self, table: Table, y: Any, sample_weight: Any, classes: Any, complete: bool
    ) -> tuple[core.Layout, _Examples]:
        """Hash and check a batch; the first one sets the model up."""
        first = not self.__sklearn_is_fitted__()
        table = table if first else self._fitted_columns(table)
        design = self._describe(field_names(table) if first else self._design["names"])
        if first:
            self.__dict__.pop("classes_", None)
        elif changed := [name for name, value in design.items() if value != self._design[name]]:
            raise ValueError(f"{changed[0]} has changed since the model was fitted; call fit to start again.")
        layout = _layout(design, [], None)
        with native_context() as context:
            rows, contents = hash_rows(
                table, design["names"], layout, design["categorical_features"], context, grow=True
            )
        if not len(rows):
            raise ValueError("X has no rows.")
        targets = self._targets(y, len(rows), classes, complete)
        # One batch of a stream may well be all zero weights.
        idle = not complete and np.shape(sample_weight) == (len(rows),) and not np.any(sample_weight)
        weights = np.zeros(len(rows)) if idle else check_sample_weight(sample_weight, len(rows))
        if np.abs(targets if weights is None else targets[weights > 0]).max(initial=0) > 1e140:
            raise ValueError("y is too large to square; rescale it.")
        if first:
            is_text = np.equal(contents, LEVELS) & ~np.array(design["categorical_features"])
            refuse_numerals(table, np.flatnonzero(is_text).tolist())
            self._start(table, design, layout)
        self._contents = self._joined_contents(contents)
        step = float(self.learning_rate * _step_sizes(design)[0])
        # beta / step is the L2 penalty that a slot starts with, and stands for C = alpha = 1.
        penalty = min(1 / self._cost(), 1e300)
        beta, l2 = self.beta * min(penalty, 1), self.l2 + max(penalty - 1, 0)
        self._rule = (self.solver == "ftrl", step, float(beta), float(self.l1), float(l2))
        return layout, (rows, targets, weights)

    def _start(self, table: Table, design: dict[str, Any], layout: core.Layout) -> None:
        online = self.solver != "dual"
        cure = (
            "Lower n_features." if self.hash in HASHES else "Hash the features instead, with hash='murmur3'."
        )
        if layout.size > MAX_SLOTS:
            raise MemoryError(
                f"hash={self.hash!r} needs {layout.size:,} weights, more than 2**31 - 1. {cure}"
            )
        require_memory(16 * layout.size, f"A table of {layout.size:,} weights", cure)
        self._design = design
        state = layout.exact_state()
        self._tokens, self._pair_keys = state.tokens, state.pair_keys
        width = len(design["names"])
        self._contents = [0] * width
        self._role_columns = {}
        self._moments = np.zeros(3)
        self.center_, self.scale_ = np.zeros(width), np.full(width, float(not online))
        self._bounds = np.tile([-np.inf, np.inf], (width, 1))
        self._summaries = np.zeros((width * online, core.SUMMARY_SIZE))
        check_column_names(self, table.names, reset=True)
        check_column_count(self, width, reset=True)
        self.n_iter_ = 1
        self._table = np.zeros((layout.size + 1, 2 if online else 1))

    def _joined_contents(self, contents: list[int]) -> list[int]:
        joined = [old | new for old, new in zip(self._contents, contents, strict=True)]
        require_one_kind(self._design["names"], joined)
        return joined

    def _fitted_columns(self, table: Table) -> Table:
        table = fitted_columns(self, table)
        check_column_count(self, table.shape[1], reset=False)
        return table

    def _numeric(self) -> list[int]:
        return [column for column, content in enumerate(self._contents) if content == NUMBERS]

    def _learn(self, layout: core.Layout, examples: _Examples, seed: int | None, context: Context) -> None:
        # A model loaded as a memory map is read-only.
        for name in ("_table", "_moments", "_summaries", "center_", "scale_", "_bounds"):
            setattr(self, name, np.require(getattr(self, name), np.float64, ["C", "A", "W"]))
        self.scale_[np.equal(self._contents, LEVELS)[: len(self.scale_)]] = 1
        layout.learn(
            *examples,
            logistic=self._logistic,
            rule=core.OnlineRule(*self._rule),
            feature_boost=_step_sizes(self._design)[1],
            fit_intercept=self._design["fit_intercept"],
            seed=seed,
            table=self._table,
            moments=self._moments,
            numeric=self._numeric(),
            summaries=self._summaries,
            scaling=(self.center_, self.scale_, self._bounds),
            context=context,
        )

    def _solve(
        self, layout: core.Layout, examples: _Examples, max_iter: int, seed: int, context: Context
    ) -> None:
        fit = layout.solve_dual(
            *examples,
            logistic=self._logistic,
            cost=self._cost(),
            fit_intercept=self.fit_intercept,
            tol=self.tol,
            max_iter=max_iter,
            seed=seed,
            numeric=self._numeric(),
            scaling=(self.center_, self.scale_, self._bounds),
            coef=self._table[:-1, 0],
            context=context,
        )
        self._table[-1], self.n_iter_ = fit.intercept, fit.n_iter
        self.dual_gap_ = fit.gap / fit.objective if fit.objective else 0.0
        if not self.dual_gap_ <= self.tol:
            warn(
                f"Dual coordinate descent stopped after {max_iter} epochs at a relative duality gap of "
                f"{self.dual_gap_:.2g}, above tol={self.tol}. List identifiers in "
                "categorical_features, strengthen the penalty or raise max_iter.",
                ConvergenceWarning,
            )

    def _units(self) -> tuple[float, float]:
        """The mean and spread in which an online regressor has learnt."""
        if np.shape(self._moments) != (3,):
            raise ValueError("The model is damaged: its fitted arrays do not match its layout.")
        total, mean, squares = self._moments
        return (mean, np.sqrt(squares / total)) if total else (0.0, 1.0)

    def _weights(self, slots: slice, penalised: bool) -> FloatArray:
        if not self.__sklearn_is_fitted__():
            raise AttributeError(f"This {type(self).__name__} is not fitted yet.")
        ftrl, step, beta, l1, l2 = self._rule if penalised else (*self._rule[:3], 0.0, 0.0)
        state = self._table[slots]
        weights = state[:, 0]
        if ftrl:
            weights = step * (np.clip(weights, -l1, l1) - weights) / (beta + step * l2 + np.sqrt(state[:, 1]))
        weights = weights * self._units()[1]
        weights.flags.writeable = False
        return weights

    def _intercept(self) -> float:
        return float(self._weights(slice(-1, None), penalised=False)[0] + self._units()[0])

    def _scores(self, X: Any) -> FloatArray:
        check_is_fitted(self)
        layout = _layout(self._design, self._tokens, self._pair_keys)
        scaling = self.center_.copy(), self.scale_.copy(), self._bounds.copy()
        parts: list[FloatArray] = [np.empty(0)]
        with native_context() as context:
            for batch in X if is_stream(X) else [X]:
                table = self._fitted_columns(hashed_table(batch))
                rows, contents = hash_rows(
                    table, self._design["names"], layout, self._design["categorical_features"], context
                )
                self._joined_contents(contents)
                parts.append(layout.score(rows, self._table, core.OnlineRule(*self._rule), scaling, context))
        scores = np.concatenate(parts) * self._units()[1] + self._intercept()
        if not np.isfinite(scores).all():
            raise ValueError(
                "A prediction is not finite: the numbers in X overflow, or the model is damaged."
            )
        return scores

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_table")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _step_sizes(design: dict[str, Any]) -> tuple[float, float]:
    """A pair's step at a learning rate of 1, and how many times larger a feature's is.

    Hundreds of pairs would drown the features, so these get a larger share of the row's total step. FTRL's
    weights are worked out from their steps, and a slot does not know its kind of term, so it has one size.
    """
    n = len(design["names"])
    n_terms = n * (n + 1) // 2 if design["interactions"] == "all" else n + len(design["interactions"])
    boost = (n_terms / n) ** 0.5 if design["solver"] == "adagrad" else 1.0
    return n_terms / (n_terms + n * (boost - 1)) / (n_terms + 1) ** 0.5, boost


def _layout(design: dict[str, Any], tokens: list[bytes], pair_keys: Any) -> core.Layout:
    all_pairs = design["interactions"] == "all"
    pairs = [] if all_pairs else design["interactions"]
    scheme = core.Scheme[check_choice("hash", design["hash"], SCHEMES)]
    return core.Layout(
        scheme, design["n_features"], design["alternate_sign"], all_pairs, pairs, tokens, pair_keys
    )
