import numpy as np
import pandas as pd
import pytest

from statblitz.hashing import HashedLinearRegression, HashedLogisticRegression

rng = np.random.default_rng(0)
X = pd.DataFrame({"x": rng.normal(size=20_000), "site": rng.choice(list("abcde"), 20_000)})
SIGNAL = X.x.to_numpy() + rng.logistic(size=20_000)
CASES = {
    "two classes": (HashedLogisticRegression, SIGNAL > 0),
    "a rare class": (HashedLogisticRegression, SIGNAL > 4.3),
    "numbers": (HashedLinearRegression, 1e9 + SIGNAL),
}


def stream(y, order, size=777):
    return ((X.iloc[rows], y[rows]) for rows in np.split(order, range(size, len(order), size)))


@pytest.mark.parametrize("by_label", [True, False])
@pytest.mark.parametrize("case", CASES)
def test_a_sorted_stream_is_refused_and_the_model_is_kept(case, by_label):
    kind, y = CASES[case]
    model, order = kind(64).fit(stream(y, np.arange(20_000))), np.argsort(y if by_label else X.x.to_numpy())
    before = model.coef_.copy()
    with pytest.raises(ValueError, match="sorted or drifts"):
        model.fit(stream(y, order))
    assert np.array_equal(model.coef_, before)
    in_order = kind(64, shuffle=False).fit(stream(y, order))
    assert np.array_equal(in_order.coef_, kind(64).partial_fit(stream(y, order)).coef_)


def test_files_that_are_each_sorted_are_refused():
    y = CASES["numbers"][1]
    with pytest.raises(ValueError, match="sorted or drifts"):
        HashedLinearRegression(64).fit(stream(y, np.lexsort((y, np.arange(20_000) // 2000))))


def test_harmless_orders_and_short_streams_are_accepted():
    by_site = SIGNAL + 3 * (X.site == "b").to_numpy()
    model = HashedLinearRegression(64).fit(stream(by_site, np.argsort(X.site.to_numpy(), kind="stable")))
    assert model.predict(X).mean() == pytest.approx(by_site.mean(), abs=0.25)
    clicks = np.random.default_rng(1).random(20_000) < np.linspace(0.02, 0.04, 20_000)
    model = HashedLogisticRegression(64).fit(stream(clicks, np.arange(20_000)))
    assert 0.025 < model.predict_proba(X)[:, 1].mean() < 0.05
    for kind, y in CASES.values():
        for n in (1, 2, 5, 33, 70, 300):
            assert kind(64).fit(stream(y, np.arange(n), 20)).n_iter_ == 1
