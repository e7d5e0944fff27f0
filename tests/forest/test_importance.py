"""Importances against the variance that each column truly explains."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from statblitz.forest import RandomForestClassifier, RandomForestRegressor

N = 1200
OUTCOMES = {
    "two classes": (RandomForestClassifier(), lambda z, rng: rng.random(N) < 0.35 + 0.3 * z),
    "entropy": (RandomForestClassifier(criterion="entropy"), lambda z, rng: rng.random(N) < 0.35 + 0.3 * z),
    "rare": (RandomForestClassifier(), lambda z, rng: rng.random(N) < 0.01 + 0.1 * z),
    "balanced": (
        RandomForestClassifier(class_weight="balanced"),
        lambda z, rng: rng.random(N) < 0.02 + 0.2 * z,
    ),
    "five classes": (RandomForestClassifier(), lambda z, rng: rng.integers(2 * z, 5)),
    "normal": (RandomForestRegressor(), lambda z, rng: 0.6 * z + rng.normal(size=N)),
    "skewed": (RandomForestRegressor(), lambda z, rng: rng.lognormal(z)),
    "counts": (RandomForestRegressor(criterion="poisson"), lambda z, rng: rng.poisson(1 + z)),
    "two outputs": (RandomForestRegressor(), lambda z, rng: 0.6 * z[:, None] + rng.normal(size=(N, 2))),
    "no bootstrap": (RandomForestRegressor(bootstrap=False), lambda z, rng: z + rng.normal(size=N)),
    "best first": (RandomForestRegressor(max_leaf_nodes=80), lambda z, rng: z + rng.normal(size=N)),
}


@pytest.mark.parametrize("name", OUTCOMES)
def test_a_useful_flag_takes_nearly_all_from_noise_of_any_kind(name):
    forest, respond = OUTCOMES[name]
    rng = np.random.default_rng(11)
    X = pd.DataFrame(
        {
            "flag": rng.integers(2, size=N),
            "number": rng.normal(size=N),
            "gaps": np.where(rng.random(N) < 0.3, np.nan, rng.random(N)),
            "town": rng.integers(30, size=N).astype(str),
            "identifier": np.arange(N).astype(str),
        }
    )
    forest.set_params(n_estimators=24, random_state=0).fit(X, respond(X["flag"].to_numpy(), rng))
    assert forest.feature_importances_[0] > 0.85
    assert forest.feature_importances_.min() >= 0
    assert_allclose(forest.feature_importances_.sum(), 1)


def test_shares_are_those_of_the_explained_variance(simd_level):
    rng, slopes = np.random.default_rng(0), np.array([3, 2, 1.5, 0, 0])
    X = rng.normal(size=(4000, 5))
    forest = RandomForestRegressor(12, random_state=0).fit(X, X @ slopes + 3 * rng.normal(size=4000))
    assert_allclose(forest.feature_importances_, slopes**2 / (slopes @ slopes), atol=0.06)
    assert forest.feature_importances_[3:].max() < 0.005


def test_an_interaction_counts_though_its_first_split_gains_nothing():
    X = np.random.default_rng(0).normal(size=(1000, 5))
    forest = RandomForestClassifier(40, random_state=0).fit(X, X[:, 0] * X[:, 1] > 0)
    assert forest.feature_importances_[:2].min() > 0.3


def test_sparse_noise_gets_nothing():
    rng = np.random.default_rng(0)
    flag = rng.random(N) < 0.3
    X = sp.hstack([1.0 * flag[:, None], sp.random(N, 20, 0.1, random_state=rng)])
    forest = RandomForestClassifier(24, random_state=0).fit(X, rng.random(N) < 0.3 + 0.4 * flag)
    assert forest.feature_importances_[0] > 0.9


def test_a_column_that_only_tells_groups_apart_gets_nothing():
    rng, groups = np.random.default_rng(0), np.arange(N) % 40
    X = np.c_[rng.integers(2, size=N), rng.normal(size=40)[groups]]
    y = X[:, 0] + rng.normal(size=40)[groups] + rng.normal(size=N)
    forest = RandomForestRegressor(24, random_state=0)
    assert forest.fit(X, y, groups=groups).feature_importances_[0] > 0.9
    assert forest.fit(X, y).feature_importances_[0] < 0.5
