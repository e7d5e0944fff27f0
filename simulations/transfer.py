"""The bound, and what weighting, a proxy and side information gain, as in docs/transfer.md.

Usage: python -m simulations.transfer STUDY [--trials N]

The studies `backbone`, `digit_names` and `tag_names` download a pretrained model.
"""

import copy
import warnings

import numpy as np
from scipy import stats
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier

from asv_bench.benchmarks.workloads import transfer as workloads
from simulations import run_study
from statblitz import transfer
from statblitz.linear import LogisticRegression
from statblitz.manifold import PCA


def interval(values):
    """The mean, and the half-width of its 95% t interval."""
    return np.mean(values), stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)


def columns(rows):
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def report(results, *baselines):
    for name, values in results.items():
        gains = (
            "less {}: {:+.3f} +/- {:.3f}".format(other, *interval(values - results[other]))
            for other in baselines
        )
        print("{:<16}{:.3f} +/- {:.3f}".format(name, *interval(values)), *gains, sep="   ")


def bound_trial(seed, m=50_000, shift=0.3, noise=0.02):
    """x is normal and y is x > 0, flipped at random. Returns the bounds and true errors of several stumps."""
    source, target = np.random.default_rng(seed).normal(size=(2, m, 1))
    divergence = transfer.h_delta_h_divergence(source, target + shift)
    thresholds = np.linspace(0, 0.5, 6)
    errors = [
        noise + (1 - 2 * noise) * (stats.norm.cdf(thresholds - mean) - stats.norm.cdf(-mean))
        for mean in (0, shift)
    ]
    bounds = [transfer.ben_david_bound(error, divergence, joint_error=2 * noise).value for error in errors[0]]
    return np.array(bounds), errors[1]


def weighting_errors(trials, n_components=8):
    """Odd or even, by a linear rule, from a sample that is biased along the first principal component."""
    X, digit = load_digits(return_X_y=True)
    X, rows = X if n_components is None else PCA(n_components).fit_transform(X), []
    for seed in range(trials):
        source, y, target, truth = workloads.biased_sample(X, digit % 2, seed)
        models = {"unweighted": LogisticRegression().fit(source, y)}
        for weighting in ("kmm", "classifier"):
            model = transfer.ImportanceWeighting(LogisticRegression(), weighting, random_state=seed)
            models[weighting] = model.fit(source, y, X_target=target)
        rows.append({name: 1 - model.score(target, truth) for name, model in models.items()})
    return columns(rows)


def proxy_accuracies(trials, kinds=("frozen", "fine-tuned", "unrelated"), n_steps=300):
    """From 30 true labels, without a proxy and with one."""
    rows = []
    for seed in range(trials):
        (X_proxy, proxies), few, test = workloads.proxy_digits(seed)
        model = transfer.ProxyTransferClassifier(n_steps=n_steps, random_state=seed)
        scratch = MLPClassifier((128, 64), solver="lbfgs", random_state=seed)
        with warnings.catch_warnings(action="ignore"):
            row = {"scratch": scratch.fit(few[0] / 16, few[1]).score(test[0] / 16, test[1])}
        row["linear"] = LogisticRegression().fit(few[0] / 16, few[1]).score(test[0] / 16, test[1])
        for name in kinds:
            model.set_params(fine_tune_steps=30 * (name == "fine-tuned"))
            y_proxy = proxies["unrelated" if name == "unrelated" else "related"]
            row[name] = model.fit(*few, X_proxy=X_proxy, y_proxy=y_proxy).score(*test)
        rows.append(row)
    return columns(rows)


def backbone_accuracies(seed, n_steps=100):
    """The task of `proxy_accuracies`, for a ResNet with and without ImageNet's weights and the proxy."""
    import torch

    from examples.pretrained_transfer import Backbone

    (X_proxy, proxies), few, test = workloads.proxy_digits(seed)
    pretrained, row = Backbone(), {}
    blank = copy.deepcopy(pretrained)
    torch.manual_seed(seed)
    blank.resnet = type(blank.resnet)(blank.resnet.config)
    for name, network in {"both": pretrained, "proxy alone": blank}.items():
        model = transfer.ProxyTransferClassifier(
            network, n_steps=n_steps, batch_size=32, learning_rate=5e-4, random_state=seed
        )
        row[name] = model.fit(*few, X_proxy=X_proxy, y_proxy=proxies["related"]).score(*test)
    with torch.no_grad():
        train, held_out = (pretrained.eval()(torch.tensor(X).float()).numpy() for X, _ in (few, test))
    unit = np.sqrt(train.var(axis=0).sum())  # the same head as the others'
    row["ImageNet alone"] = LogisticRegression(C=10).fit(train / unit, few[1]).score(held_out / unit, test[1])
    return row


def one_shot_accuracies(make_episode, seed, sides=None, n_steps=200):
    """On the classes with one example, choosing among all. Also whether the default used any side."""
    X, y, X_test, y_test, own = make_episode(seed)
    classes, sides = np.unique(y).tolist(), sides or list(own.values())
    others = np.random.default_rng(seed).permutation(classes).tolist()
    shuffled = [{a: side[b] for a, b in zip(classes, others, strict=True)} for side in sides]
    model = transfer.FewShotClassifier(n_steps=n_steps, random_state=seed)
    row = {"none": model.fit(X, y).score(X_test, y_test)}
    for name, given in {"true": sides, "shuffled": shuffled}.items():
        for weight in (10, "auto"):
            model.set_params(hsic_weight=weight).fit(X, y, side_information=given)
            row[f"{name}, {weight}"] = model.score(X_test, y_test)
        row[f"{name} used"] = float(model.hsic_weight_.any())
    return row


def named(names):
    """Side information from a dict of the classes' names."""
    from examples.pretrained_transfer import word_vectors

    return [dict(zip(names, word_vectors(list(names.values())), strict=True))]


def bound(trials):
    bounds, errors = np.array([bound_trial(seed) for seed in range(trials)]).transpose(1, 0, 2)
    print(f"held in {np.mean((errors <= bounds).all(axis=1)):.0%} of trials")
    print(
        "bounds", bounds.mean(axis=0).round(3), "largest", bounds.max().round(3), "errors", errors[0].round(3)
    )


def weighting(trials):
    for n_components in (8, None):
        print(f"Target error on {n_components or 'all'} components")
        report(weighting_errors(trials, n_components), "unweighted")


def proxy(trials):
    report(proxy_accuracies(trials), "linear", "scratch")


def backbone(trials):
    report(columns([backbone_accuracies(seed) for seed in range(trials)]), "ImageNet alone", "proxy alone")


def one_shot(trials, make_episode, sides=None):
    report(columns([one_shot_accuracies(make_episode, seed, sides) for seed in range(trials)]), "none")


def digit_names(trials):
    from examples.pretrained_transfer import DIGIT_NAMES

    one_shot(trials, workloads.digit_episode, named(dict(enumerate(DIGIT_NAMES))))


if __name__ == "__main__":
    run_study(
        __doc__,
        bound=(bound, 200),
        weighting=(weighting, 30),
        proxy=(proxy, 20),
        backbone=(backbone, 10),
        numbers=(lambda trials: one_shot(trials, workloads.number_episode), 20),
        digits=(lambda trials: one_shot(trials, workloads.digit_episode), 20),
        digit_names=(digit_names, 20),
        tag_names=(lambda trials: one_shot(trials, workloads.tag_episode, named(workloads.TAG_NAMES)), 20),
    )
