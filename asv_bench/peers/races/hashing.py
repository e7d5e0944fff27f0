import functools
import importlib
import re
import tempfile
from pathlib import Path

import numpy as np

from asv_bench.benchmarks.workloads import hashing as workloads
from asv_bench.peers.race import Race

BITS = 22


def hashing(module):
    def prepare(samples):
        hasher = importlib.import_module(module).FeatureHasher(2**20, input_type="string")
        return lambda: hasher.transform(samples)

    return prepare


def differing_entries(samples, matrix):
    from sklearn.feature_extraction import FeatureHasher

    return (FeatureHasher(2**20, input_type="string").transform(samples) != matrix).nnz


def strings_race(name, samples, target):
    contenders = {
        "statblitz": hashing("statblitz.hashing"),
        "scikit-learn": hashing("sklearn.feature_extraction"),
    }
    return Race(name, samples, contenders, differing_entries, 0, target)


def token_lists(n_rows, n_tokens):
    return lambda seed, scale: workloads.token_lists(seed, round(n_rows * scale), n_tokens)


def criteo_tokens(seed, scale):
    rows = workloads.real_clicks("criteo").drop(columns="click").to_dict("records")
    return [[f"{name}={level}" for name, level in row.items() if isinstance(level, str)] for row in rows]


def vectorizing(module, params):
    def prepare(documents):
        vectorizer = importlib.import_module(module).HashingVectorizer(**params)
        return lambda: vectorizer.transform(documents)

    return prepare


def text_race(name, documents, target, **params):
    contenders = {
        "statblitz": vectorizing("statblitz.hashing", params),
        "scikit-learn": vectorizing("sklearn.feature_extraction.text", params),
    }

    def differing_entries(documents, matrix):
        return (contenders["scikit-learn"](documents)() != matrix).nnz

    return Race(name, documents, contenders, differing_entries, 0, target)


def texts(n_rows, n_words, **options):
    return lambda seed, scale: workloads.documents(seed, round(n_rows * scale), n_words, **options)[
        "text"
    ].tolist()


def split(table, n_test):
    """(training rows, test rows, a folder for the contender's file)"""
    return table[:-n_test], table[-n_test:], tempfile.TemporaryDirectory()


def statblitz_pairs(data):
    import pyarrow as pa
    from pyarrow import csv

    from statblitz.hashing import HashedLogisticRegression

    train, test, folder = data
    path = Path(folder.name) / "train.csv"
    train.to_csv(path, index=False)
    options = csv.ConvertOptions(column_types=dict.fromkeys(train.columns.drop("click"), pa.string()))

    def fit():
        model = HashedLogisticRegression(2**BITS, interactions="all")
        model.fit(csv.open_csv(path, convert_options=options), "click")
        return lambda: model.decision_function(test)

    return fit


def vowpal_lines(table):
    """One namespace, whose pairs with itself are all pairs of fields: its fastest form."""
    labels = np.where(table["click"], "1", "-1")
    rows = table.drop(columns="click").to_numpy(object).tolist()
    return [
        f"{label} |a " + " ".join(f"{j}={level}" for j, level in enumerate(row) if isinstance(level, str))
        for label, row in zip(labels, rows, strict=True)
    ]


def vowpal_pairs(data):
    from vowpalwabbit import Workspace

    train, test, folder = data
    path = Path(folder.name) / "train.vw"
    path.write_text("\n".join(vowpal_lines(train)) + "\n")

    def fit():
        model = Workspace(f"-d {path} -b {BITS} -q aa --loss_function logistic --quiet")
        return lambda: np.array([model.predict(line) for line in vowpal_lines(test)])

    return fit


def held_out_log_loss(data, log_odds):
    return np.mean(np.logaddexp(0, np.where(data[1]["click"], -1, 1) * log_odds()))


def pairs_race(name, data, target):
    return Race(
        name,
        data,
        {"statblitz": statblitz_pairs, "vowpal-wabbit": vowpal_pairs},
        held_out_log_loss,
        0,
        target,
    )


def click_log(n_rows, n_fields):
    return lambda seed, scale: split(
        workloads.click_log(seed, round(n_rows * scale) + 10_000, n_fields), 10_000
    )


def statblitz_topics(bits, data):
    from pyarrow import csv

    from statblitz.hashing import HashedLogisticRegression

    train, test, folder = data
    path = Path(folder.name) / "train.csv"
    train.to_csv(path, index=False)

    def fit():
        model = HashedLogisticRegression(2**bits, text_features=["text"]).fit(csv.open_csv(path), "topic")
        return lambda: model.predict(test)

    return fit


def vowpal_words(table):
    return ["| " + " ".join(re.findall(r"\w\w+", text.lower())) for text in table["text"]]


def vowpal_topics(bits, data):
    """Its file holds the words already split and in lower case."""
    from vowpalwabbit import Workspace

    train, test, folder = data
    path = Path(folder.name) / "train.vw"
    path.write_text(
        "".join(f"{k + 1} {line}\n" for k, line in zip(train["topic"], vowpal_words(train), strict=True))
    )

    def fit():
        # Its classes share one table, in which each word takes 2^5 places.
        model = Workspace(f"-d {path} -b {bits + 5} --oaa 20 --quiet")
        return lambda: np.array([model.predict(line) - 1 for line in vowpal_words(test)])

    return fit


def topics_race(name, n_rows, n_words, bits, target):
    """Both have 2^bits slots for each class."""
    contenders = {
        "statblitz": functools.partial(statblitz_topics, bits),
        "vowpal-wabbit": functools.partial(vowpal_topics, bits),
    }
    return Race(
        name,
        lambda seed, scale: split(workloads.documents(seed, round(n_rows * scale) + 5_000, n_words), 5_000),
        contenders,
        lambda data, predict: np.mean(predict() != data[1]["topic"]),
        0,
        target,
    )


RACES = [
    text_race("hash-text", texts(30_000, 140), 15, ngram_range=(1, 2)),
    text_race(
        "hash-text-cyrillic", texts(10_000, 140, letters="оеаинтсрвлкмдпуяыьгзбчйхжшю"), 1, ngram_range=(1, 2)
    ),
    text_race("hash-text-characters", texts(30_000, 12), 1, analyzer="char_wb", ngram_range=(3, 5)),
    text_race("hash-text-news", lambda seed, scale: workloads.real_sentences(), 1, stop_words="english"),
    text_race("hash-text-tiny", texts(10, 12), 1),
    topics_race("hashed-topics", 30_000, 140, 18, 3),
    topics_race("hashed-topics-small", 30_000, 140, 13, 1),
    topics_race("hashed-topics-short", 300_000, 12, 18, 1),
    strings_race("hash-strings", token_lists(200_000, 26), 18),
    strings_race("hash-long-lists", token_lists(2_000, 1_000), 1),
    strings_race("hash-criteo", criteo_tokens, 1),
    strings_race("hash-tiny", token_lists(100, 10), 1),
    pairs_race("hashed-pairs", click_log(300_000, 20), 2),
    pairs_race("hashed-wide", click_log(30_000, 60), 1),
    pairs_race("hashed-criteo", lambda seed, scale: split(workloads.real_clicks("criteo"), 2_000), 1),
    pairs_race("hashed-avazu", lambda seed, scale: split(workloads.real_clicks("avazu"), 2_000), 1),
    pairs_race("hashed-tiny", click_log(100, 10), 1),
]
