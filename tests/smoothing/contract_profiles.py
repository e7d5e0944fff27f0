from statblitz.smoothing import FeatureScreening, SparseAdditiveRegressor, SparseAdditiveRegressorCV
from tests.contracts.discovery import Profile

COPIES_VALUES = dict.fromkeys(
    ["test_a_large_offset_does_not_matter", "test_units_of_x_do_not_matter"],
    "the output holds the values of X; test_screening.py checks the scores",
)
FOLDS = {"test_integer_weights_equal_repeated_rows": "copies land in other folds; see test_additive.py"}
PRECISE = {"n_basis": 4, "tol": 1e-11}

PROFILES = {
    FeatureScreening: Profile({"k": 2}, COPIES_VALUES),
    SparseAdditiveRegressor: Profile(
        PRECISE, rescaled_y=lambda model, factor: {"alpha": model.alpha * factor}
    ),
    SparseAdditiveRegressorCV: Profile(
        {**PRECISE, "alphas": 3, "eps": 0.05, "smoothness": 0.1, "cv": 3}, FOLDS
    ),
}
