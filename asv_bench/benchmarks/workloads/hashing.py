"""Token lists, documents and click logs."""

import gzip

import numpy as np
import pandas as pd

from . import SHARED


def _levels(rng, n_rows, n_fields):
    """Fields of 10 to 100,000 levels, whose frequencies fall as 1 / rank."""
    sizes = np.geomspace(10, 100_000, n_fields)
    return (sizes ** rng.random((n_rows, n_fields))).astype(np.int64) - 1


def token_lists(seed=0, n_rows=200_000, n_tokens=26):
    """Lists of strings such as 'C7=9e3779b1', each a Python object of its own."""
    names = _levels(np.random.default_rng(seed), n_rows, n_tokens) * 0x9E3779B1 % 2**32
    return [[f"C{j}={name:08x}" for j, name in enumerate(row)] for row in names.tolist()]


def documents(seed=0, n_rows=30_000, n_words=140, n_classes=20, letters="etaoinshrdlucmfwypvbgkqjxz"):
    """``text`` and its ``topic``. Of 50,000 words, the frequent are short, and a topic favours 1,000 others.

    Lengths are log-normal, and the text has capitals and punctuation.
    """
    rng, size = np.random.default_rng(seed), 50_000
    lengths = 1 + rng.poisson(0.6 * np.log(np.arange(size) + 2))
    spelt = np.array(list(letters))[(len(letters) * rng.random((size, lengths.max())) ** 2).astype(int)]
    words = ["".join(row[:length]) for row, length in zip(spelt.tolist(), lengths, strict=True)]
    forms = np.array([[word, word + ",", word + ".", word.title()] for word in words], dtype=object)
    topics = rng.integers(n_classes, size=n_rows)
    counts = np.ceil(n_words * rng.lognormal(-0.18, 0.6, n_rows)).astype(int)
    common, own = (size ** rng.random(counts.sum())).astype(int) - 1, 1000 ** rng.random(counts.sum())
    favoured = rng.integers(100, size, size=(n_classes, 1000))[np.repeat(topics, counts), own.astype(int) - 1]
    chosen = np.where(rng.random(counts.sum()) < 0.03, favoured, common)
    tokens = forms[chosen, rng.choice(4, len(chosen), p=[0.78, 0.07, 0.05, 0.1])]
    return pd.DataFrame(
        {"topic": topics, "text": list(map(" ".join, np.split(tokens, counts.cumsum()[:-1])))}
    )


def real_sentences():
    """The Wall Street Journal sentences of CoNLL-2000."""
    blocks = gzip.decompress((SHARED / "data/sequence/conll2000_train.txt.gz").read_bytes()).decode()
    return [
        " ".join(line.split()[0] for line in block.splitlines()) for block in blocks.strip().split("\n\n")
    ]


def click_log(seed=0, n_rows=300_000, n_fields=20):
    """Text columns and ``click``, whose log odds has an effect for each level and for neighbours' pairs."""
    rng = np.random.default_rng(seed)
    levels = _levels(rng, n_rows, n_fields)
    single, left, right = rng.normal(size=(3, n_fields, 100_000))[:, np.arange(n_fields), levels]
    odds = (single.sum(axis=1) + (left[:, 1:] * right[:, :-1]).sum(axis=1)) / np.sqrt(n_fields)
    names = np.array([f"v{level * 0x9E3779B1 % 2**28:07x}" for level in range(100_000)], dtype=object)
    table = pd.DataFrame({f"f{j}": names[levels[:, j]] for j in range(n_fields)})
    table.insert(0, "click", (rng.logistic(size=n_rows) < odds - odds.mean() - 1.5).astype(int))
    return table


def real_clicks(name):
    """The Criteo or Avazu sample as text columns and ``click``. Criteo's counts are binned by log squared."""
    table = pd.read_csv(SHARED / f"data/clicks/{name}_sample.csv.gz", dtype=str)
    table = table.drop(columns="id", errors="ignore").rename(columns={"label": "click"})
    for column in table.filter(regex=r"^I\d+$"):
        counts = table[column].astype(float)
        bins = counts.where(counts <= 2, np.floor(np.log(counts.clip(lower=1)) ** 2) + 2)
        table[column] = bins.map("b{:.0f}".format, na_action="ignore")
    return table.astype({"click": int})
