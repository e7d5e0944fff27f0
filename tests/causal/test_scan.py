import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.special import rel_entr

from asv_bench.benchmarks.workloads.causal import wider_spread
from statblitz.causal import PositivityWarning, TreatmentEffectSubsetScan
from tests.causal.samples import scan_rates
from tests.interruption import assert_interruptible

ALPHAS = np.array([0.05, 0.2, 0.5])


def exhaustive(X, y, treated, lower_share):
    profiles, extremes = [], []
    for row in np.flatnonzero(treated):
        controls = y[~treated & (X[row] == X).all(axis=1)]
        if len(controls):
            low, high = np.array([np.sum(controls < y[row]), 1 + np.sum(controls <= y[row])]) / (
                1 + len(controls)
            )
            ends = ALPHAS * lower_share, 1 - ALPHAS * (1 - lower_share)
            below, within = (np.clip((end - low) / (high - low), 0, 1) for end in ends)
            profiles.append(X[row])
            extremes.append(below + 1 - within)
    subsets = [s for size in (1, 2, 3) for s in itertools.combinations(range(3), size)]
    masks = [[np.isin(column, subset) for subset in subsets] for column in np.transpose(profiles)]
    best = 0
    for rows in (np.all(choice, axis=0) for choice in itertools.product(*masks)):
        if rows.any():
            share = np.clip(np.array(extremes)[rows].mean(axis=0), ALPHAS, 1)
            best = max(best, rows.sum() * np.max(rel_entr(share, ALPHAS) + rel_entr(1 - share, 1 - ALPHAS)))
    return best


@pytest.mark.parametrize(("alternative", "lower_share"), [("two-sided", 0.5), ("less", 1), ("greater", 0)])
@pytest.mark.parametrize("seed", range(8))
def test_the_scan_equals_exhaustive_search(seed, alternative, lower_share):
    X, y, treated, _ = wider_spread(seed, 200, 3, factor=1 + seed % 2)
    y = np.round(2 * y)
    scan = TreatmentEffectSubsetScan(alternative, alphas=ALPHAS, n_permutations=0, random_state=0)
    scan.fit(X, y, treatment=treated)
    assert scan.statistic_ == pytest.approx(exhaustive(X, y, treated, lower_share))
    inside = scan.subgroup_
    assert scan.statistic_ == pytest.approx(exhaustive(X[inside], y[inside], treated[inside], lower_share))


def test_a_change_of_spread_alone_is_found():
    X, y, treated, planted = wider_spread()
    frame = pd.DataFrame(
        {"site": np.array(list("abc"))[X[:, 0]], "visits": np.array([0, 1, np.nan])[X[:, 1]]}
    )
    frame["size"], frame["noise"] = X[:, 2], np.random.default_rng(1).random(len(X))
    scan = TreatmentEffectSubsetScan(n_permutations=99, random_state=0).fit(frame, y, treatment=treated)
    assert scan.rule_ == "site = 'c' and (visits = 0 or visits is missing)"
    assert scan.pvalue_ == 0.01
    assert_array_equal(scan.subgroup_, planted)
    assert not scan.predict(frame.assign(site="new")).any()
    assert scan.summary().startswith(scan.rule_)


def test_bins_read_as_ranges():
    rng = np.random.default_rng(0)
    x, treated = np.arange(1, 1001.0), rng.random(1000) < 0.5
    y = rng.normal(size=1000) + 3 * treated * ((x <= 250) | (x > 500))
    scan = TreatmentEffectSubsetScan(n_permutations=0).fit(x[:, None], y, treatment=treated)
    assert scan.rule_ == "(x0 <= 250 or x0 > 500)"


def test_the_level_holds():
    assert 0.02 <= scan_rates(300, 1, n_rows=600)[0] <= 0.08


def test_ties_give_no_evidence_and_threads_do_not_matter():
    X, y, treated, _ = wider_spread(n_rows=600)
    scan = TreatmentEffectSubsetScan(n_permutations=19, random_state=0).fit(X, 0 * y, treatment=treated)
    assert (scan.rule_, scan.statistic_, scan.pvalue_) == ("all rows", 0, 1)
    assert_array_equal(
        *(scan.set_params(n_jobs=n).fit(X, y, treatment=treated).null_statistics_ for n in (1, 2))
    )
    assert_interruptible(lambda: TreatmentEffectSubsetScan(n_init=10**12).fit(X, y, treatment=treated))


def test_profiles_without_controls_are_reported():
    X, y, treated, _ = wider_spread(n_rows=300, n_features=7)
    with pytest.warns(PositivityWarning, match="% of the treated have no control"):
        TreatmentEffectSubsetScan(n_permutations=0).fit(X, y, treatment=treated)
    with pytest.raises(ValueError, match=r"100\.0% of the treated"):
        TreatmentEffectSubsetScan().fit(X, y, treatment=X[:, 0] > 0)
