import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.interpolate import CubicSpline
from scipy.optimize import minimize_scalar
from sklearn.model_selection import GridSearchCV

from statblitz.smoothing import AdaptiveSmoothingSpline, SmoothingSpline
from tests.oracles.smoothing import DenseSpline
from tests.shared_data import read_reference, read_table

ORDERS = pytest.mark.parametrize("m", [1, 2, 3])
BOTH = pytest.mark.parametrize("cls", [SmoothingSpline, AdaptiveSmoothingSpline])


def sample(n=70, seed=0):
    """Unsorted, with ties and uneven weights."""
    rng = np.random.default_rng(seed)
    x, w = rng.uniform(0, 6, n).round(1), rng.uniform(0.5, 2, n)
    return x, np.sin(x) + 0.2 * rng.normal(size=n) / np.sqrt(w), w


@ORDERS
@pytest.mark.parametrize("lam", [1e-4, 0.1, 100])
def test_fit_and_derivatives_match_a_dense_oracle(m, lam, simd_level):
    x, y, w = sample()
    spline, oracle = SmoothingSpline(lam, m=m).fit(x, y, w), DenseSpline(x, y, w, m, lam)
    at = np.linspace(x.min() + 1e-3, x.max() - 1e-3, 201) + 1e-4
    for order in range(2 * m):
        expected = oracle(at, order)
        assert_allclose(spline.predict(at, order), expected, atol=10.0 ** (order - 9) * abs(expected).max())
    assert_allclose([spline.df_, spline.gcv_], [oracle.df, oracle.gcv], rtol=1e-8)
    assert spline.noise_variance_ == pytest.approx(oracle.rss / (len(x) - oracle.df))
    assert_allclose(spline.to_bspline()(at), oracle(at), atol=1e-9)
    half = np.diff(spline.confidence_band(x))[:, 0] / 2
    knots, squares = np.unique(x, return_inverse=True)[1], w * (y - oracle(x)) ** 2
    kurtosis = np.mean((np.bincount(knots, squares) / np.bincount(knots))[knots] ** 2) / squares.mean() ** 2
    quantile = stats.t.ppf(0.975, (len(x) - oracle.df) * 2 / max(kurtosis - 1, 2))
    assert_allclose(half, quantile * np.sqrt(spline.noise_variance_ * np.diag(oracle.hat) / w), rtol=1e-6)


def test_mcycle_matches_the_exact_reference():
    table, cases = read_table("smoothing/mcycle.csv"), read_reference("smooth_spline_mcycle")["cases"]
    for case in cases:
        spline = SmoothingSpline(case["lambda"]).fit(table["times"], table["accel"])
        assert_allclose(spline.predict(case["grid"]), case["exact_check"]["fit"], rtol=0, atol=1e-8)
    chosen = SmoothingSpline().fit(table["times"], table["accel"])
    assert_allclose([chosen.df_, chosen.gcv_], [cases[0]["df"], cases[0]["gcv"]], rtol=1e-3)


@ORDERS
@pytest.mark.parametrize("criterion", ["gcv", "reml"])
def test_the_criterion_is_minimised(m, criterion, simd_level):
    x, y, w = sample()
    found = np.log(SmoothingSpline(m=m, criterion=criterion).fit(x, y, w).lam_)

    def value(log):
        return getattr(DenseSpline(x, y, w, m, np.exp(log)), criterion)

    assert value(found) <= min(map(value, np.linspace(-10, 5, 16)))
    assert found == pytest.approx(minimize_scalar(value, (found - 0.1, found + 0.1)).x, abs=1e-3)


@ORDERS
@pytest.mark.parametrize("df", [3.001, 7.5, 40])
def test_a_target_df_is_reached(m, df):
    assert SmoothingSpline(m=m, df=df).fit(*sample()).df_ == pytest.approx(df, rel=1e-6)


@ORDERS
@pytest.mark.parametrize("lam", [1e30, 1e300])
def test_a_huge_penalty_gives_the_polynomial_also_beyond_the_data(m, lam):
    x, y, w = sample()
    at = np.linspace(-5, 10, 30)
    expected = np.polyval(np.polyfit(x, y, m - 1, w=np.sqrt(w)), at)
    assert_allclose(SmoothingSpline(lam, m=m).fit(x, y, w).predict(at), expected, atol=1e-11)


