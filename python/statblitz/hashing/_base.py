"""What the hashed classifier and regressor share."""

import copy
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
    progress_label,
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
from statblitz._runtime.context import native_context, thread_count
from statblitz._runtime.memory import require_memory
from statblitz._statblitz import Context
from statblitz._statblitz import hashing as core
from statblitz.hashing._columns import (
    LEVELS,
    NUMBERS,
    declares_text,
    documents_as_table,
    require_one_kind,
)
from statblitz.hashing._design import (
    Design,
    Steps,
    columns_of,
    describe,
    layout_of,
    model_table,
    read_rows,
    sparse_units,
    step_sizes,
)
from statblitz.hashing._largest import LargestWeights, largest_weights
from statblitz.hashing._layout import HASHES, MAX_SLOTS
from statblitz.hashing._order import StreamOrder
from statblitz.hashing._passes import choose_passes, most_passes
from statblitz.hashing._progress import curve, watched
from statblitz.hashing._stream import Learner, is_stream, labelled_batches, split_batch

_Examples = tuple[core.Rows, FloatArray, FloatArray | None]
#: What an online solver updates, beside the table.
_RUNNING = "_stages", "_moments", "_summaries", "center_", "scale_", "_bounds"


def learns_online(model: Any) -> bool:
    if model.solver == "dual":
        raise AttributeError("partial_fit needs solver='adagrad' or solver='ftrl'.")
    return True


