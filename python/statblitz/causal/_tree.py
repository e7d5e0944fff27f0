"""One honest tree, whose leaves are subgroups that can be read."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from statblitz._base.display import Cells, ResultTable
from statblitz._base.parameters import check_generator, check_int, draw_seed
from statblitz._base.results import Summary
from statblitz._base.typing import BoolArray, FloatArray, IntArray, MatrixLike, RandomStateLike
from statblitz._input import level_counts
from statblitz._runtime.context import native_context
from statblitz._statblitz import forest as forest_core
from statblitz.causal._centring import CentredEstimator, Centring
from statblitz.causal._design import safe_scale
from statblitz.causal._effect import Effect, effect_table
from statblitz.causal._gradient_forest import grow
from statblitz.causal._models import random_folds
from statblitz.causal._moments import Centred
from statblitz.causal._rules import Condition, Split
from statblitz.causal._unconfounded import UnconfoundedEstimator
from statblitz.causal._weights import of_rows

_CENTRING_TREES, _MOST_DEPTH = 200, 30


class CausalTree(CentredEstimator, UnconfoundedEstimator):
    """A single honest tree: half of the rows choose the subgroups, and the other half estimate their effects.

    A subgroup's effect is the mean of its doubly robust scores, so its interval is not biased by the search.
    A split is dropped if it leaves fewer than two estimating rows or groups of an arm on one side.

    Parameters
    ----------
    max_depth : int, default=2
    min_samples_leaf : int, default=25
        The splitting rows that a child must expect from its parent's rarer arm.
    outcome_model, propensity_model, truncation, n_jobs, random_state
        As in `CausalForest`.

    Attributes
    ----------
    rules_ : list of str
    effects_ : list of Effect
        Each subgroup's definition and effect, in the order that `apply` numbers them.
    ate_, arms_, propensity_, scores_, truncation_, truncated_share_
        As in `CausalForest`.
    categories_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.causal import CausalTree
    >>> rng = np.random.default_rng(0)
    >>> X, treated = rng.integers(2, size=(1000, 3)), rng.random(1000) < 0.5
    >>> y = 2 * treated * X[:, 1] + rng.normal(size=1000)
    >>> CausalTree(max_depth=1, random_state=0).fit(X, y, treatment=treated).rules_
    ['x1 <= 0.5', 'x1 > 0.5']
    """

    def __init__(
        self,
        max_depth: int = 2,
        *,
        min_samples_leaf: int = 25,
        outcome_model: Any = None,
        propensity_model: Any = None,
        truncation: float | str = "auto",
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
    ) -> None:
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.outcome_model = outcome_model
        self.propensity_model = propensity_model
        self.truncation = truncation
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        *,
        treatment: ArrayLike,
        groups: ArrayLike | None = None,
        propensity: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Grow the tree. The arguments are as in `TMLE.fit`, with arms 0 and 1 and no gaps in y."""
        with self._unchanged_on_failure():
            study = self._read_study(X, y, treatment, groups, sample_weight)
            n_features, rng = study.matrix.shape[1], check_generator(self.random_state)
            leaf = check_int("min_samples_leaf", self.min_samples_leaf, 1, 2**30)
            depth = check_int("max_depth", self.max_depth, 1, _MOST_DEPTH)
            centring = Centring(study, X, _CENTRING_TREES, rng, self.n_jobs)
            y, w = self._centre(centring, "propensity_model", propensity)
            self._score(y, w, np.full(w.shape, study.mean(y * w[:, 0]) / study.mean(w[:, 0] ** 2)))
            splits = random_folds(2, study.treated, study.groups, rng) == 0
            rows, alone = np.flatnonzero(splits), np.arange(len(study))
            sample = Centred(study.matrix, y / safe_scale(y), w, None, None, study.treatment, alone)
            options = {"n_pairs": 0, "max_features": n_features, "min_arm_rows": leaf, "max_depth": depth}
            # Its leaves are not read: the subgroups' effects come from the other rows' scores.
            self._trees = grow(
                sample.take(rows, of_rows(study.weights, rows)),
                level_counts(study.categories, n_features),
                np.zeros((len(rows), 1)),
                options | {"sample_share": 1.0, "seed": draw_seed(rng)},
                self.n_jobs,
            ).trees
            self._name_subgroups(~splits)
        return self

    def _leaves(self, matrix: FloatArray) -> IntArray:
        with native_context(self.n_jobs) as context:
            return forest_core.find_leaves(self._trees, matrix, context)[:, 0]

    def _name_subgroups(self, estimating: BoolArray) -> None:
        study, trees, leaves = self._study, self._trees, self._leaves(self._study.matrix)
        children, comparison = trees["children"].reshape(-1, 2).tolist(), self._comparison(1, 0)
        self.rules_: list[str] = []
        self.effects_: list[Effect] = []
        self._subgroup_of_leaf = np.zeros(len(children) + 1, np.intp)

        def leaves_under(node: int) -> list[int]:
            return [~node] if node < 0 else [leaf for child in children[node] for leaf in leaves_under(child)]

        def supported(rows: IntArray) -> bool:
            return all(len(np.unique(study.units[rows[study.treated[rows] == arm]])) >= 2 for arm in (0, 1))

        def visit(node: int, rows: IntArray, conditions: dict[int, Condition]) -> None:
            sides = (
                [rows[np.isin(leaves[rows], leaves_under(c))] for c in children[node]] if node >= 0 else []
            )
            if sides and all(map(supported, sides)):
                j = int(trees["features"][node])
                has_gaps = bool(np.isnan(study.matrix[:, j]).any())
                before = conditions.get(j) or Condition.anything(study.categories.get(j), has_gaps)
                for child, side, after in zip(
                    children[node], sides, before.divide(Split.of(trees, node)), strict=True
                ):
                    visit(child, side, conditions | {j: after})
                return
            self._subgroup_of_leaf[leaves_under(node)] = len(self.rules_)
            parts = [each.describe(study.names[j], self._schema.field(j)) for j, each in conditions.items()]
            self.rules_.append(" and ".join(parts) or "all rows")
            self.effects_.append(comparison.mean(rows))

        visit(0 if children else ~0, np.flatnonzero(estimating), {})

    def _own_effects(self, rows: Any) -> list[FloatArray]:
        subgroups = self._subgroup_of_leaf[self._leaves(self._study.matrix[rows])]
        return [
            *super()._own_effects(rows),
            np.array([effect.estimate for effect in self.effects_])[subgroups],
        ]

    def apply(self, X: MatrixLike) -> IntArray:
        """The number of each row's subgroup."""
        leaves = self._leaves(self._read(X))
        return self._subgroup_of_leaf[leaves]

    def predict(self, X: MatrixLike) -> FloatArray:
        """The effect in each row's subgroup."""
        subgroups = self.apply(X)
        return np.array([effect.estimate for effect in self.effects_])[subgroups]

    def predict_interval(self, X: MatrixLike, level: float = 0.95) -> FloatArray:
        """Confidence limits for the average effect in each row's subgroup, of shape (n_samples, 2)."""
        subgroups = self.apply(X)
        return np.array([effect.conf_int(level) for effect in self.effects_])[subgroups]

    def summary(self) -> Summary:
        """The subgroups with their effects, 95% intervals and numbers of training rows, as text."""
        check_is_fitted(self)
        sizes = np.bincount(self._subgroup_of_leaf[self._leaves(self._study.matrix)])
        table = effect_table("subgroup", self.rules_, self.effects_)
        # The rules are long, so they are printed last.
        shown = {title: cells for title, cells in (table.shown or {}).items() if title}
        more: dict[str, Cells] = {"n_rows": sizes, "subgroup": self.rules_}
        return Summary(ResultTable({**table.columns, **more}, (), shown | more, table.formats))
