"""Pairs of domains, and tasks with few labels. The digits are those bundled with scikit-learn."""

import functools
import gzip
import zlib
from typing import NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.datasets import load_digits

from . import SHARED


def shifted(seed=0, scale=1, n=2000, d=10):
    """The target is narrower, and moved by one standard deviation."""
    source, target = np.random.default_rng(seed).normal(size=(2, int(n * scale), d))
    return source, 0.9 * target + d**-0.5


def biased_sample(X, y, seed, strength=2.0):
    """Source X and y, and target X and y. The first principal component sets the odds of either."""
    centered = X - X.mean(axis=0)
    direction = np.linalg.svd(centered, full_matrices=False)[2][0]
    score = centered @ direction * np.sign(direction[np.abs(direction).argmax()])
    is_target = np.random.default_rng(seed).random(len(X)) < expit(strength * score / score.std() - 1)
    return X[~is_target], y[~is_target], X[is_target], y[is_target]


def biased_digits(seed=0, scale=1):
    return biased_sample(*load_digits(return_X_y=True), seed)[::2]


def proxy_digits(seed, n_labels=30):
    """Is the digit 5 or more? Returns 1,000 rows with proxy labels, a few with true labels, and test rows.

    The related proxy is a coarse and noisy reading, as night lights are of wealth: the digit plus standard
    normal noise, in three levels. The unrelated one is the digit modulo 5.
    """
    rng, (X, digit) = np.random.default_rng(seed), load_digits(return_X_y=True)
    proxy, few, test = np.split(rng.permutation(len(X)), [1000, 1000 + n_labels])
    reading = np.digitize(digit[proxy] + rng.normal(size=1000), [3, 6])
    proxies = {"related": reading, "unrelated": digit[proxy] % 5}
    return (X[proxy], proxies), (X[few], digit[few] >= 5), (X[test], digit[test] >= 5)


class Episode(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray  # of the classes that have one example
    y_test: np.ndarray
    sides: dict  # kind -> class -> entry


#: Model-labelled: the lit bars of each digit on a seven-segment display, and a grouping by shape.
SEGMENTS = "1111110 0110000 1101101 1111001 0110011 1011011 1011111 1110000 1111111 1111011".split()  # noqa: SIM905
SHAPES = "loop/one line/bar open/curl open/curl line/angle open/curl loop/one line/angle loop/two loop/one"


def digit_episode(seed, n_rare=3):
    """Seven digits with all their images, and three with one."""
    rng, (X, y) = np.random.default_rng(seed), load_digits(return_X_y=True)
    rare = rng.choice(10, n_rare, replace=False)
    train = ~np.isin(y, rare)
    train[[rng.choice(np.flatnonzero(y == digit)) for digit in rare]] = True
    sides = {
        "attributes": {digit: list(map(int, bars)) for digit, bars in enumerate(SEGMENTS)},
        "hierarchy": {digit: path.split("/") for digit, path in enumerate(SHAPES.split())},
    }
    return Episode(X[train], y[train], X[~train], y[~train], sides)


def number_episode(seed, n_common=20, n_rare=20, n_each=30):
    """Two-digit numbers, each two images side by side. No test image is used in training.

    The side information is true by construction: a number's digits, and its tens as a parent.
    """
    rng, (images, digits) = np.random.default_rng(seed), load_digits(return_X_y=True)
    numbers, is_test = rng.choice(100, n_common + n_rare, replace=False), rng.random(len(images)) < 0.3

    def draw(labels, usable):
        pools = [np.flatnonzero(usable & (digits == digit)) for digit in range(10)]
        picks = [[rng.choice(pools[digit]) for digit in divmod(label, 10)] for label in labels]
        return images[picks].reshape(len(labels), -1), labels

    sides = {
        "attributes": {k: np.eye(10)[[k // 10, k % 10]].ravel() for k in numbers.tolist()},
        "hierarchy": {k: [f"{k // 10}0s"] for k in numbers.tolist()},
    }
    train = np.repeat(numbers, [n_each] * n_common + [1] * n_rare)
    return Episode(*draw(train, ~is_test), *draw(np.repeat(numbers[n_common:], 20), is_test), sides)


#: The Penn Treebank's tags that CoNLL-2000's training set has 100 times or more, less the punctuation.
TAG_NAMES = {
    "CC": "coordinating conjunction",
    "CD": "cardinal number",
    "DT": "determiner",
    "EX": "existential there",
    "IN": "preposition or subordinating conjunction",
    "JJ": "adjective",
    "JJR": "comparative adjective",
    "JJS": "superlative adjective",
    "MD": "modal verb",
    "NN": "singular noun",
    "NNP": "singular proper noun",
    "NNPS": "plural proper noun",
    "NNS": "plural noun",
    "POS": "possessive ending",
    "PRP": "personal pronoun",
    "PRP$": "possessive pronoun",
    "RB": "adverb",
    "RBR": "comparative adverb",
    "RBS": "superlative adverb",
    "TO": "to",
    "VB": "verb, base form",
    "VBD": "verb, past tense",
    "VBG": "verb, gerund or present participle",
    "VBN": "verb, past participle",
    "VBP": "verb, present tense",
    "VBZ": "verb, third person singular present",
    "WDT": "wh-determiner",
    "WP": "wh-pronoun",
    "WRB": "wh-adverb",
}


@functools.cache
def _tagged_words():
    with gzip.open(SHARED / "data/sequence/conll2000_train.txt.gz", "rt") as lines:
        return np.array([line.split()[:2] or [".", "."] for line in lines]).T


def tag_episode(seed, n_rare=8, n_each=100, width=512):
    """Parts of speech in the Wall Street Journal, from hashed endings and neighbours of a word."""
    rng, (words, tags) = np.random.default_rng(seed), _tagged_words()
    picks = np.array([rng.choice(np.flatnonzero(tags == tag), n_each, replace=False) for tag in TAG_NAMES])
    X = np.zeros((picks.size, width))
    for row, at in zip(X, picks.ravel(), strict=True):
        word, before, after = words[at], words[at - 1].lower(), words[at + 1].lower()
        endings = [f"-{word.lower()[-k:]}" for k in (1, 2, 3)]
        cues = [*endings, word[0].isupper(), f"digit {word[0].isdigit()}", f"{before} _", f"_ {after}"]
        row[[zlib.crc32(str(cue).encode()) % width for cue in cues]] = 1
    y = tags[picks.ravel()]
    train = ~np.isin(y, rng.choice(list(TAG_NAMES), n_rare, replace=False))
    train[::n_each] = True
    return Episode(X[train], y[train], X[~train], y[~train], {})
