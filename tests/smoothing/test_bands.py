import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

from statblitz.smoothing import SparseAdditiveRegressor


def problem(seed=0, n=300, p=4):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n, p))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] ** 2 + rng.normal(size=n)


def band(X, y, component=0, family="gaussian", alpha=0.1, **settings):
    model = SparseAdditiveRegressor(alpha, family=family).fit(X, y)
    (found,) = model.confidence_bands(X, y, [component], **settings).values()
    return found


def levels(n=120):
    """A column of three values and a flag, for which the refit is a plain regression on indicators."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(3, size=n), rng.integers(2, size=n)])
    return rng, X, np.column_stack([np.eye(3)[X[:, 0]], X[:, 1]])


@pytest.mark.parametrize("size", [1, 4])
def test_a_saturated_refit_is_weighted_least_squares_with_jackknife_errors(size):
    rng, X, design = levels()
    y, w, groups = (
        X[:, 0] ** 2 + X[:, 1] + rng.normal(size=120),
        rng.uniform(1, 3, 120),
        np.arange(120) // size,
    )
    centring = np.eye(3, 4) - np.r_[np.average(design[:, :3], 0, w), 0]

    def curve(rows):
        return centring @ np.linalg.lstsq(design[rows] * w[rows, None] ** 0.5, (y * w**0.5)[rows])[0]

    found, full = band(X, y, sample_weight=w, groups=groups if size > 1 else None), curve(groups >= 0)
    assert_allclose(found.estimate, full)
    assert_allclose(found.stderr**2, sum((curve(groups != g) - full) ** 2 for g in set(groups)))
    assert np.all((found.upper - full) / found.stderr > 1.96)


def test_a_binomial_refit_is_firths_even_under_separation():
    rng, X, design = levels()
    y = (rng.random(120) < 0.4) & (X[:, 0] > 0)

    def loss(coef):
        mean = special.expit(design @ coef)
        penalty = np.linalg.slogdet(design.T * mean * (1 - mean) @ design)[1] / 2
        return -np.log(np.where(y, mean, 1 - mean)).sum() - penalty

    coef, found = optimize.minimize(loss, np.zeros(4)).x[:3], band(X, y, family="binomial")
    assert_allclose(found.estimate, coef - design[:, :3].mean(axis=0) @ coef, atol=1e-3)
    assert found.upper[0] - found.lower[0] > 3


def test_bands_cover_beside_a_confounder_that_the_model_left_out():
    held, whole, naive = [], [], []
    for seed in range(40):
        X, y = problem(seed, 400, 60)
        X[:, 2] = 0.9 * X[:, 0] + 0.3 * X[:, 2]
        y += 0.4 * X[:, 2]
        model, truth = SparseAdditiveRegressor(0.3).fit(X, y), np.sin(2 * X[:, 0])
        for results, simultaneous in (held, False), (whole, True):
            found = model.confidence_bands(X, y, [0], at=X[:50], simultaneous=simultaneous)[(0,)]
            errors = np.abs(truth[:50] - truth.mean() - found.estimate)
            results.append(errors < found.upper - found.estimate)
        naive.append(band(np.delete(X, 2, axis=1)[:, :3], y, at=X[:50, :3]))
        naive[-1] = (naive[-1].lower < truth[:50]) & (truth[:50] < naive[-1].upper)
    assert 0.92 < np.mean(held) < 0.985
    assert np.all(whole, axis=1).mean() >= 0.85
    assert np.mean(naive) < 0.7


def test_the_knots_double_until_they_resolve_the_curve():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(3000, 2))
    truth = np.sin(45 * X[:, 0])
    found = band(X, truth + 0.3 * rng.normal(size=3000), at=X)
    assert np.mean(np.abs(found.estimate - truth + truth.mean()) < found.upper - found.estimate) > 0.88


def test_a_pair_has_a_band_apart_from_its_margins():
    X, y = problem(n=1000)
    found = band(X, y + X[:, 0] * X[:, 2], (2, 0))
    truth = np.prod(found.points - X[:, [0, 2]].mean(axis=0), axis=1)
    assert found.points.shape == (400, 2)
    assert np.mean((found.lower < truth) & (truth < found.upper)) > 0.85
    assert np.median(found.stderr) < 0.2


def test_units_offsets_and_rows_of_no_weight_do_not_matter():
    X, y = problem()
    expected, moved = band(X, y), band(X * [1e-9, 1, 1e9, 1] + [0, 1.7e9, 0, 0], 1e-9 * y, alpha=1e-10)
    assert_allclose(1e9 * moved.upper, expected.upper, atol=1e-5)
    model, weights = SparseAdditiveRegressor(0.1).fit(X, y), np.repeat([7, 0], 300)
    found = model.confidence_bands(np.r_[X, 9 * X], np.r_[y, -y], sample_weight=weights)
    assert list(found) == model.components_
    assert_allclose(found[(0,)].upper, model.confidence_bands(X, y)[(0,)].upper)
    assert_allclose(found[(0,)].stderr, expected.stderr)


def test_what_the_data_cannot_say_is_nan_and_spoils_nothing_else():
    X, y = problem()
    X[:, 2], X[:, 3] = X[:, 0], 5
    assert np.isnan(band(X, y).estimate).all()
    assert np.isfinite(band(X, y, 1).upper).all()
    assert band(X, y, 3).upper.tolist() == [0]
    X[:, 2] = np.r_[3, np.arange(299) % 3]
    assert np.isnan(band(X, y, 2).upper).tolist() == [False, False, False, True]
    assert np.ptp(band(X, 0 * y, 1).upper) == 0


def test_a_frame_names_its_bands():
    X, y = problem()
    frame = pd.DataFrame({"dose": X[:, 0], "site": np.array(["a", "b", "c"])[np.arange(300) % 3], "y": y})
    model = SparseAdditiveRegressor().fit(frame, "y")
    dose, b, c = model.confidence_bands(frame, "y", ["dose", "site"]).values()
    assert (b.terms + c.terms, b.points.tolist()) == (tuple(model.terms_[1:]), [[0], [1]])
    assert list(dose.to_frame()) == ["at dose", "estimate", "stderr", "lower", "upper"]
    assert_allclose(dose.plot().lines[0].get_ydata(), dose.estimate)
    with pytest.raises(ValueError, match="pairs of two columns"):
        model.confidence_bands(frame, "y", [("dose", "dose")])
    with pytest.raises(ValueError, match="at least 10 rows"):
        model.confidence_bands(frame[:9], "y")


def test_a_band_over_dates_shows_dates():
    X, y = problem()
    frame = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=300), "x": X[:, 1]})
    assert band(frame, y, "day").to_frame()["at day"].iloc[-1] == frame.day.iloc[-1]


def band_of_a_skewed_column(seed, n, simultaneous=True):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(0, 0.8, (n, 1))
    curve = np.log(X[:, 0])
    y, at = curve + rng.normal(size=n), np.quantile(X, np.r_[0, 0.001, 0.01, 0.5, 0.99, 0.999])[:, None]
    (band,) = (
        SparseAdditiveRegressor(0.1)
        .fit(X, y)
        .confidence_bands(X, y, at=at, simultaneous=simultaneous)
        .values()
    )
    return band, np.log(at[:, 0]) - curve.mean()


def test_a_band_holds_in_the_tails_of_many_rows():
    bands = (band_of_a_skewed_column(seed, 20_000) for seed in range(10))
    assert sum(np.all((band.lower < truth) & (truth < band.upper)) for band, truth in bands) >= 9


def test_a_far_row_does_not_widen_the_middle_of_a_band():
    for seed in range(20):
        each, whole = (band_of_a_skewed_column(seed, 300, at_once)[0] for at_once in (False, True))
        # Ten functions of 300 rows have errors of about 0.2. Six normal points need 2.6 of them.
        assert each.upper[3] - each.lower[3] < 1.5 * 1.96 / 2.6
        # Beside a possible jump, the band is wider on one side.
        margins = whole.upper[3] - whole.estimate[3], whole.estimate[3] - whole.lower[3]
        assert min(margins) < 3.3 * whole.stderr[3]


@pytest.mark.parametrize(
    ("curve", "n"),
    [(lambda x: 3.0 * (x > 0), 300), (lambda x: 2 * np.floor(x), 300), (lambda x: 3 * np.abs(x), 3000)],
)
def test_a_simultaneous_band_holds_a_jump_or_a_kink(curve, n):
    held = []
    for rng in map(np.random.default_rng, range(25)):
        X = rng.uniform(-2, 2, (n, 2))
        y = curve(X[:, 0]) + rng.normal(size=n)
        (band,) = (
            SparseAdditiveRegressor(0.1).fit(X, y).confidence_bands(X, y, [0], simultaneous=True).values()
        )
        truth = curve(band.points[:, 0]) - curve(X[:, 0]).mean()
        held.append(np.all((band.lower < truth) & (truth < band.upper)))
    assert np.mean(held) >= 0.88


def test_bands_of_selected_components_allow_for_the_selection():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (200, 50))
    y = X[:, 0] ** 2 + rng.normal(size=200)
    model = SparseAdditiveRegressor(0.2).fit(X, y)
    level = 1 - 0.05 * len(model.components_) / 50
    assert 1 < len(model.components_) < 25
    for terms, named in model.confidence_bands(X, y, model.components_, level=level).items():
        assert_allclose(model.confidence_bands(X, y)[terms].upper, named.upper)


def test_the_noise_of_clusters_is_not_taken_for_detail():
    rng, groups = np.random.default_rng(0), np.arange(1000) // 10
    X = rng.uniform(-2, 2, (100, 1))[groups]
    y = np.sin(X[:, 0]) + rng.normal(0, 0.5, 1000) + rng.normal(0, 0.5, 100)[groups]
    model = SparseAdditiveRegressor().fit(X, y)
    of_rows = model.confidence_bands(X, y, [0], groups=groups)[(0,)]
    of_means = model.confidence_bands(X[::10], y.reshape(100, 10).mean(axis=1), [0])[(0,)]
    assert np.median((of_rows.stderr / of_means.stderr)[5:-5]) == pytest.approx(1, abs=0.3)