class HashedModel(Estimator):
    """The stored state is:

    - ``_design``, a dict of the settings that map a row to its terms;
    - ``_table``, a row for each slot and a last one for the intercept: the weight, or for the online solvers
      the weight (FTRL: its linear term) and the sum of squared gradients (the intercept: of curvatures, for
      which squared gradients are an estimate). With more than two classes, a slot has a weight for each and
      one sum, and the last two rows hold the intercepts and their curvatures;
    - ``_stages``, the sums behind the progressive loss; ``_row_size``, a sparse row's sum of squares;
    - ``_rule``, (is FTRL, step, beta, l1, l2); ``_moments``, the target's running (weight, mean, squares);
    - ``center_``, ``scale_`` and ``_bounds``, which a column's numbers go through, and ``_summaries``,
      the core's running summary of each column, from which the online solvers update those;
    - ``_contents``, what each column has held, and ``_role_columns``, the columns of y and the weights;
    - ``_tokens`` and ``_pair_keys``, the vocabulary of an exact scheme.
    """

    _resolves_column_names = False  # in each batch of a stream
    _role_columns: dict[str, str]
    n_features: int
    interactions: Any
    hash: str
    alternate_sign: bool
    categorical_features: Any
    text_features: Any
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
    verbose: bool
    scale_: FloatArray

    def _cost(self) -> float:
        """The factor of the loss, against half the squared norm of the weights."""
        raise NotImplementedError

    def _targets(self, y: Any, n_rows: int, classes: Any, complete: bool) -> FloatArray:
        """y as numbers. ``complete`` says that no more rows will follow."""
        raise NotImplementedError

    def _row_weights(
        self, targets: FloatArray, weights: FloatArray | None, complete: bool
    ) -> FloatArray | None:
        return weights

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit from scratch to a table or sparse matrix or, with an online solver, to an iterator of them.

        ``y`` and ``sample_weight`` are arrays, or names of columns of X. An iterator may also yield (X, y) or
        (X, y, sample_weight) tuples; it is read once, in order, and is refused if that order has biased the
        model, unless ``shuffle=False``.
        """
        n_passes = self._check_parameters()
        if is_stream(X) and (self.solver == "dual" or n_passes > 1):
            raise ValueError("An iterator is read once: it needs solver='adagrad' or 'ftrl', and max_iter=1.")
        with self._unchanged_on_failure():
            for name in ("_table", "dual_gap_"):
                self.__dict__.pop(name, None)
            if is_stream(X):
                order = StreamOrder()
                self._partial_fit(X, y, sample_weight, None, order if self.shuffle else None)
                with native_context() as context:
                    layout = layout_of(self._design, [], None)
                    order.require_harmless(
                        lambda rows: self._row_scores(layout, rows, context), self._n_classes()
                    )
                return self
            batch = split_batch(declares_text(self.text_features), X, y, sample_weight)
            layout, examples = self._admit(*batch, None, complete=True)
            self._remember_roles(y, sample_weight)
            generator = check_generator(self.random_state)
            with watched(self) as show, native_context() as plain:
                context = Context(thread_count(None), show) if show else plain
                if self.solver == "dual":
                    self._solve(layout, examples, n_passes, draw_seed(generator), context)
                else:
                    if self.max_iter is None and self.shuffle:
                        n_passes = self._best_passes(layout, examples, copy.deepcopy(generator), plain)
                    self._make_passes(n_passes, layout, examples, generator, context)
                    self.n_iter_ = n_passes
        return self

    def _make_passes(
        self, count: int, layout: core.Layout, examples: _Examples, rng: np.random.Generator, context: Context
    ) -> None:
        for _ in range(count):
            seed = draw_seed(rng) if self.shuffle else None
            self._learn(layout, examples, seed, not self._stages.any(), context)

    def _best_passes(
        self, layout: core.Layout, examples: _Examples, rng: np.random.Generator, context: Context
    ) -> int:
        """For a model that has been set up, and has learnt nothing."""
        rows, targets, weights = examples
        if most_passes(len(targets) if weights is None else int(np.count_nonzero(weights))) < 2:
            return 1
        trial: HashedModel = object.__new__(type(self))
        trial.__dict__ = vars(self) | {name: getattr(self, name).copy() for name in _RUNNING}
        trial._table = np.zeros(self._table.shape)

        def scores_after(count: int, training: FloatArray) -> FloatArray:
            trial._make_passes(count, layout, (rows, targets, training), rng, context)
            return trial._row_scores(layout, rows, context)

        return choose_passes(scores_after, targets, weights, self._n_classes())

    def _partial_fit(
        self, X: Any, y: Any, sample_weight: Any, classes: Any, order: StreamOrder | None = None
    ) -> Self:
        self._check_parameters()
        if self.hash not in HASHES:
            raise ValueError(f"hash={self.hash!r} needs all rows at once: use fit with a table.")
        streams, given = is_stream(X), (declares_text(self.text_features), X, y, sample_weight)
        batches: Iterable[Any] = labelled_batches(*given) if streams else [split_batch(*given)]
        with watched(self) as show, Learner(overlap=streams) as learner:
            for table, targets, weights in batches:
                layout, examples = self._admit(table, targets, weights, classes, complete=False)
                self._remember_roles(y, sample_weight)
                learner.submit(functools.partial(self._learn, layout, examples, None, True))
                if order:
                    order.add(*examples, self._n_classes())
                if show:
                    show()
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
        progress_label(self.verbose, "")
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

    def _n_classes(self) -> int:
        """0 for a regression."""
        return len(getattr(self, "classes_", ()))

    def _steps(self) -> Steps:
        return step_sizes(self._design, self._row_size, not self._n_classes())

    def _admit(
        self, table: Table, y: Any, sample_weight: Any, classes: Any, complete: bool
    ) -> tuple[core.Layout, _Examples]:
        """Hash and check a batch; the first one sets the model up."""
        first = not self.__sklearn_is_fitted__()
        table = table if first else self._fitted_columns(table)
        columns = columns_of(table) if first else (self._design["names"], self._design["sparse_width"])
        design = describe(self, *columns)
        if first:
            self.__dict__.pop("classes_", None)
        elif changed := [name for name, value in design.items() if value != self._design[name]]:
            raise ValueError(f"{changed[0]} has changed since the model was fitted; call fit to start again.")
        layout, declared = layout_of(design, [], None), self.text_features if first else ()
        with native_context() as context:
            rows, contents = read_rows(design, table, layout, context, grow=True, text_features=declared)
        if not len(rows):
            raise ValueError("X has no rows.")
        targets = self._targets(y, len(rows), classes, complete)
        # One batch of a stream may well be all zero weights.
        idle = not complete and np.shape(sample_weight) == (len(rows),) and not np.any(sample_weight)
        weights = np.zeros(len(rows)) if idle else check_sample_weight(sample_weight, len(rows))
        weights = self._row_weights(targets, weights, complete)
        if np.abs(targets if weights is None else targets[weights > 0]).max(initial=0) > 1e140:
            raise ValueError("y is too large to square; rescale it.")
        if first:
            is_text = np.equal(contents, LEVELS) & ~np.array(design["categorical_features"], bool)
            refuse_numerals(table, np.flatnonzero(is_text).tolist())
            self._start(table, design, layout)
        self._contents = self._joined_contents(contents)
        steps = self._steps()
        step = float(self.learning_rate * steps.rate)
        # beta / step is the L2 penalty that a slot starts with, and stands for C = alpha = 1.
        penalty = min(1 / self._cost(), 1e300)
        beta, l2 = self.beta * steps.beta * min(penalty, 1), self.l2 + max(penalty - 1, 0)
        self._rule = (self.solver == "ftrl", step, float(beta), float(self.l1), float(l2))
        return layout, (rows, targets, weights)

    def _start(self, table: Table, design: Design, layout: core.Layout) -> None:
        online = self.solver != "dual"
        cure = (
            "Lower n_features." if self.hash in HASHES else "Hash the features instead, with hash='murmur3'."
        )
        if layout.size > MAX_SLOTS:
            raise MemoryError(
                f"hash={self.hash!r} needs {layout.size:,} weights, more than 2**31 - 1. {cure}"
            )
        n_scores = self._n_classes() if self._n_classes() > 2 else 1
        require_memory(
            8 * (n_scores + 1) * layout.size, f"A table of {n_scores * layout.size:,} weights", cure
        )
        self._design = design
        state = layout.exact_state()
        self._tokens, self._pair_keys = state.tokens, state.pair_keys
        width = len(design["names"])
        self._contents = [0] * width
        self._role_columns = {}
        self._moments = np.zeros(3)
        self._stages = np.zeros((core.N_STAGES, 3))
        scale, self._row_size = sparse_units(table) if online and not width else (float(not online), 1.0)
        self.center_, self.scale_ = np.zeros(width), np.full(table.shape[1], scale)
        self._bounds = np.tile([-np.inf, np.inf], (width, 1))
        self._summaries = np.zeros((width * online, core.SUMMARY_SIZE))
        check_column_names(self, table.names, reset=True)
        check_column_count(self, table.shape[1], reset=True)
        self.n_iter_ = 1
        self._table = np.zeros(
            (layout.size + 2, n_scores + 1) if n_scores > 1 else (layout.size + 1, 1 + online)
        )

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

    def _learn(
        self, layout: core.Layout, examples: _Examples, seed: int | None, are_new: bool, context: Context
    ) -> None:
        # A model loaded as a memory map is read-only.
        for name in ("_table", *_RUNNING):
            setattr(self, name, np.require(getattr(self, name), np.float64, ["C", "A", "W"]))
        unscaled = [*np.flatnonzero(np.equal(self._contents, LEVELS)), *self._design["text_features"]]
        self.scale_[[j for j in unscaled if j < len(self.scale_)]] = 1
        layout.learn(
            *examples,
            n_classes=self._n_classes(),
            rule=core.OnlineRule(*self._rule),
            feature_boost=self._steps().boost,
            fit_intercept=self._design["fit_intercept"],
            seed=seed,
            table=self._table,
            stages=self._stages if are_new else None,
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
            n_classes=self._n_classes(),
            cost=self._cost(),
            fit_intercept=self.fit_intercept,
            tol=self.tol,
            max_iter=max_iter,
            seed=seed,
            numeric=self._numeric(),
            scaling=(self.center_, self.scale_, self._bounds),
            table=self._table,
            context=context,
        )
        self.n_iter_ = fit.n_iter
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

    def _weights(self, slots: Any, penalised: bool = True) -> FloatArray:
        """Of these rows of the table, with a column for each score."""
        ftrl, step, beta, l1, l2 = self._rule if penalised else (*self._rule[:3], 0.0, 0.0)
        state = self._table[slots]
        weights = state[:, : max(1, state.shape[1] - 1)]
        if ftrl:
            weights = (
                step * (np.clip(weights, -l1, l1) - weights) / (beta + step * l2 + np.sqrt(state[:, -1:]))
            )
        return weights * self._units()[1]

    def _require_table(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise AttributeError(f"This {type(self).__name__} is not fitted yet.")

    def _coef(self) -> FloatArray:
        self._require_table()
        weights = self._weights(slice(-2 if self._n_classes() > 2 else -1)).T
        weights.flags.writeable = False
        return weights

    def _intercepts(self) -> FloatArray:
        self._require_table()
        if self._n_classes() > 2:
            return self._table[-2, :-1].copy()
        return self._weights(slice(-1, None), penalised=False)[0] + self._units()[0]

    @property
    def progressive_curve_(self) -> FloatArray:
        if not self.__sklearn_is_fitted__() or not self._stages.any():
            raise AttributeError("The progressive loss needs rows that an online solver has learnt.")
        return curve(self._stages)

    @property
    def progressive_loss_(self) -> float:
        return float(self.progressive_curve_[-1, 1])

    def largest_weights(self, X: Any, n_terms: int = 20, *, vectorizer: Any = None) -> LargestWeights:
        """Name the features and pairs behind the largest weights, among those that occur in a sample.

        Parameters
        ----------
        X : table, sparse matrix or documents
            The sample. Its terms are held in memory.
        n_terms : int, default=20
            How many are listed, by the size of their weight. Of more than two classes, each lists the terms
            that favour it most.
        vectorizer : HashingVectorizer, default=None
            If the model was fitted to its matrix. X then holds documents, and their tokens are named.

        Returns
        -------
        LargestWeights
        """
        check_is_fitted(self)
        sample = X if vectorizer is not None else self._read(X)
        return largest_weights(self, sample, check_int("n_terms", n_terms, 1), vectorizer)

    def _read(self, X: Any) -> Table:
        return self._fitted_columns(
            model_table(documents_as_table(X) if self._design["text_features"] else X)
        )

    def _row_scores(self, layout: core.Layout, rows: core.Rows, context: Context) -> FloatArray:
        rule, scaling = core.OnlineRule(*self._rule), (self.center_, self.scale_, self._bounds)
        sums = layout.score(rows, self._table, self._n_classes(), rule, scaling, context)
        intercepts = self._intercepts()
        return sums.reshape(-1, len(intercepts)) * self._units()[1] + intercepts

    def _scores(self, X: Any) -> FloatArray:
        """With a column for each score."""
        check_is_fitted(self)
        layout = layout_of(self._design, self._tokens, self._pair_keys)
        parts: list[FloatArray] = [np.empty((0, len(self._intercepts())))]
        with native_context() as context:
            for batch in X if is_stream(X) else [X]:
                rows, contents = read_rows(self._design, self._read(batch), layout, context, grow=False)
                self._joined_contents(contents)
                parts.append(self._row_scores(layout, rows, context))
        scores = np.concatenate(parts)
        if not np.isfinite(scores).all():
            raise ValueError(
                "A prediction is not finite: the numbers in X overflow, or the model is damaged."
            )
        return scores

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_table")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
