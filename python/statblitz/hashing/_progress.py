"""Progressive validation: the loss of each row, measured just before the row is learnt.

The core sums it in stages that double in length, as (rows, weight, weighted loss).
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from statblitz._base.parameters import progress_label
from statblitz._base.typing import FloatArray


def curve(stages: FloatArray) -> FloatArray:
    stages = stages[stages[:, 0] > 0]
    rows, weights, losses = stages.cumsum(axis=0).T
    return np.column_stack([rows, losses / weights, stages[:, 2] / stages[:, 1]])


@contextmanager
def watched(model: Any) -> Iterator[Callable[..., None] | None]:
    """If the model is verbose, a function that shows its rows and their loss, even as they change."""
    if not (label := progress_label(model.verbose, type(model).__name__)):
        yield None
        return
    from tqdm.auto import tqdm

    with tqdm(desc=label, unit=" rows", unit_scale=True) as bar:

        def show(done: int = 0, total: int = 0) -> None:
            rows, weight, loss = getattr(model, "_stages", np.zeros((1, 3))).sum(axis=0)
            if weight:
                bar.set_postfix_str(f"progressive loss {loss / weight:.5g}", refresh=False)
            bar.update(max(done, int(rows)) - bar.n)

        yield show
        show(bar.n)