@pytest.mark.parametrize("lam", [0, 1e-30])
def test_no_penalty_interpolates(lam):
    x, y = np.sort(np.random.default_rng(0).uniform(size=(2, 30)))
    spline, at = SmoothingSpline(lam).fit(x, y), np.linspace(x[0], x[-1], 100)
    assert_allclose(spline.predict(at), CubicSpline(x, y, bc_type="natural")(at), atol=1e-10)
    with pytest.raises(ValueError, match="interpolates"):
        spline.confidence_band(at)


def test_it_is_straight_beyond_the_data():
    x, y, _ = sample()
    spline = SmoothingSpline().fit(x, y)
    for end, step in [(x.min(), -2), (x.max(), 3)]:
        assert_allclose(spline.predict(end + step), spline.predict(end) + step * spline.predict(end, 1))
        assert spline.predict(end + step, 2) == spline.predict(end + step, 3) == 0


@ORDERS
def test_a_million_knots_shrink_a_sine_as_theory_says(m):
    """Away from the ends, frequency omega is damped by 1 / (1 + lam omega^2m / n)."""
    n, omega = 1_000_000, 200.0
    x = (np.arange(n) + 0.5) / n
    spline, at = (
        SmoothingSpline(n / omega ** (2 * m), m=m).fit(x, np.sin(omega * x)),
        np.linspace(0.4, 0.6, 50),
    )
    assert_allclose(spline.predict(at), np.sin(omega * at) / 2, atol=1e-8 if m == 1 else 1e-10)


@ORDERS
@pytest.mark.parametrize("gap", [1e-10, 1e-15])
def test_close_knots_act_as_one(m, gap):
    x, y, _ = sample()
    rows = np.argsort(x)[[0, 1, 30, -1]]
    merged = SmoothingSpline(0.1, m=m).fit(np.r_[x, x[rows]], np.r_[y, -y[rows]])
    apart = SmoothingSpline(0.1, m=m).fit(np.r_[x, x[rows] + gap], np.r_[y, -y[rows]])
    assert_allclose(apart.predict(x), merged.predict(x), atol=1e-8)
    assert_allclose(apart.to_bspline()(x), merged.predict(x), atol=1e-8)
    assert apart.df_ == pytest.approx(merged.df_)


@BOTH
@pytest.mark.parametrize(("shift", "unit"), [(1.7e9, 1), (0, 2.0**-30), (0, 2.0**30)])
def test_offsets_and_units_do_not_matter(cls, shift, unit):
    x, y, _ = sample()
    x, y = np.round(16 * x) / 16, np.round(1024 * y) / 1024
    moved = cls().fit(shift + unit * x, shift + unit * y).predict(shift + unit * x)
    assert_allclose((moved - shift) / unit, cls().fit(x, y).predict(x), atol=1e-6)


@BOTH
def test_counts_are_repeats_and_zeros_have_no_effect(cls):
    x, y, _ = sample()
    counts = np.random.default_rng(1).integers(0, 4, len(x))
    weighted = cls(weight_type="counts").fit(np.where(counts, x, 1e200), np.where(counts, y, -1e200), counts)
    assert_allclose(
        weighted.confidence_band(x), cls().fit(x.repeat(counts), y.repeat(counts)).confidence_band(x)
    )


@BOTH
def test_means_weighted_by_their_sizes_are_smoothed_at_any_scale(cls):
    rng = np.random.default_rng(2)
    x, sizes = rng.random(150), rng.integers(3, 80, 150)
    y = np.cos(4 * x) + rng.normal(size=150) / np.sqrt(sizes)
    whole, shares = (cls().fit(x, y, weights) for weights in (sizes, sizes / sizes.sum()))
    assert_allclose(whole.confidence_band(x), shares.confidence_band(x), atol=1e-5)
    assert np.std(whole.predict(x) - np.cos(4 * x)) < 0.06


def test_a_band_covers_where_the_noise_is_large_and_is_narrow_where_it_is_small():
    rng, at, bands = np.random.default_rng(0), np.array([0.2, 0.4, 0.85, 0.95]), []
    for _ in range(100):
        x = rng.random(500)
        y = np.sin(5 * x) + np.where(x > 0.75, 1, 0.1) * rng.normal(size=500)
        bands.append(SmoothingSpline().fit(x, y).confidence_band(at) - np.sin(5 * at)[:, None])
    low, high = np.transpose(bands)
    assert (np.mean((low < 0) & (high > 0), axis=1) >= 0.88).all()
    assert np.mean(high - low, axis=1)[0] < np.mean(high - low, axis=1)[2] / 3


