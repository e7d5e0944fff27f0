"""Samples from known graphical models, to learn them from."""

import warnings
from typing import NamedTuple

import numpy as np

from . import SHARED


class Planted(NamedTuple):
    samples: np.ndarray
    model: object
    edges: np.ndarray  # in increasing order


def planted(seed=0, scale=1, n_states=3, potts=False, n_variables=1000, n_samples=10_000, degree=4):
    """A random graph of the given mean degree, and Gibbs draws that are ten sweeps apart.

    A Potts edge has a coupling of 0.5 to 1 in size. Any other has a centred normal table of the same norm.
    """
    from statblitz.graphical import MarkovRandomField, PottsModel

    rng, p = np.random.default_rng(seed), int(n_variables * scale)
    pairs = np.column_stack(np.triu_indices(p, 1))
    edges = pairs[np.sort(rng.choice(len(pairs), p * degree // 2, replace=False))]
    fields, sizes = rng.normal(0, 0.3, (p, n_states)), rng.uniform(0.5, 1, len(edges))
    if potts:
        model = PottsModel(fields, edges, sizes * rng.choice([-1, 1], len(edges)))
    else:
        centring = np.eye(n_states) - 1 / n_states
        tables = centring @ rng.normal(size=(len(edges), n_states, n_states)) @ centring
        tables *= (sizes * centring.std() / tables.std(axis=(1, 2)))[:, None, None]
        factors = [*enumerate(fields), *zip(edges.tolist(), tables, strict=True)]
        model = MarkovRandomField([n_states] * p, factors, log=True)
    with warnings.catch_warnings(action="ignore"):
        run = model.gibbs(n_draws=n_samples // 4, thin=10, block=False, random_state=seed)
    return Planted(run.draws.reshape(-1, p), model, edges)


def network_draws(name, seed=0, scale=1, n_samples=10_000):
    """A column of states for each variable of a network of the bnlearn repository."""
    from statblitz.graphical import read_bif

    return read_bif(SHARED / f"data/bayesnets/{name}").sample(int(n_samples * scale), random_state=seed)
