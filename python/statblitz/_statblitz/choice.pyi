from statblitz._base.typing import BoolArray, FloatArray, IntArray
from statblitz._statblitz import Context

draw_group: int

def simulate(
    fixed: FloatArray,
    random: FloatArray,
    situation_starts: IntArray,
    person_starts: IntArray,
    common: FloatArray,
    means: FloatArray,
    factor: FloatArray,
    exponential: BoolArray,
    sets: FloatArray,
    n_draws: int,
    conditional: bool,
    context: Context,
    /,
) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]: ...
