"""The measures of fit below the table of parameters."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from statblitz.choice import MixedLogit, MultinomialLogit
from statblitz.datasets import make_choices

X, y, situation, person = make_choices([-1.0, 0.5], n_people=40, random_state=0)
count = np.sum(situation == situation[0])
alternative = np.arange(len(y)) % count


@pytest.mark.parametrize("constants", [False, True])
@pytest.mark.parametrize("available", [np.ones(len(y)), (y == 1) | (np.arange(len(y)) % 7 > 0)])
def test_the_fit_is_measured_against_the_constants_alone_or_equal_shares(constants, available):
    weights = 1.0 + situation % 3
    roles = {"situation": situation, "available": available, "sample_weight": weights}
    model = MultinomialLogit(constants=constants, frequency_weights=True)
    found = model.fit(X, y, alternative=alternative, **roles).summary().statistics
    null = -weights[y == 1] @ np.log(available.reshape(-1, count).sum(axis=1))
    if constants:
        indicators = np.eye(count)[alternative, 1:]
        null = MultinomialLogit(frequency_weights=True).fit(indicators, y, **roles).log_likelihood_
    assert_allclose(found["null_log_likelihood"], null)
    assert_allclose(found["mcfadden_r_squared"], 1 - model.log_likelihood_ / null)
    assert_allclose(found["lr_pvalue"], stats.chi2.sf(2 * (model.log_likelihood_ - null), 2), 1e-6)


def test_choices_that_the_model_wrongly_takes_as_independent_have_no_likelihood_ratio_test():
    def has_test(model, **roles):
        return "lr_pvalue" in model.fit(X, y, situation=situation, **roles).summary().statistics

    assert not has_test(MultinomialLogit(), person=person)
    assert not has_test(MultinomialLogit(), cluster=person)
    assert has_test(MultinomialLogit(covariance_type="hessian"), person=person)
    assert has_test(MixedLogit({0: "normal"}, n_draws=32, random_state=0), person=person)


def test_sampling_weights_have_no_likelihood_ratio_test():
    model = MultinomialLogit().fit(X, y, situation=situation, sample_weight=1.0 + situation % 3)
    assert "lr_pvalue" not in model.summary().statistics


@pytest.mark.filterwarnings("ignore")
def test_the_parameters_of_a_lognormal_taste_say_that_they_are_logarithms():
    model = MixedLogit({0: "negative-lognormal", 1: "normal"}, n_draws=16, random_state=0)
    model.fit(X, y, situation=situation, person=person)
    assert "On the log scale: x0, sd.x0\n" in model.summary()
    labels = [label.get_text() for label in model.coef_table().plot().get_yticklabels()]
    assert labels == ["x0 (log scale)", "x1", "sd.x0 (log scale)", "sd.x1"]
    plt.close("all")


def test_an_unbounded_worth_is_drawn_across_the_axes():
    noise = np.random.default_rng(0).normal(size=len(y))
    worth = MultinomialLogit().fit(np.c_[X, noise], y, situation=situation).willingness_to_pay(2)
    assert np.isinf(worth.conf_int(0.999)).all()
    assert [line.get_linestyle() for line in worth.plot(level=0.999).lines].count(":") == 2
    plt.close("all")
