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


def test_a_drifting_rate_and_short_streams_are_accepted():
    clicks = np.random.default_rng(1).random(20_000) < np.linspace(0.01, 0.05, 20_000)
    model = HashedLogisticRegression(64).fit(stream(clicks, np.arange(20_000)))
    assert 0.025 < model.predict_proba(X)[:, 1].mean() < 0.06
    for kind, y in CASES.values():
        for n in (1, 2, 5, 33, 70, 300):
            assert kind(64).fit(stream(y, np.arange(n), 20)).n_iter_ == 1
