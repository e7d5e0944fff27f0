import numpy as np
import pandas as pd


def clicks(n_rows=300, seed=0):
    """Two text columns, two numeric ones, and a 0/1 target that depends on a pair."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "site": rng.choice(["news", "møbler", "a site with a long name"], n_rows),
            "ad": rng.choice(list("wxyz"), n_rows),
            "price": rng.normal(size=n_rows),
            "slot": rng.integers(0, 3, n_rows),
        }
    )
    odds = 3 * ((X["site"] == "news") ^ (X["ad"] > "x")) - 1.5 + X["price"]
    return X, (rng.logistic(size=n_rows) < odds).to_numpy().astype(int)


def assert_same_matrix(actual, expected):
    assert (type(actual), actual.shape, actual.dtype) == (type(expected), expected.shape, expected.dtype)
    for part in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(getattr(actual, part), getattr(expected, part), strict=True)


def reviews(n_rows, seed=0):
    """A table with a column of sentences, and three classes that each favour ten of its 100 words."""
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n_rows)

    def sentence(label):
        n = rng.integers(5, 40)
        words = np.where(
            rng.random(n) < 0.2, 10 * label + 50 + rng.integers(10, size=n), 100 ** rng.random(n)
        )
        return " ".join(f"w{int(k)}" for k in words).capitalize() + "."

    shops, prices = rng.choice(["north", "south"], n_rows), rng.normal(size=n_rows)
    return pd.DataFrame({"text": list(map(sentence, y)), "shop": shops, "price": prices}), y
