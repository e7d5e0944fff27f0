"""Synthetic data with a known truth."""

from statblitz._storage import publish
from statblitz.datasets._choices import make_choices
from statblitz.datasets._clusters import make_stochastic_balls, make_subgaussian_mixture
from statblitz.datasets._designs import make_correlated_design, make_orthogonal_design, make_slow_rate_design

__all__ = [
    "make_choices",
    "make_correlated_design",
    "make_orthogonal_design",
    "make_slow_rate_design",
    "make_stochastic_balls",
    "make_subgaussian_mixture",
]
publish(__name__)
