"""Input is read as it is meant, left as it was, and refused clearly when it is wrong."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.base import is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags

from tests.contracts.discovery import answer_of, subjects
from tests.contracts.test_invariance import assert_same

LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "big-endian": lambda X: X.astype(">f8"),
    "lists": np.ndarray.tolist,
}
FRAMES = {
    "pandas": lambda X, names: pd.DataFrame(X, columns=names),
    "polars": lambda X, names: pl.DataFrame(X, schema=names, orient="row"),
}


def untidily(matrix):
    """Each entry is stored as two halves, in decreasing order, with 64-bit indices."""
    lines = np.repeat(np.arange(len(matrix.indptr) - 1), np.diff(matrix.indptr))
    order = np.lexsort((-matrix.indices, lines)).repeat(2)
    untidy = type(matrix)((matrix.data[order] / 2, matrix.indices[order], 2 * matrix.indptr), matrix.shape)
    untidy.indices, untidy.indptr = untidy.indices.astype(np.int64), untidy.indptr.astype(np.int64)
    return untidy


def takes_sparse(estimator):
    return get_tags(estimator).input_tags.sparse


def takes_new_rows(estimator):
    return hasattr(estimator, "predict") or hasattr(estimator, "transform")


@subjects()
@pytest.mark.parametrize("layout", LAYOUTS)
def test_memory_layout_does_not_matter(subject, layout):
    X, y = subject.data()
    assert_same(subject.answer(LAYOUTS[layout](X), y), subject.answer(X, y))


@subjects()
def test_read_only_memory_maps_work_and_stay_unchanged(subject, tmp_path):
    X, y = subject.data()
    np.save(tmp_path / "X.npy", X)
    np.save(tmp_path / "y.npy", y)
    mapped = [np.load(tmp_path / name, mmap_mode="r") for name in ("X.npy", "y.npy")]
    assert_array_equal(subject.answer(*mapped), subject.answer(X, y))
    assert_array_equal(X, mapped[0])
    assert_array_equal(y, mapped[1])


@subjects()
@pytest.mark.parametrize(("dtype", "low", "high"), [(np.int8, -128, 127), (bool, 0, 1)])
def test_small_integers_and_booleans_are_converted(subject, dtype, low, high):
    X, y = subject.data()
    X, narrow_y = np.round(8 * X).clip(low, high), y
    if is_regressor(subject.make()):
        y = np.round(8 * y).clip(low, high)
        narrow_y = y.astype(dtype)
    assert_same(subject.answer(X.astype(dtype), narrow_y), subject.answer(X, y))


@subjects(takes_sparse)
@pytest.mark.parametrize("container", [sp.csr_array, sp.csc_matrix])
def test_untidy_sparse_matrices_mean_their_dense_form(subject, container):
    X, y = subject.data()
    X = np.where(np.abs(X) < 0.5, 0, X)
    untidy = untidily(container(X))
    before = untidy.data.copy()
    assert_same(subject.answer(untidy, y), subject.answer(X, y))
    assert_array_equal(untidy.data, before)


@subjects(takes_sparse)
@pytest.mark.parametrize("container", [sp.csr_array, sp.csc_array])
def test_a_damaged_sparse_matrix_is_refused(subject, container):
    X, y = subject.data()
    damaged = container(X)
    damaged.indices[5] = 10**8
    with pytest.raises(ValueError, match="damaged"):
        subject.make().fit(damaged, y)


@subjects(takes_new_rows)
@pytest.mark.parametrize("library", FRAMES)
def test_frames_work_and_reordered_columns_are_named(subject, library):
    X, y = subject.data()
    names = [f"column_{j}" for j in range(X.shape[1])]
    frame = FRAMES[library](X, names)
    model = subject.make().fit(frame, y)
    assert_same(answer_of(model, frame), subject.answer(X, y))
    with pytest.raises(ValueError, match=r"column_1.*column_0"):
        answer_of(model, frame[[names[1], names[0], *names[2:]]])


@subjects()
def test_infinity_is_refused_with_its_column(subject):
    X, y = subject.data()
    X[3, 1] = np.inf
    with pytest.raises(ValueError, match=r"infinity.*column 1"):
        subject.make().fit(X, y)


@subjects()
def test_masked_entries_are_not_read_as_data(subject):
    X, y = subject.data()
    with pytest.raises(ValueError, match="masked"):
        subject.make().fit(np.ma.masked_less(X, 0), y)


@subjects()
@pytest.mark.parametrize("bad", ["nonsense", np.nan])
def test_every_bad_parameter_is_named(subject, bad):
    X, y = subject.data()
    for name in subject.make().get_params(deep=False):
        with pytest.raises((TypeError, ValueError), match=name):
            subject.make(**{name: bad}).fit(X, y)


@subjects(takes_new_rows)
def test_use_before_fit_is_refused(subject):
    with pytest.raises(NotFittedError):
        answer_of(subject.make(), subject.data()[0])
