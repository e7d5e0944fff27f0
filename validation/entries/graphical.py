"""The Monte Carlo error of Gibbs sampling, and the posterior of an Ising model."""

import numpy as np

from statblitz.graphical import BayesianNetwork, JunctionTree, ising_posterior
from validation.entry import INDEPENDENT_ROWS, coverage, covers


@coverage("gibbs, mean ± 1.96 mcse", 30)
def gibbs(trial):
    """A network learnt from the sample, with a deterministic gate among its tables."""
    sample = trial.data
    a, b, y = sample.standard[:, 0] > 0, sample.standard[:, 1] > 0, sample.y > sample.y.mean()
    columns = {"a": a, "b": b, "either": a | b, "treated": sample.treated, "y": y}
    parents = {"either": ["a", "b"], "treated": ["a"], "y": ["either", "treated"]}
    network = BayesianNetwork.from_data(columns, parents, pseudo_count=0)
    evidence = {"y": bool(y.max())}
    result, exact = (
        network.gibbs(evidence=evidence, random_state=trial.rng),
        JunctionTree(network).marginals(evidence),
    )
    errors = result.mean[:4] - [exact[name][True] for name in list(columns)[:4]]
    return covers(np.outer(result.mcse[:4], [-1.96, 1.96]), errors)


@coverage("ising_posterior", 25, without=INDEPENDENT_ROWS)
def coupling(trial):
    spins = np.where(
        np.column_stack([trial.data.X.idle > trial.another().X.idle.median(), trial.data.treated]), 1, -1
    )
    draws = ising_posterior(spins, n_draws=200, n_warmup=100, random_state=trial.rng).draws
    return covers(np.quantile(draws[..., -1], [0.025, 0.975]), 0)
