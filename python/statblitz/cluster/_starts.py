"""The ``init`` and ``n_init`` of scikit-learn's two k-means estimators."""

from typing import Any

import numpy as np

from statblitz._base.parameters import check_choice, check_int
from statblitz._base.typing import Matrix, MatrixLike
from statblitz._base.warnings import warn
from statblitz._geometry.points import Points, Start, check_start
from statblitz._input import as_table
from statblitz._runtime.device import to_host
from statblitz._statblitz import Context
from statblitz.cluster._base import CenterModel
from statblitz.cluster._seeding import SEEDINGS


class SeededModel(CenterModel):
    """A model whose iterations start from centres that ``init`` names, holds or computes."""

    init: Any
    n_init: int | str

    def _count_starts(self, of_random: int = 10) -> int:
        named = isinstance(self.init, str)
        if named:
            check_choice("init", self.init, SEEDINGS)
        if isinstance(self.n_init, str):
            check_choice("n_init", self.n_init, ("auto",))
            return of_random if callable(self.init) or (named and self.init == "random") else 1
        n_init = check_int("n_init", self.n_init, 1)
        if named or callable(self.init) or n_init == 1:
            return n_init
        message = f"Explicit initial center position passed: performing only one init, not n_init={n_init}."
        warn(message, RuntimeWarning)
        return 1

    def _start(self, X: Matrix, points: Points, k: int, rng: np.random.Generator, context: Context) -> Start:
        if isinstance(self.init, str):
            return SEEDINGS[self.init](points, k, rng, context)
        if callable(self.init):
            state = np.random.RandomState(rng.integers(2**32))
            centers = self.init(to_host(X).astype(points.dtype, copy=False), k, random_state=state)
        else:
            centers = self._given_centers()
        return Start(points.as_centers(check_start(centers, X, k), context))

    def _given_centers(self) -> MatrixLike:
        """A frame of centres is matched to X's columns by name."""
        table, names = as_table(self.init, "init"), self._schema.names
        if names and table.names and set(table.names) == set(names):
            return table.select([table.names.index(name) for name in names])
        return self.init

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
