import numpy as np
import pytest

from statblitz.mcmc._regression.loo import sum_error


@pytest.mark.parametrize("df", [3, 300])
def test_the_error_covers_a_normal_models_density_under_heavy_tails(df):
    held = []
    for y in np.random.default_rng(0).standard_t(df, (1000, 300)):
        terms = -(y**2) / 2
        held.append(abs(terms.sum() + 150 * df / (df - 2)) <= 1.96 * sum_error(terms, np.ones(300), y))
    assert 0.9 <= np.mean(held) <= 0.97


def test_rare_events_are_no_heavy_tail():
    y, repeats = np.array([0.0, 1]), np.array([9990.0, 10])
    terms = np.log([0.999, 0.001])
    assert sum_error(terms, repeats, y) == pytest.approx(100 * terms.repeat([9990, 10]).std())
