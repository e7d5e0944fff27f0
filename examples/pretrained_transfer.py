"""Public pretrained models in transfer learning: word vectors as side information, a backbone under a proxy.

It needs the transformers package, and downloads all-MiniLM-L6-v2 (90 MB) and ResNet-18 (47 MB) once.
"""

import argparse

import numpy as np
import torch
from sklearn.datasets import load_digits
from transformers import AutoModel, AutoTokenizer

from statblitz.transfer import FewShotClassifier, ProxyTransferClassifier

DIGIT_NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def word_vectors(names, model="sentence-transformers/all-MiniLM-L6-v2"):
    """A unit vector for each name: the mean over its tokens."""
    tokens = AutoTokenizer.from_pretrained(model)(names, padding=True, return_tensors="pt")
    with torch.no_grad():
        states = AutoModel.from_pretrained(model)(**tokens).last_hidden_state
    return torch.nn.functional.normalize((states * tokens["attention_mask"][..., None]).sum(1)).numpy()


class Backbone(torch.nn.Module):
    """From rows of 8 x 8 pixels to the features of a ResNet that was trained on ImageNet."""

    def __init__(self, model="microsoft/resnet-18"):
        super().__init__()
        self.resnet = AutoModel.from_pretrained(model)

    def forward(self, rows):
        images = torch.nn.functional.interpolate(rows.view(-1, 1, 8, 8) / 8 - 1, 32, mode="bilinear")
        return self.resnet(images.expand(-1, 3, -1, -1)).pooler_output.flatten(1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="less training")
    n_steps = 2 if parser.parse_args().quick else 100
    rng, (X, digit) = np.random.default_rng(0), load_digits(return_X_y=True)

    train = (digit < 7) | (np.arange(len(X)) < 10)  # one image each of 7, 8 and 9
    side = dict(enumerate(word_vectors(DIGIT_NAMES)))
    model = FewShotClassifier(n_steps=2 * n_steps, random_state=0)
    model.fit(X[train], digit[train], side_information=side)
    print(f"Word vectors get the weight {model.hsic_weight_[0]:g}")
    print(f"{model.score(X[~train], digit[~train]):.0%} of the other images of 7, 8 and 9 are right")

    few, test, many = np.split(rng.permutation(len(X)), [30, 230])
    reading = np.digitize(digit[many] + rng.normal(size=len(many)), [3, 6])
    # The default learning rate is for a new network, and would wipe out what this one knows.
    model = ProxyTransferClassifier(Backbone(), n_steps=n_steps, batch_size=32, learning_rate=5e-4)
    model.set_params(random_state=0).fit(X[few], digit[few] >= 5, X_proxy=X[many], y_proxy=reading)
    print(f"5 or more, from 30 labels and a proxy: {model.score(X[test], digit[test] >= 5):.0%} right")


if __name__ == "__main__":
    main()
