from statblitz.hashing import FeatureHasher, HashedLinearRegression, HashedLogisticRegression
from tests.contracts.discovery import Profile

# The online solvers depend on the order of the rows; test_online.py checks them.
PRECISE = {"n_features": 2**12, "solver": "dual", "tol": 1e-20, "max_iter": 200_000}

STATELESS = dict.fromkeys(
    [
        "test_frames_work_and_reordered_columns_are_named",
        "test_infinity_is_refused_with_its_column",
        "test_masked_entries_are_not_read_as_data",
        "test_use_before_fit_is_refused",
    ],
    "fit learns and reads nothing; test_tables.py checks transform",
)
COPIES_VALUES = dict.fromkeys(
    [
        "test_a_large_offset_does_not_matter",
        "test_units_of_x_do_not_matter",
        "test_a_constant_column_changes_nothing",
    ],
    "the output holds the values of X",
)
LISTS = {"test_memory_layout_does_not_matter": "a list holds samples, not a matrix; see test_tables.py"}
FEW_EPOCHS = {
    "check_class_weight_classifiers": "it lowers max_iter, so this tol warns; test_online.py runs the check"
}

PROFILES = {
    FeatureHasher: Profile({"n_features": 64}, STATELESS | COPIES_VALUES | LISTS),
    HashedLogisticRegression: Profile(
        PRECISE, FEW_EPOCHS, rescaled=lambda model, factor: {"C": model.C / factor**2}
    ),
    HashedLinearRegression: Profile(
        PRECISE, rescaled=lambda model, factor: {"alpha": model.alpha * factor**2}
    ),
}
