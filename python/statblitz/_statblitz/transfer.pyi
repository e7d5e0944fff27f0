from typing import NamedTuple

from statblitz._base.typing import IntArray
from statblitz._statblitz import Context

class Stump(NamedTuple):
    column: int
    cut: int

class StumpDivergence(NamedTuple):
    alone: IntArray
    best: int
    first: Stump
    second: Stump

def stump_divergence(ranks: IntArray, n_source: int, context: Context, /) -> StumpDivergence: ...
