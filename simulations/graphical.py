"""Learning planted models of 1,000 variables from 10,000 samples, as in docs/graphical.md.

Usage: python -m simulations.graphical {ising,potts,tables,parameters} [--trials N]
"""

import time
from functools import partial

import numpy as np

from asv_bench.benchmarks.workloads.graphical import planted
from simulations import run_study
from statblitz import graphical


def timed(call, *arguments):
    start = time.perf_counter()
    return call(*arguments), time.perf_counter() - start


def graphs(select, trials, **settings):
    for seed in range(trials):
        samples, _, edges = planted(seed, **settings)
        found, seconds = timed(select, samples)
        chosen, true = set(found.edges), set(map(tuple, edges.tolist()))
        print(
            f"{seconds:.1f} s; of {len(true)} edges {len(true - chosen)} missed, {len(chosen - true)} false"
        )


def parameters(trials):
    for seed in range(trials):
        samples, truth, edges = planted(seed, potts=True)
        for fit in (
            graphical.potts_pseudo_likelihood,
            partial(graphical.potts_maximum_likelihood, random_state=0),
        ):
            model, seconds = timed(fit, samples, edges)
            print(
                f"{seconds:.1f} s; RMS error {np.sqrt(np.mean((model.couplings - truth.couplings) ** 2)):.4f}"
            )


if __name__ == "__main__":
    run_study(
        __doc__,
        ising=(partial(graphs, lambda x: graphical.select_ising_graph(2 * x - 1), n_states=2, potts=True), 1),
        potts=(partial(graphs, graphical.select_potts_graph, n_states=5, potts=True), 1),
        tables=(partial(graphs, graphical.select_mrf_graph), 1),
        parameters=(parameters, 1),
    )
