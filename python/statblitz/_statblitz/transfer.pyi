from statblitz._base.typing import IntArray
from statblitz._statblitz import Context

def stump_divergence(
    ranks: IntArray, n_source: int, context: Context, /
) -> tuple[IntArray, int, int, int, int, int]: ...
