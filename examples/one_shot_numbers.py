"""Handwritten two-digit numbers, 20 with 30 images and 20 with one: what knowing their digits is worth."""

import argparse

import numpy as np
from sklearn.datasets import load_digits

from statblitz.transfer import FewShotClassifier


def write(numbers, images, digits, rng):
    """Two images side by side for each number."""
    picks = [[rng.choice(np.flatnonzero(digits == d)) for d in divmod(number, 10)] for number in numbers]
    return images[picks].reshape(len(numbers), -1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="less training")
    model = FewShotClassifier(n_steps=5 if parser.parse_args().quick else 200, random_state=0)
    rng, (images, digits) = np.random.default_rng(0), load_digits(return_X_y=True)
    numbers = rng.choice(100, 40, replace=False)
    y, y_test = np.repeat(numbers, [30] * 20 + [1] * 20), np.repeat(numbers[20:], 20)
    X, X_test = write(y, images[::2], digits[::2], rng), write(y_test, images[1::2], digits[1::2], rng)

    attributes = {k: np.eye(10)[[k // 10, k % 10]].ravel() for k in numbers}
    shuffled = dict(zip(rng.permutation(numbers), attributes.values(), strict=True))
    for name, side in {"none": None, "shuffled": shuffled, "true": attributes}.items():
        accuracy = model.fit(X, y, side_information=side).score(X_test, y_test)
        print(f"Side information {name:<9}{accuracy:.0%} of one-shot classes' images right, among 40 classes")
        print(f"    weight {model.hsic_weight_}")


if __name__ == "__main__":
    main()
