import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from statblitz.choice import MixedLogit, SparseMixedLogit
from statblitz.datasets import make_choices
from tests.choice.test_mixed import fit

RANDOM = dict.fromkeys(range(3), "normal")
SETTINGS = {"n_draws": 200, "random_state": 0}


def panel(seed=0, link=0.6, n_people=400):
    factor = np.diag([0.8, 0.6, 0.7, 0, 0])
    factor[1, 0] = link
    return make_choices(
        [1, -1, 0, 0.5, 0], factor @ factor.T, n_people=n_people, n_choices=6, random_state=seed
    )


def zeros(model):
    return {name for name, value in zip(model.param_names_, model.params_, strict=True) if value == 0}


def test_no_penalty_is_the_mixed_logit():
    sparse = fit(SparseMixedLogit(RANDOM, lam=0, refit=False, **SETTINGS), panel())
    plain = fit(MixedLogit(RANDOM, correlated=True, **SETTINGS), panel())
    assert_array_equal(sparse.params_, plain.params_)
    assert_array_equal(sparse.stderr_, plain.stderr_)


@pytest.mark.parametrize("link", [0, 0.6])
def test_zero_means_and_correlations_are_recovered(link):
    truth = {"x2", "x4", "chol.x0:x2", "chol.x1:x2"} | (set() if link else {"chol.x0:x1"})
    for seed in range(3):
        model = fit(SparseMixedLogit(RANDOM, **SETTINGS), panel(seed, link))
        assert zeros(model) == truth
        assert not model.covariance_[2, :2].any()
        assert (np.abs(model.coef_ - [1, -1, 0, 0.5, 0]) <= 4 * model.stderr_).all()
        assert np.count_nonzero(model.params_path_[0]) < np.count_nonzero(model.params_)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", [10, 11, 13, 21, 23])
def test_the_search_survives_a_curvature_that_vanishes(seed):
    """Five people's choices are fitted ever better by larger tastes."""
    covariance = np.diag([9, 0, 0, 0, 0])
    data = make_choices(
        [1, 1, 0, 0, 0], covariance, n_people=5, n_choices=5, n_alternatives=2, random_state=seed
    )
    model = fit(SparseMixedLogit({0: "normal"}, n_draws=64, n_lams=5, random_state=0), data)
    assert 25 * np.log(0.5) < model.log_likelihood_ <= 0


def test_cross_validation_keeps_what_matters():
    model = fit(SparseMixedLogit(RANDOM, criterion="cv", cv=3, n_lams=12, **SETTINGS), panel())
    assert not zeros(model) & {"x0", "x1", "x3", "chol.x0:x1"}
    assert model.criterion_path_[0] > model.criterion_path_.min() + 100
    assert model.criterion_path_.min() > -model.log_likelihood_  # held-out people are fitted worse


@pytest.mark.parametrize("alpha", [0, 0.3, 1])
def test_no_nearby_point_lowers_the_stated_objective(alpha):
    X, y, situation, person = panel(n_people=150)
    X = X * [1, 2, 1, 0.5, 3]
    options = {
        "lam": 12,
        "alpha": alpha,
        "adaptive": False,
        "standardize": False,
        "refit": False,
        "tol": 1e-13,
    }
    groups = [[0, "x4"], [2], ["chol.x0:x1", "chol.x0:x2", "chol.x1:x2"]]
    weights = {"groups": groups, "group_factor": [1, 4, 0.5], "penalty_factor": {"x4": 3}}
    model = fit(SparseMixedLogit(RANDOM, **options, **weights, **SETTINGS), (X, y, situation, person))
    assert zeros(model)
    assert (model.coef_table().stderr > 0).all()
    best, scales = model._params.copy(), model._scales[[0, 1, 2, 3, 4, 0, 1, 1, 2, 2, 2]]

    def objective(params):
        model._params, theta = params, np.abs(params / scales)
        singles = theta[[0, 2, 6, 8, 9]].sum() + 3 * theta[4]
        grouped = (
            2**0.5 * np.hypot(*theta[[0, 4]]) + 4 * theta[2] + 0.5 * 3**0.5 * np.linalg.norm(theta[[6, 8, 9]])
        )
        likelihood = 900 * model.score(X, y, situation=situation, person=person)
        return -likelihood + alpha * 12 * singles + (1 - alpha) * 12 / 2 * grouped

    steps = 1e-4 * np.vstack([np.eye(11), -np.eye(11), np.random.default_rng(0).normal(size=(10, 11))])
    assert min(objective(best + step) for step in steps) > objective(best)


def test_a_refit_removes_the_shrinkage_and_units_do_not_matter():
    X, *rest = panel()
    model = SparseMixedLogit(RANDOM, lam=60, **SETTINGS)
    shrunk = fit(clone(model).set_params(refit=False), (X, *rest))
    refitted = fit(model, (X * 2.0 ** np.arange(-20, 30, 10), *rest))
    assert zeros(shrunk) == zeros(refitted)
    coefs = refitted.coef_ * 2.0 ** np.arange(-20, 30, 10)
    assert (np.abs(shrunk.coef_) < np.abs(coefs))[[0, 1, 3]].all()
    best = refitted._params.copy()
    for step in 1e-3 * np.vstack([np.eye(11)[best != 0], -np.eye(11)[best != 0]]):
        shrunk._params = best + step
        assert 2400 * shrunk.score(X, rest[0], situation=rest[1], person=rest[2]) < refitted.log_likelihood_


@pytest.mark.parametrize("groups", [[[0, 0]], [["sd.x0"]], [0, 1], [[99]], [[1]]])
def test_bad_groups_are_named(groups):
    with pytest.raises(ValueError, match="groups"):
        fit(SparseMixedLogit({1: "negative-lognormal"}, groups=groups, **SETTINGS), panel(n_people=30))
