from statblitz._base.typing import BoolArray, FloatArray
from statblitz._statblitz import Context

def generalized_advantages(
    rewards: FloatArray,
    values: FloatArray,
    next_values: FloatArray,
    terminated: BoolArray,
    truncated: BoolArray,
    gamma: float,
    lam: float,
    context: Context,
    /,
) -> FloatArray: ...
