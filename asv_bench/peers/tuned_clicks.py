"""Tuned held-out log loss on the Criteo and Avazu samples, against Vowpal Wabbit.

Each fifth of the rows is held out in turn, and cut in two: a library's settings are picked on one half and
scored on the other, both ways round. The best single setting is printed to show that each grid brackets it.
"""

import itertools
import tempfile
from pathlib import Path

import numpy as np
from vowpalwabbit import Workspace

from asv_bench.benchmarks.workloads.hashing import real_clicks
from asv_bench.peers.races.hashing import BITS, vowpal_lines
from statblitz.hashing import HashedLogisticRegression

RATES = (0.03, 0.06, 0.125, 0.25, 0.5, 1)
OURS = [{"learning_rate": rate, "beta": beta, "shuffle": False} for rate in RATES for beta in (0.3, 1)]
THEIRS = [f"-l {rate}" for rate in RATES] + [
    f"--ftrl --ftrl_alpha {rate} --ftrl_beta 1" for rate in (0.0015, 0.005, 0.015, 0.05, 0.15, 0.5)
]


def statblitz_odds(train, test, pairs):
    for settings in OURS:
        model = HashedLogisticRegression(
            2**BITS, interactions="all" if pairs else None, max_iter=1, **settings
        )
        yield model.fit(train, "click").decision_function(test)


def vowpal_odds(train, test, pairs):
    with tempfile.TemporaryDirectory() as folder:
        data, output = Path(folder) / "rows.vw", Path(folder) / "odds.txt"
        unlabelled = [line[line.index("|") :] for line in vowpal_lines(test)]
        data.write_text("\n".join(vowpal_lines(train) + unlabelled) + "\n")
        for options in THEIRS:
            model = f"-b {BITS} {'-q aa' * pairs} --loss_function logistic {options}"
            Workspace(f"-d {data} -p {output} --quiet {model}").finish()
            yield np.loadtxt(output)[len(train) :]


def tuned_losses(odds, table, pairs):
    """The log loss of each row, under settings that were chosen without it, and each setting's mean loss."""
    parts, means = [], []
    for rows in np.array_split(np.arange(len(table)), 5):
        test = table.iloc[rows]
        scores = np.array(list(odds(table.drop(index=rows), test, pairs)))
        losses = np.logaddexp(0, np.where(test["click"], -1, 1) * scores)
        means.append(losses.mean(axis=1))
        for choosing, scoring in itertools.permutations([losses[:, ::2], losses[:, 1::2]]):
            parts.append(scoring[choosing.mean(axis=1).argmin()])
    return np.concatenate(parts), np.mean(means, axis=0)


def main():
    for name, pairs in itertools.product(("criteo", "avazu"), (False, True)):
        (ours, our_means), (theirs, their_means) = (
            tuned_losses(odds, real_clicks(name), pairs) for odds in (statblitz_odds, vowpal_odds)
        )
        stderr = np.std(ours - theirs) / np.sqrt(len(ours))
        print(f"{name:8}{'pairs' if pairs else 'linear':8}statblitz {ours.mean():.4f}", end="  ")
        print(f"Vowpal Wabbit {theirs.mean():.4f}  standard error of the difference {stderr:.4f}")
        for grid, means in (OURS, our_means), (THEIRS, their_means):
            print(f"{'':16}best setting {means.min():.4f}  {grid[means.argmin()]}", flush=True)


if __name__ == "__main__":
    main()
