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


@pytest.mark.parametrize(("y", "repeats"), [([0, 1, 2], [9980, 19, 1]), ([0, 1, 1], [5000, 4990, 10])])
def test_rare_or_surprising_events_are_no_heavy_tail(y, repeats):
    terms = np.log([0.998, 0.002 if y[2] == 2 else 0.998, 0.0001])
    found = sum_error(terms, np.array(repeats, float), np.array(y, float))
    assert found == pytest.approx(100 * terms.repeat(repeats).std())
