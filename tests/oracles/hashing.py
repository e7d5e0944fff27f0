"""Hashing and online learning from their definitions, in Python's own integers."""

import itertools
import struct

import numpy as np
from scipy.special import softmax
from sklearn.utils import murmurhash3_32


def fnv1a(data, bits=32):
    value, prime = (0x811C9DC5, 0x01000193) if bits == 32 else (0xCBF29CE484222325, 0x100000001B3)
    for byte in data:
        value = (value ^ byte) * prime % 2**bits
    return value


def cantor(a, b):
    return (a + b) * (a + b + 1) // 2 + b


def digest(data, hash):
    return fnv1a(data) if hash == "fnv1a" else murmurhash3_32(data, positive=True)


def hashed_row(record, size, hash="murmur3", pairs=None):
    """A dict as a dense row. ``pairs`` is None, "all" or a list of pairs of keys."""
    features = {
        key: (digest(f"{key}={value}".encode(), hash), 1)
        if isinstance(value, str)
        else (digest(key.encode(), hash), value)
        for key, value in record.items()
    }
    terms = list(features.values())
    for first, second in itertools.combinations(features, 2) if pairs == "all" else pairs or []:
        (a, u), (b, v) = sorted([features[first], features[second]])
        terms.append(
            (cantor(a, b) % 2**32 if hash == "cantor" else digest(struct.pack("<II", a, b), hash), u * v)
        )
    row = np.zeros(size)
    for code, value in terms:
        signed = code - 2**32 * (code >= 2**31)
        row[abs(signed) % size] += -value if signed < 0 else value
    return row


def online_logistic(X, y, rate, ftrl, beta, l1=0.0, l2=0.0):
    """The weights after one pass over dense rows, and then the intercept. A column may have its own rate."""
    state, squares = np.zeros((2, X.shape[1]))
    intercept, precision = 0.0, 0.25

    def steps_and_weights():
        steps = 1 / ((beta + np.sqrt(squares)) / rate + l2)
        shrunk = np.sign(state) * np.maximum(np.abs(state) - l1, 0)
        return steps, -steps * shrunk if ftrl else state

    for x, target in zip(X, y, strict=True):
        steps, weights = steps_and_weights()
        fitted = 1 / (1 + np.exp(-weights @ x - intercept))
        shrinkage = 1 / (1 + (steps @ x**2 + 1 / precision) / 4)
        gradient = x * (fitted - target) * shrinkage
        intercept -= (fitted - target) * shrinkage / precision
        precision += fitted * (1 - fitted) * shrinkage
        if ftrl:
            state = state + gradient - (np.sqrt(squares + gradient**2) - np.sqrt(squares)) / rate * weights
        else:
            state = state - steps * gradient
        squares = squares + gradient**2
    return np.r_[steps_and_weights()[1], intercept]


def online_softmax(X, y, n_classes, rate, ftrl, beta, l1=0.0, l2=0.0, sample_weight=None):
    """The weights and intercepts after one pass over dense rows, and each row's loss before its step."""
    state, squares = np.zeros((X.shape[1], n_classes)), np.zeros((X.shape[1], 1))
    intercepts, precisions, losses = np.zeros(n_classes), np.full(n_classes, 0.25), []

    def steps_and_weights():
        steps = 1 / ((beta + np.sqrt(squares)) / rate + l2)
        return steps, -steps * np.sign(state) * np.maximum(np.abs(state) - l1, 0) if ftrl else state

    for x, label, weight in zip(
        X, y, np.ones(len(y)) if sample_weight is None else sample_weight, strict=True
    ):
        steps, weights = steps_and_weights()
        fitted = softmax(x @ weights + intercepts)
        losses.append(-np.log(fitted[label]))
        errors = fitted - np.eye(n_classes)[label]
        movement = x**2 @ steps[:, 0] + np.average(1 / precisions, weights=errors**2)
        shrunk = 1 / (1 / weight + movement / 4)
        gradient = np.outer(x, shrunk * errors)
        intercepts -= shrunk * errors / precisions
        precisions += shrunk * fitted * (1 - fitted)
        grown = squares + (gradient**2).sum(axis=1, keepdims=True)
        state = state + (
            gradient - (np.sqrt(grown) - np.sqrt(squares)) / rate * weights if ftrl else -steps * gradient
        )
        squares = grown
    return steps_and_weights()[1].T, intercepts, np.array(losses)
