"""The level of the methods that are not the default, and power without correlation."""

import pytest

from simulations import kernel_tests as study
from statblitz.kernels import conditional_hsic_test, hsic_test, mmd_test

FEW = {"n_permutations": 199}
METHODS = [FEW | {"bandwidths": [0.25, 0.5, 1]}, {"method": "gamma"}, {"method": "low-rank"}]


def independent(rng):
    return rng.normal(size=(100, 2)), rng.exponential(size=(100, 1))


@pytest.mark.parametrize(
    ("test", "draw", "options"),
    [
        *((hsic_test, independent, options) for options in METHODS),
        *((mmd_test, study.alike, options) for options in [*METHODS, {"method": "linear"}]),
        (conditional_hsic_test, study.confounded, {"normalize": True}),
    ],
)
def test_the_level_is_within_sampling_error(test, draw, options):
    rate = study.rejection_rate(study.ours(test, **options), draw, trials=100)
    assert rate <= 0.05 + 3 * (0.05 * 0.95 / 100) ** 0.5


@pytest.mark.parametrize("draw", [study.ring, study.parabola])
def test_dependence_without_correlation_is_detected(draw):
    assert study.rejection_rate(study.ours(hsic_test), draw, trials=30) > 0.5
