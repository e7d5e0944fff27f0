from typing import NamedTuple

from statblitz._base.typing import FloatArray
from statblitz._statblitz import Context

class Draws(NamedTuple):
    draws: FloatArray
    log_densities: FloatArray

class RankResult(NamedTuple):
    rhats: FloatArray
    scores: FloatArray

class Chains:
    def __init__(
        self,
        log_density: object,
        tolerant: object,
        gradient: object,
        propose: object,
        vectorized: bool,
        starts: FloatArray,
        covariance: FloatArray | None,
        seed: int,
        context: Context,
    ) -> None: ...
    def warm_up(self, n_steps: int, adapt: bool, /) -> None: ...
    def sample(self, n_draws: int, thin: int, /) -> Draws: ...
    def acceptance(self) -> FloatArray: ...
    def covariance(self) -> FloatArray: ...
    def lost_a_mode(self) -> bool: ...

def rank_rhat(
    draws: FloatArray, n_chains: int, scores: FloatArray, normalize: bool, context: Context, /
) -> RankResult: ...
