import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from asv_bench.benchmarks.workloads.smoothing import curve
from statblitz.smoothing import AdaptiveSmoothingSpline, SmoothingSpline, StepFunction
from tests.oracles.smoothing import DenseSpline
from tests.shared_data import read_reference, read_table
from tests.smoothing.test_spline import sample


@pytest.mark.parametrize("m", [1, 2, 3])
def test_given_functions_match_a_dense_oracle(m):
    x, y, w = sample()
    rho, sigma = StepFunction([-1, 1.234, 4, 7], [9, 50, 0.02, 3, 9]), lambda x: 1 + x
    spline = AdaptiveSmoothingSpline(0.01, rho=rho, sigma=sigma, m=m).fit(x, y, w)
    oracle = DenseSpline(x, y, w / sigma(x) ** 2, m, 0.01, [1.234, 4], rho)
    at = np.linspace(x.min(), x.max(), 300)
    assert_allclose(spline.predict(at), oracle(at), atol=1e-9)
    assert_allclose(spline.to_bspline()(at), oracle(at), atol=1e-9)
    assert spline.df_ == pytest.approx(oracle.df)
    assert_allclose(spline.rho_(at), rho(at))
    assert_allclose(spline.sigma_(x), sigma(x))


def test_a_smooth_rho_matches_a_fine_dense_oracle():
    x, y, w = sample()
    spline = AdaptiveSmoothingSpline(0.01, rho=np.exp, sigma=1).fit(x, y, w)
    oracle = DenseSpline(x, y, w, 2, 0.01, np.arange(x.min() + 0.05, x.max(), 0.1), np.exp)
    assert_allclose(spline.predict(x), oracle(x), atol=1e-6)


def test_constant_functions_give_the_ordinary_spline():
    x, y, w = sample()
    spline = AdaptiveSmoothingSpline(rho=3, sigma=2).fit(x, y, w)
    assert_allclose(spline.predict(x), SmoothingSpline().fit(x, y, w).predict(x), atol=1e-6)


def test_what_is_read_back_gives_the_same_fit():
    x, y, _ = curve(name="heavisine", n=500)
    fitted = AdaptiveSmoothingSpline().fit(x, y)
    again = AdaptiveSmoothingSpline(fitted.lam_, rho=fitted.rho_, sigma=fitted.sigma_).fit(x, y)
    assert_allclose(again.predict(x), fitted.predict(x), atol=1e-9)
    assert fitted.plot_rho().get_yscale() == "log"
    assert fitted.plot_sigma().get_ylabel() == "sigma"
    assert len(AdaptiveSmoothingSpline(max_pieces=2).fit(x, y).rho_.values) <= 2


@pytest.mark.parametrize(("name", "bound"), [("doppler", 0.75), ("heavisine", 1), ("sine", 1.1)])
def test_error_against_the_ordinary_spline(name, bound):
    errors = np.zeros(2)
    for seed in range(5):
        x, y, signal = curve(seed, name=name, n=2048)
        fits = (cls().fit(x, y).predict(x) for cls in (AdaptiveSmoothingSpline, SmoothingSpline))
        errors += [np.mean((fit - signal) ** 2) for fit in fits]
    assert errors[0] < bound * errors[1]


def test_uneven_noise_is_recovered():
    x = np.linspace(0, 1, 2000)
    truth = StepFunction([0.3, 0.8], [0.1, 1, 0.3])
    y = np.sin(6 * x) + truth(x) * np.random.default_rng(0).normal(size=2000)
    spline = AdaptiveSmoothingSpline().fit(x, y)
    assert_allclose(spline.sigma_([0.1, 0.5, 0.9]), truth.values, rtol=0.1)
    assert_allclose(spline.sigma_.breaks, truth.breaks, atol=0.02)
    assert spline.noise_variance_ == pytest.approx(1, rel=0.01)


def test_mcycle_is_flat_before_the_impact():
    table, reference = read_table("smoothing/mcycle.csv"), read_reference("mgcv_mcycle")
    grid, theirs = np.array(reference["grid"]), np.array(reference["cases"][1]["fit"])
    ours = AdaptiveSmoothingSpline().fit(table["times"], table["accel"]).predict(grid)
    before = grid < 13
    assert np.ptp(ours[before]) <= np.ptp(theirs[before])
    assert np.sqrt(np.mean((ours - theirs) ** 2)) < np.mean(reference["cases"][1]["se"])


@pytest.mark.parametrize("name", ["rho", "sigma"])
@pytest.mark.parametrize(
    "bad", [0, -1, np.nan, "fixed", [1, 2], lambda x: x - 3, lambda x: x[1:], StepFunction([2], [1, 0])]
)
def test_a_function_that_is_not_positive_is_named(name, bad):
    with pytest.raises(ValueError, match=name):
        AdaptiveSmoothingSpline(**{name: bad}).fit(*sample())


def test_steps_must_fit_their_breaks():
    with pytest.raises(ValueError, match="breaks must increase"):
        StepFunction([1, 1], [1, 2, 3])
    with pytest.raises(ValueError, match="values"):
        StepFunction([1], [1])


@pytest.mark.parametrize("seed", range(6))
def test_a_run_of_equal_values_does_not_take_over(seed):
    rng, x = np.random.default_rng(seed), np.linspace(0, 1, 1000)
    assert (
        np.mean((AdaptiveSmoothingSpline().fit(x, rng.poisson(3 * x**2)).predict(x) - 3 * x**2) ** 2) < 0.03
    )
    x = x[::5]
    spline = AdaptiveSmoothingSpline().fit(
        x, np.where(x < 0.4, 0, np.sin(6 * x) + 0.1 * rng.normal(size=200))
    )
    assert spline.sigma_(0.8) == pytest.approx(0.1, rel=0.3)


def test_counts_are_repeats_and_zeros_have_no_effect():
    rng = np.random.default_rng(0)
    x, counts = np.linspace(0, 1, 300), np.arange(300) % 3
    y = np.sin(1 / (x + 0.1)) + 0.1 * rng.normal(size=300)
    weighted = AdaptiveSmoothingSpline(weight_type="counts").fit(x, np.where(counts, y, 1e30), counts)
    repeated = AdaptiveSmoothingSpline().fit(x.repeat(counts), y.repeat(counts))
    assert_allclose(weighted.predict(x), repeated.predict(x), atol=1e-6)


@pytest.mark.parametrize("spline", [SmoothingSpline, AdaptiveSmoothingSpline])
def test_the_band_is_student_s_with_few_degrees_of_freedom_for_few_events(spline):
    """A variance that rests on k rare events has about 2k degrees of freedom."""
    x, y = np.linspace(0, 1, 600), 1.0 * (np.arange(600) % 100 == 50)
    model = spline().fit(x, y)
    wide, narrow = (np.diff(model.confidence_band([0.5], level)).item() for level in (0.999, 0.5))
    assert wide / narrow == pytest.approx(stats.t.ppf(0.9995, 12) / stats.t.ppf(0.75, 12), rel=0.01)


@pytest.mark.parametrize("spline", [SmoothingSpline, AdaptiveSmoothingSpline])
def test_the_band_covers_the_rate_of_a_rare_flag(spline):
    rng, x, covered = np.random.default_rng(0), np.linspace(0, 1, 400), []
    for _ in range(40):
        rate = 0.02 + 0.04 * x
        low, high = spline().fit(x, (rng.random(400) < rate) * 1.0).confidence_band(x).T
        covered.append((low < rate) & (rate < high))
    assert np.mean(covered) > 0.88
