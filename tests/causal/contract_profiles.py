from statblitz.causal import BARTClassifier, BARTRegressor, SuperLearner
from statblitz.forest import RandomForestRegressor
from statblitz.linear import LinearRegression
from tests.contracts.discovery import Profile

SHORT_CHAIN = {"n_estimators": 20, "n_chains": 1, "n_warmup": 100, "n_draws": 10, "thin": 1}

RANDOM = "The fit is random, and its weights are sampling weights, whose scale does not matter."
NOT_REPEATS = {"test_integer_weights_equal_repeated_rows": RANDOM}
SAMPLED = NOT_REPEATS | {"check_sample_weight_equivalence_on_dense_data": RANDOM}

PROFILES = {
    BARTRegressor: Profile(SHORT_CHAIN, SAMPLED),
    BARTClassifier: Profile(SHORT_CHAIN, SAMPLED),
    SuperLearner: Profile(
        {"estimators": [LinearRegression(), RandomForestRegressor(3)], "cv": 3}, NOT_REPEATS
    ),
}