def test_the_scale_of_precisions_does_not_matter():
    x, y, _ = sample()
    heavy = SmoothingSpline().fit(x, y, np.full(len(x), 100))
    assert_allclose(heavy.confidence_band(x), SmoothingSpline().fit(x, y).confidence_band(x), atol=1e-7)


@BOTH
@pytest.mark.parametrize("slope", [0, 2])
def test_an_exact_line_is_kept_with_the_fewest_df(cls, slope):
    x = sample()[0]
    spline = cls().fit(x, 0.1 + slope * x)
    assert_allclose(spline.predict(x), 0.1 + slope * x, atol=1e-12)
    assert spline.df_ < 2.01


@pytest.mark.parametrize("derivative", [0, 1])
def test_bands_cover_on_average(derivative):
    rng, at, hits = np.random.default_rng(0), np.linspace(0, 6, 41), []
    for _ in range(100):
        x = rng.uniform(0, 6, 300)
        spline = SmoothingSpline(criterion="reml").fit(x, np.sin(2 * x) + 0.3 * rng.normal(size=300))
        lower, upper = spline.confidence_band(at, 0.9, derivative).T
        truth = 2 * np.cos(2 * at) if derivative else np.sin(2 * at)
        hits.append((lower < truth) & (truth < upper))
    assert 0.88 < np.mean(hits) < (1 if derivative else 0.96)  # a sine is smoother than the prior expects


@BOTH
def test_it_works_with_frames_searches_pickles_and_plots(cls):
    x, y, _ = sample()
    frame = pd.DataFrame({"time": x})
    model = GridSearchCV(cls(), {"m": [1, 2]}, cv=2).fit(frame, y).best_estimator_
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(frame), model.predict(frame))
    with pytest.raises(ValueError, match="other"):
        model.predict(frame.rename(columns={"time": "other"}))
    assert len(model.plot().lines) == 2


@BOTH
@pytest.mark.parametrize(
    ("params", "x", "message"),
    [
        ({}, [1, 1, 2, 2], "at least 3 distinct values of x"),
        ({"m": 3}, [1, 2, 3, 3], "at least 4 distinct"),
        ({}, [1, 2, np.nan, 4], "NaN at row 2"),
        ({}, np.eye(4), "one column"),
        ({}, [1, 2, 3], "inconsistent numbers"),
        ({}, [-1e308, 0, 1, 1e308], "rescale"),
        ({"lam": -1}, [1, 2, 3, 4], "lam must"),
        ({"m": 4}, [1, 2, 3, 4], "m must"),
        ({"df": 5}, [1, 2, 3, 4], "df must"),
        ({"df": 3, "lam": 1}, [1, 2, 3, 4], "not both"),
        ({"criterion": "aic"}, [1, 2, 3, 4], "criterion"),
    ],
)
def test_bad_input_is_named(cls, params, x, message):
    with pytest.raises(ValueError, match=message):
        cls(**params).fit(x, [0, 1, 3, 1])


@pytest.mark.parametrize("n", [20, 100])
def test_gcv_does_not_interpolate_noise_by_chance(n):
    for seed in range(100):
        rng = np.random.default_rng(seed)
        x = np.sort(rng.uniform(size=n))
        at = np.linspace(x[0], x[-1], 200)
        fitted = SmoothingSpline().fit(x, np.sin(6 * x) + 0.3 * rng.normal(size=n)).predict(at)
        assert np.abs(fitted - np.sin(6 * at)).max() < 1.5


@pytest.mark.parametrize("gap", [0, 1e-10])
def test_a_close_pair_is_one_weighted_knot(gap):
    x, y, _ = sample()
    pair = SmoothingSpline(0.1).fit(np.r_[x, x[0] + gap], np.r_[y, y[0] + 1])
    first = np.arange(len(x)) == 0
    merged = SmoothingSpline(0.1).fit(x, y + first / 2, sample_weight=1 + first)
    assert_allclose(pair.predict(x), merged.predict(x), atol=1e-8)


@ORDERS
def test_a_band_far_out_grows_as_the_prior_does(m):
    x, y, _ = sample()
    spline = SmoothingSpline(0.1, m=m).fit(x, y)
    near, far = np.diff(spline.confidence_band(x.min() + np.ptp(x) * np.array([1e5, -4e5]))).ravel()
    assert far / near == pytest.approx(4 ** (m - 0.5), rel=1e-3)
