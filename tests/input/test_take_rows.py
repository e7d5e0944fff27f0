import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from statblitz._input import take_rows

VALUES = np.arange(8.0).reshape(4, 2)
COLUMNS = {"a": VALUES[:, 0], "b": VALUES[:, 1]}
TABLES = {
    "array": VALUES,
    "list": VALUES.tolist(),
    "pandas": pd.DataFrame(VALUES, index=[3, 2, 1, 0], columns=["a", "a"]),
    "polars": pl.DataFrame(COLUMNS),
    "arrow": pa.table(COLUMNS),
}


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("rows", [[3, 0, 0], []])
def test_rows_are_taken_by_position_and_the_table_keeps_its_kind(kind, rows):
    taken = take_rows(TABLES[kind], np.array(rows, np.intp))
    assert type(taken) is type(TABLES[kind])
    assert_array_equal(np.asarray(taken).reshape(-1, 2), VALUES[rows])


def test_a_sparse_matrix_that_cannot_be_indexed_is_converted():
    assert_array_equal(take_rows(sp.coo_matrix(VALUES), np.array([3, 0, 0])).toarray(), VALUES[[3, 0, 0]])
