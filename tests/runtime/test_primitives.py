from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency

from statblitz import _statblitz
from statblitz._base.parameters import check_bool, check_choice, check_float, check_int, draw_seed
from statblitz._base.results import Result
from statblitz._input import check_matrix, check_numeric_target
from statblitz._runtime import context as _runtime
from statblitz._runtime.memory import require_memory
from statblitz.linear import Lasso


def test_random_streams_are_uniform_repeatable_and_unrelated():
    uniforms, integers = _statblitz.testing.random_draws(1, 0, 100_000, 7)
    assert stats.kstest(uniforms, "uniform").pvalue > 0.001
    assert stats.chisquare(np.bincount(integers, minlength=7)).pvalue > 0.001
    assert_array_equal(_statblitz.testing.random_draws(1, 0, 100_000, 7)[0], uniforms)
    firsts = [_statblitz.testing.random_draws(s, t, 1, 7)[0][0] for s in range(60) for t in range(60)]
    assert len(set(firsts)) == len(firsts)
    assert stats.kstest(firsts, "uniform").pvalue > 0.001


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_vector_exp_is_within_two_ulps(simd_level, dtype):
    lowest, highest = np.log(np.finfo(dtype).tiny), np.log(np.finfo(dtype).max)
    x = np.r_[np.linspace(lowest + 0.01, highest - 0.01, 100_001), np.linspace(-1, 1, 100_001)].astype(dtype)
    exact = np.exp(x.astype(np.longdouble))
    assert (np.abs(_statblitz.testing.vector_exp(x) - exact) <= 2 * np.spacing(exact.astype(dtype))).all()
    edges = np.array([0, -np.inf, lowest - 1, -1e30, highest + 0.01, 1e30, np.inf, np.nan], dtype)
    assert_array_equal(_statblitz.testing.vector_exp(edges), [1, 0, 0, 0, np.inf, np.inf, np.inf, np.nan])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_blas_products_match_numpy(dtype):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-9, 9, shape).astype(dtype) for shape in [(5, 7), (7, 3)])
    _runtime.load_blas()
    product, square = _statblitz.testing.blas_products(a, b)
    assert_allclose(product, a @ b)
    assert_allclose(square, np.tril(a @ a.T))


@pytest.mark.parametrize(
    ("c_type", "size"), [("int", 4), ("int64_t", 8), ("long long", 8), ("__pyx_t_5scipy_blas_blas_int", 8)]
)
def test_blas_integer_size_comes_from_the_signature(c_type, size):
    assert _runtime.blas_integer_bytes(f"void (char *, char *, {c_type} *, double *)") == size


def test_an_unknown_blas_signature_is_refused():
    with pytest.raises(ImportError, match="signature"):
        _runtime.blas_integer_bytes("void (char *, char *, short *)")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_a_bad_value_is_found_at_any_position(simd_level, dtype, bad):
    X = np.full((1, 150), np.finfo(dtype).max, dtype)
    assert check_matrix(X) is X
    for column in range(150):
        damaged = X.copy()
        damaged[0, column] = bad
        with pytest.raises(ValueError, match=f"row 0, column {column}\\."):
            check_matrix(damaged)


def test_a_bad_value_is_located_in_frames_and_sparse_matrices():
    X = np.array([[1, 0], [0, 2], [0, np.nan]])
    with pytest.raises(ValueError, match="NaN at row 2, column 'age'"):
        check_matrix(pd.DataFrame(X, columns=["height", "age"]))
    with pytest.raises(ValueError, match="NaN at row 2, column 1"):
        check_matrix(sp.csc_array(X), sparse="csc")


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_text_and_missing_times_are_named(frame):
    times = np.array(["2020-01-01", "NaT"], "datetime64[us]")
    with pytest.raises(ValueError, match="Column 'town' holds text"):
        check_matrix(frame({"age": [1, 2], "town": ["York", "Hull"]}))
    with pytest.raises(ValueError, match="NaN at row 1, column 'day'"):
        check_matrix(frame({"day": times}))
    with pytest.raises(ValueError, match="y has a missing time"):
        check_numeric_target(frame({"day": times})["day"], 2)


def test_column_names_are_compared_as_scikit_learn_does():
    check_dataframe_column_names_consistency("Lasso", Lasso())


@pytest.mark.parametrize(
    "call",
    [
        lambda: check_int("knob", True),
        lambda: check_int("knob", 1.0),
        lambda: check_int("knob", 2**70),
        lambda: check_float("knob", np.nan),
        lambda: check_float("knob", 0, above=0),
        lambda: check_bool("knob", "no"),
        lambda: check_choice("knob", np.ones(3), ["a", None]),
    ],
)
def test_bad_scalars_are_named(call):
    with pytest.raises(ValueError, match="knob"):
        call()


def test_a_seed_is_repeatable_and_a_generator_moves_on():
    generator = np.random.default_rng(0)
    assert draw_seed(5) == draw_seed(np.int32(5)) != draw_seed(6)
    assert draw_seed(generator) != draw_seed(generator)


def test_an_impossible_allocation_is_refused_with_size_and_alternative():
    with pytest.raises(MemoryError, match=r"The table needs 8,000,000\.0 GB.*Use less"):
        require_memory(8e15, "The table", "Use less.")


def test_results_print_briefly():
    @dataclass(frozen=True, repr=False, eq=False)
    class Outcome(Result):
        statistic: float
        draws: np.ndarray

    assert (
        repr(Outcome(1 / 3, np.zeros(9)))
        == "Outcome(statistic=0.333333, draws=<float64 array of shape (9,)>)"
    )
