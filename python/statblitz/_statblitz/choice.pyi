from typing import NamedTuple

from statblitz._base.typing import BoolArray, FloatArray, IntArray
from statblitz._statblitz import Context

draw_group: int

class Simulation(NamedTuple):
    log_likelihoods: FloatArray
    scores: FloatArray
    tastes: FloatArray
    probabilities: FloatArray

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
    log_weights: FloatArray,
    n_draws: int,
    conditional: bool,
    context: Context,
    /,
) -> Simulation: ...
