import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from asv_bench.benchmarks.workloads.causal import policy_scores
from statblitz.causal import CausalForest, PolicyTree
from tests.interruption import assert_interruptible


def sides(values):
    """Every way to send a column's rows left."""
    if values.dtype == object:
        levels = list(dict.fromkeys(values))
        return [
            np.isin(values, list(part))
            for k in range(len(levels))
            for part in itertools.combinations(levels, k)
        ]
    cuts = [-np.inf, *np.unique(values[~np.isnan(values)])]
    return [
        (values <= cut) | (gaps & np.isnan(values))
        for cut in cuts
        for gaps in {False, np.isnan(values).any()}
    ]


def best_total(masks, scores, inside, depth, least):
    best = scores[inside].sum(axis=0).max()
    for mask in masks if depth else ():
        parts = inside & mask, inside & ~mask
        if min(map(np.count_nonzero, parts)) >= least:
            best = max(best, sum(best_total(masks, scores, part, depth - 1, least) for part in parts))
    return best


@pytest.mark.parametrize(("depth", "n", "n_values"), [(1, 60, 60), (2, 40, 40), (2, 60, 4), (3, 24, 3)])
@pytest.mark.parametrize(("n_arms", "least"), [(2, 1), (3, 4), (2, 7)])
def test_the_tree_is_the_best_of_all(depth, n, n_values, n_arms, least):
    rng = np.random.default_rng([depth, n, least])
    numbers, scores, weights = (
        1.0 * rng.integers(n_values, size=(2, n)),
        rng.normal(size=(n, n_arms)),
        rng.random(n),
    )
    numbers[1, rng.random(n) < 0.2] = np.nan
    site = rng.choice(np.array(["a", "b", "c", "d", "e"][: 6 - depth], object), n)
    X = pd.DataFrame({"x": numbers[0], "gappy": numbers[1], "site": site})
    tree = PolicyTree(depth, min_samples_leaf=least, validation_fraction=0).fit(
        X, scores=scores, sample_weight=weights
    )
    masks = [mask for column in (*numbers, site) for mask in sides(column)]
    expected = best_total(masks, scores * weights[:, None], np.ones(n, bool), depth, least)
    assert weights @ scores[np.arange(n), tree.predict(X)] == pytest.approx(expected)
    assert np.bincount(tree.apply(X)).min() >= least
    assert (tree.value_, tree.n_bins_) == (None, None)


def test_it_finds_an_interaction_and_values_it_on_other_rows():
    X, scores, effects = policy_scores(n_rows=6000)
    tree = PolicyTree(costs=0.2, random_state=0).fit(X, scores=scores)
    treats, held = tree.predict(X), tree.held_out_
    assert np.mean(treats == (effects > 0.2)) > 0.95
    gains = (treats * (scores - 0.2))[held]
    assert_allclose(
        [tree.value_.estimate, tree.value_.stderr, held.mean()], [gains.mean(), stats.sem(gains), 1 / 3]
    )
    assert tree.advantage_.estimate == pytest.approx(
        np.mean(((treats - tree.best_single_arm_) * (scores - 0.2))[held])
    )
    assert (
        PolicyTree(costs=0.2, random_state=0).fit(X, scores=np.where(held, 9, scores)).rules_ == tree.rules_
    )
    assert (
        PolicyTree(costs=0.2, maximize=False, n_jobs=1, random_state=0).fit(X, scores=-scores).rules_
        == tree.rules_
    )
    coarse = PolicyTree(3, max_bins=8, random_state=0).fit(X, scores=scores)
    assert (coarse.n_bins_, np.mean(coarse.predict(X) == (effects > 0)) > 0.85) == (8, True)


def test_a_rule_for_named_arms_with_costs_can_be_read():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"site": rng.choice(list("abcdefgh"), 3000), "age": rng.choice([20, 30, 40, np.nan], 3000)}
    )
    arm, groups = rng.choice(["$none$", "diet", "drug"], 3000), np.arange(3000) // 10
    y = (
        5 * (arm == "drug") * X.site.isin(["b", "g"])
        + 2 * (arm == "diet") * ~(X.age < 35)
        + rng.normal(size=3000)
    )
    tree = PolicyTree(costs=pd.Series({"drug": 1, "diet": 1, "$none$": 0}), random_state=0).fit(
        X, y, treatment=arm, groups=groups
    )
    others = "site in {'a', 'c', 'd', 'e', 'f', 'h'}"
    assert dict(zip(tree.rules_, tree.actions_, strict=True)) == {
        "site in {'b', 'g'}": "drug",
        f"{others} and age <= 35": "$none$",
        f"{others} and (age > 35 or age is missing)": "diet",
    }
    assert tree.value_.estimate == pytest.approx(4 / 4 + 3 / 8, abs=0.3)
    assert np.ptp(1 * tree.held_out_.reshape(-1, 10), axis=1).max() == 0
    assert tree.predict(pd.DataFrame({"site": ["new", None, "g"], "age": [20, 40, 0]})).tolist() == [
        "$none$",
        "diet",
        "drug",
    ]
    assert all(rule in tree.summary() for rule in tree.rules_)
    assert sum(text.get_text().startswith(("$none$", "diet", "drug")) for text in tree.plot().texts) == 3


def test_a_fitted_model_may_adjust_for_columns_that_the_rule_may_not_use():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(2000, 2))
    treated = rng.random(2000) < 0.2 + 0.6 * X[:, 1]
    forest = CausalForest(40, random_state=0).fit(
        X, 9 * X[:, 1] + treated * (X[:, 0] - 0.5), treatment=treated
    )
    assert_array_equal(PolicyTree(random_state=0).fit(X[:, :1], scores=forest).predict(X[:, :1]), X[:, 0])
    nobody = PolicyTree(costs=9, random_state=0).fit(X, scores=forest)
    assert (nobody.rules_, nobody.value_.conf_int().tolist()) == (["all rows"], [0, 0])
    for arguments, message in (
        ({"scores": forest, "groups": X[:, 0]}, "groups would have no effect"),
        ({"scores": forest.scores_[1:]}, "have 2000 rows"),
        ({"scores": np.r_[np.nan, forest.scores_[1:]]}, "no missing values"),
        ({"scores": np.full(2000, 1e307)}, "too large to add up"),
        ({"y": X[:, 0]}, "needs y and treatment"),
        ({"scores": CausalForest(4).fit(X, X[:, 0], treatment=rng.normal(size=2000))}, "model of a dose"),
    ):
        with pytest.raises(ValueError, match=message):
            PolicyTree().fit(X, **arguments)


def test_ctrl_c():
    X, scores, _ = policy_scores(n_rows=5000)
    assert_interruptible(lambda: PolicyTree(3, max_bins=None).fit(X, scores=scores))
