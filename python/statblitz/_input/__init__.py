"""How every estimator and test reads its arrays, tables and per-row arguments."""

from statblitz._input.arrays import (
    SparseFormat,
    as_array,
    as_float64,
    check_features,
    check_labels,
    check_matrix,
    check_numeric_target,
    check_sample_weight,
    check_vector,
    refuse_hidden_gaps,
    require_squarable,
)
from statblitz._input.names import (
    check_column_count,
    check_column_names,
    column_position,
    fitted_column_names,
)
from statblitz._input.tables import (
    UNSEEN,
    Categories,
    check_table,
    level_counts,
    number_groups,
    read_table,
    take_rows,
)

__all__ = [
    "UNSEEN",
    "Categories",
    "SparseFormat",
    "as_array",
    "as_float64",
    "check_column_count",
    "check_column_names",
    "check_features",
    "check_labels",
    "check_matrix",
    "check_numeric_target",
    "check_sample_weight",
    "check_table",
    "check_vector",
    "column_position",
    "fitted_column_names",
    "level_counts",
    "number_groups",
    "read_table",
    "refuse_hidden_gaps",
    "require_squarable",
    "take_rows",
]
