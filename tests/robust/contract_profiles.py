from statblitz import robust
from tests.contracts.discovery import Profile

PROFILES = {
    cls: Profile({"n_init": 200})
    for cls in (robust.SEstimator, robust.MMEstimator, robust.LeastTrimmedSquares, robust.LeastMedianSquares)
}
PROFILES[robust.MEstimator] = Profile(
    exempt={"check_sample_weight_equivalence_on_dense_data": "its data have more columns than rows"}
)
