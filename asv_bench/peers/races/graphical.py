"""Searches for the graph of a Bayesian network. The loss is minus the score of the graph, for each row."""

from functools import partial

import numpy as np
from scipy.special import gammaln, xlogy

from asv_bench.benchmarks.workloads.graphical import network_draws
from asv_bench.peers.race import Race


def frame(data, dtype="category"):
    import pandas as pd

    return pd.DataFrame(data).astype(dtype)


def ours(data, criterion):
    from statblitz.graphical import select_network

    table = frame(data)
    return lambda: select_network(table, criterion=criterion).model.parents


def pgmpy(data, criterion):
    from pgmpy.causal_discovery import HillClimbSearch

    table, method = frame(data), {"bic": "bic-d", "bdeu": "bdeu"}[criterion]

    def call():
        graph = HillClimbSearch(method, return_type="dag", show_progress=False).fit(table).causal_graph_
        return {name: graph.get_parents(name) for name in data}

    return call


def agrum(data):
    import pyagrum

    table = frame(data, str)

    def call():
        learner = pyagrum.BNLearner(table)
        learner.useGreedyHillClimbing()
        learner.useScoreBIC()
        learner.useNoPrior()
        learner.setNumberOfThreads(2)
        graph = learner.learnDAG()
        return {learner.nameFromId(v): list(map(learner.nameFromId, graph.parents(v))) for v in graph.nodes()}

    return call


def loss(data, parents, criterion):
    codes, total = {name: np.unique(column, return_inverse=True)[1] for name, column in data.items()}, 0.0
    for child, own in parents.items():
        family = np.array([codes[name] for name in (*own, child)])
        shape, n = family.max(axis=1) + 1, family.shape[1]
        cells = np.bincount(np.ravel_multi_index(family, shape), minlength=shape.prod()).reshape(
            -1, shape[-1]
        )
        for counts, sign in (cells, 1), (cells.sum(axis=1), -1):
            if criterion == "bic":
                total += sign * (xlogy(counts, counts).sum() - np.log(n) / 2 * counts.size)
            else:
                total += sign * np.sum(gammaln(10 / counts.size + counts) - gammaln(10 / counts.size))
    return -total / n


def race(name, network, criterion="bic", peers=None, target=10, **size):
    peers = peers or {"pgmpy": partial(pgmpy, criterion=criterion)}
    contenders = {"statblitz": partial(ours, criterion=criterion), **peers}
    workload = partial(network_draws, f"{network}.bif", **size)
    return Race(name, workload, contenders, partial(loss, criterion=criterion), 1e-9, target)


RACES = [
    race("network-alarm", "alarm"),
    race("network-alarm-bdeu", "alarm", "bdeu"),
    race("network-hailfinder", "hailfinder"),
    race("network-tiny", "asia", target=1, n_samples=200),
    race("network-agrum", "alarm", peers={"pyagrum": agrum}, target=1),
]
