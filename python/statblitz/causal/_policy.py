"""Whom to treat: the best shallow tree of actions."""

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from statblitz._base.display import Cells, ResultTable, objects
from statblitz._base.parameters import check_bool, check_choice, check_float, check_generator, check_int
from statblitz._base.results import Summary
from statblitz._base.typing import FloatArray, IntArray, MatrixLike, RandomStateLike
from statblitz._input import check_table, check_vector, fitted_column_names, is_pandas
from statblitz._runtime.context import native_context
from statblitz._statblitz import causal as core
from statblitz.causal._effect import Effect, effect_table
from statblitz.causal._forest import CausalForest
from statblitz.causal._policy_columns import Order, affordable_bins, orders_of
from statblitz.causal._policy_plot import draw_tree
from statblitz.causal._policy_scores import Rewards, rewards_of_model, rewards_of_scores
from statblitz.causal._rules import Branch, Condition
from statblitz.causal._scored import ScoredEstimator
from statblitz.causal._study import TreatmentEstimator
from statblitz.causal._treatment import arm_number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SCORING_TREES = 400


class PolicyTree(TreatmentEstimator):
    """The shallow tree of treatments with the best mean outcome, less costs (Athey and Wager 2021).

    It searches all trees, where a greedy one would miss a cut that pays only together with the next. Some
    rows are held out of the search, and estimate the value of the tree that it found.

    Parameters
    ----------
    max_depth : {1, 2, 3}, default=2
    costs : float, dict or array-like, default=0
        In units of the outcome. A number is the cost of every arm but the control. A dict or a pandas series
        gives it by label, and an array in the order of ``arms_``.
    maximize : bool, default=True
        False if a lower outcome is better. A value is then the fall in the outcome, less costs.
    min_samples_leaf : int, optional
        By default the square root of the rows that are searched, since noise favours tiny leaves.
    max_bins : int, None or "auto", default="auto"
        Cut a column only between this many of its quantiles; None tries every threshold. "auto" does so if
        that takes at most a few seconds, and otherwise takes as many bins as fit in that time.
    validation_fraction : float, default=1/3
        The share of the rows, or groups, that is held out. With 0 there is no estimate of the value.
    n_jobs, random_state

    Attributes
    ----------
    rules_ : list of str
    actions_ : list
        Each leaf's definition and arm, in the order that `apply` numbers them.
    value_ : Effect or None
        What the rule adds to the mean outcome, less costs, against giving everybody the control.
    advantage_ : Effect or None
        The same against giving everybody ``best_single_arm_``: what it is worth to tell the rows apart.
    best_single_arm_ : label
    effects_ : list of Effect or None
        Within each leaf, the value of its arm against the one that came second. An estimate is NaN if no
        held-out row bears on it, and its error if under two rows or groups of an arm do. These and the
        values above also have no error if an instrument may have no effect.
    held_out_ : ndarray of shape (n_samples,)
        A mask of the rows that gave those estimates.
    arms_ : tuple
    n_bins_ : int or None
        None if every threshold was tried.
    categories_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.causal import PolicyTree
    >>> rng = np.random.default_rng(0)
    >>> X, treated = rng.integers(4, size=(3000, 3)), rng.random(3000) < 0.5
    >>> y = X[:, 0] + X[:, 1] * treated + rng.normal(size=3000)
    >>> tree = PolicyTree(1, costs=1.5, random_state=0).fit(X, y, treatment=treated)
    >>> tree.rules_, tree.actions_, round(2 * tree.value_.estimate) / 2
    (['x1 <= 1.5', 'x1 > 1.5'], [0, 1], 0.5)
    """

    def __init__(
        self,
        max_depth: int = 2,
        *,
        costs: Any = 0.0,
        maximize: bool = True,
        min_samples_leaf: int | None = None,
        max_bins: int | str | None = "auto",
        validation_fraction: float = 1 / 3,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
    ) -> None:
        self.max_depth = max_depth
        self.costs = costs
        self.maximize = maximize
        self.min_samples_leaf = min_samples_leaf
        self.max_bins = max_bins
        self.validation_fraction = validation_fraction
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike | None = None,
        *,
        treatment: ArrayLike | None = None,
        scores: Any = None,
        groups: ArrayLike | None = None,
        propensity: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        control: Any = None,
    ) -> Self:
        """Find the tree, either from y and ``treatment`` or from ``scores``.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_features)
            The columns that the rule may use.
        y, treatment, groups, propensity, sample_weight, control
            As in `CausalForest.fit`. A causal forest of X then gives the scores.
        scores : fitted estimator or array-like, optional
            A `CausalForest`, `InstrumentalForest`, `TMLE`, `DRLearner` or `CausalTree` of the same rows,
            which may have adjusted for more columns than X has. It brings its arms, groups and weights. Or
            doubly robust scores: a vector for the effect of treating, or a column for each arm, the control
            first.
        """
        with self._unchanged_on_failure():
            depth = check_int("max_depth", self.max_depth, 1, 3)
            leaf = self.min_samples_leaf
            leaf = None if leaf is None else check_int("min_samples_leaf", leaf, 1, 2**30)
            share = check_float("validation_fraction", self.validation_fraction, 0, below=1)
            sign, rng = 1 if check_bool("maximize", self.maximize) else -1, check_generator(self.random_state)
            if isinstance(self.max_bins, str):
                check_choice("max_bins", self.max_bins, ["auto"])
            elif self.max_bins is not None:
                check_int("max_bins", self.max_bins, 2, 2**30)
            matrix = check_table(self, X, reset=True)
            roles = {"y": y, "treatment": treatment, "propensity": propensity, "control": control}
            rewards = self._read_rewards(X, len(matrix), scores, roles, groups, sample_weight, rng)
            self.arms_, matrix = rewards.arms, matrix[rewards.kept]
            rewards = rewards.net(sign, self._read_costs())

            held_out = rewards.hold_out(share, rng)
            self.held_out_ = np.zeros(len(rewards.kept), bool)
            self.held_out_[rewards.kept] = held_out
            leaf = leaf or math.isqrt(np.count_nonzero(~held_out))
            self._search(
                matrix[~held_out], rewards.values[~held_out], rewards.weights[~held_out], depth, leaf
            )
            self._name_leaves(np.isnan(matrix).any(axis=0))
            self._evaluate(self._tree.leaves(matrix), rewards, held_out)
        return self

    def _read_rewards(
        self,
        X: MatrixLike,
        n_rows: int,
        scores: Any,
        roles: dict[str, Any],
        groups: Any,
        weights: Any,
        rng: Any,
    ) -> Rewards:
        shared = {"groups": groups, "sample_weight": weights}
        if scores is None:
            if roles["treatment"] is None:
                raise ValueError("PolicyTree needs y and treatment=, or scores=.")
            forest = CausalForest(_SCORING_TREES, treatment_type="arms", n_jobs=self.n_jobs, random_state=rng)
            return rewards_of_model(forest.fit(X, **roles, **shared), n_rows)
        is_model = isinstance(scores, ScoredEstimator)
        if given := [
            name for name, value in (roles | shared if is_model else roles).items() if value is not None
        ]:
            raise ValueError(f"{given[0]} would have no effect when these scores are given. Leave one out.")
        return (
            rewards_of_model(scores, n_rows)
            if is_model
            else rewards_of_scores(scores, n_rows, groups, weights)
        )

    def _read_costs(self) -> FloatArray:
        arms = self.arms_
        costs: FloatArray = np.zeros(len(arms))
        if isinstance(self.costs, Mapping) or is_pandas(self.costs):
            for label, cost in self.costs.items():
                costs[arm_number(arms, label, "Each key of costs")] = check_float("Each of costs", cost)
        elif np.ndim(self.costs):
            costs = check_vector(self.costs, "costs", len(arms))
        else:
            costs[1:] = check_float("costs", self.costs)
        return costs

    def _search(
        self, matrix: FloatArray, rewards: FloatArray, weights: FloatArray, depth: int, leaf: int
    ) -> None:
        categories = self._schema.categories
        orders = orders_of(matrix, categories, rewards[:, 1:], weights) or [
            Order(0, np.zeros(len(matrix), int))
        ]
        n_bins: Any = (
            affordable_bins(orders, depth, len(self.arms_)) if self.max_bins == "auto" else self.max_bins
        )
        is_exact = n_bins is None or all(order.ranks.max() < n_bins for order in orders)
        self.n_bins_, orders = None if is_exact else n_bins, [order.binned(n_bins) for order in orders]
        ranks, weighted = np.array([order.ranks for order in orders], np.int32), rewards * weights[:, None]
        with native_context(self.n_jobs) as context:
            found = core.best_policy_tree(ranks, np.ascontiguousarray(weighted), depth, leaf, context)
        nodes = iter(found.reshape(-1, 2).tolist())
        #: For each leaf, the best arm and the second.
        self._choices: list[list[int]] = []

        def read(rows: IntArray) -> Branch:
            place, number = next(nodes)
            if place < 0:
                totals = np.where(np.arange(len(self.arms_)) == number, -np.inf, weighted[rows].sum(axis=0))
                self._choices.append([number, int(totals.argmax())])
                return Branch(len(self._choices) - 1)
            order, left = orders[place], ranks[place, rows] <= number
            split = order.split(matrix[rows, order.column], left, self._schema.field(order.column))
            return Branch(-1, split, (read(rows[left]), read(rows[~left])))

        self._tree = read(np.arange(len(matrix)))
        self.actions_ = [self.arms_[best] for best, _ in self._choices]
        self.best_single_arm_ = self.arms_[weighted.sum(axis=0).argmax()]

    def _name_leaves(self, has_gaps: NDArray[np.bool_]) -> None:
        names, categories = fitted_column_names(self), self._schema.categories
        #: The condition for going left at each split, in preorder.
        self._questions: list[str] = []

        def rules(node: Branch, conditions: dict[int, Condition]) -> Iterator[str]:
            if node.split is None:
                parts = [each.describe(names[j], self._schema.field(j)) for j, each in conditions.items()]
                yield " and ".join(parts) or "all rows"
                return
            j = node.split.column
            before = conditions.get(j) or Condition.anything(categories.get(j), bool(has_gaps[j]))
            sides = before.divide(node.split)
            self._questions.append(sides[0].describe(names[j], self._schema.field(j)))
            for child, after in zip(node.children, sides, strict=True):
                yield from rules(child, conditions | {j: after})

        self.rules_ = list(rules(self._tree, {}))

    def _evaluate(self, leaves: IntArray, rewards: Rewards, held_out: NDArray[np.bool_]) -> None:
        self._shares = np.bincount(leaves, rewards.weights) / rewards.weights.sum()
        self.value_: Effect | None = None
        self.advantage_: Effect | None = None
        self.effects_: list[Effect] | None = None
        if held_out.any():
            best, second = np.array(self._choices)[leaves].T
            self.value_ = rewards.gain(best, 0, held_out)
            self.advantage_ = rewards.gain(best, self.arms_.index(self.best_single_arm_), held_out)
            self.effects_ = [
                rewards.gain(best, second, held_out & (leaves == k)) for k in range(len(self.rules_))
            ]

    def apply(self, X: MatrixLike) -> IntArray:
        """The number of each row's leaf. A level that the search did not see goes with the majority."""
        matrix = self._read(X)
        return self._tree.leaves(matrix)

    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """The arm for each row."""
        leaves = self.apply(X)
        labels = np.array(self.arms_) if len(set(map(type, self.arms_))) == 1 else objects(self.arms_)
        return labels[np.array(self._choices)[leaves, 0]]

    def summary(self) -> Summary:
        """Each leaf with its share of the rows and its held-out effect, and the rule's value, as text."""
        check_is_fitted(self)
        first: dict[str, Cells] = {"arm": self.actions_, "share": self._shares}
        if self.effects_ is None or self.value_ is None or self.advantage_ is None:
            return Summary(ResultTable(first | {"rule": self.rules_}, formats={"share": ".3f"}))
        first["against"] = [self.arms_[second] for _, second in self._choices]
        table = effect_table("rule", self.rules_, self.effects_)
        # The rules are long, so they are printed last.
        shown = {
            title: cells for title, cells in (table.shown or {}).items() if title not in ("", "statistic")
        }
        values = {self.arms_[0]: self.value_, self.best_single_arm_: self.advantage_}
        plain = ("treating nobody", "treating everybody") if self.arms_ == (0, 1) else None
        notes = [
            "Gain over {}: {:.5g}, 95% interval {:.5g} to {:.5g}".format(
                plain[arm] if plain else f"{arm!r} for everybody", effect.estimate, *effect.conf_int()
            )
            for arm, effect in values.items()
        ]
        notes.append(f"Estimates are net of costs, from {self.held_out_.sum():,} held-out rows.")
        formats = {**table.formats, "share": ".3f"}
        return Summary(
            ResultTable({**table.columns, **first}, notes, first | shown | {"rule": self.rules_}, formats)
        )

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the tree, with each leaf's arm and share of the rows."""
        check_is_fitted(self)
        names = ("control", "treat") if self.arms_ == (0, 1) else self.arms_
        leaves = [
            (names[best], best, share) for (best, _), share in zip(self._choices, self._shares, strict=True)
        ]
        return draw_tree(self._tree, self._questions, leaves, ax)
