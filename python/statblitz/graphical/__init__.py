"""Discrete graphical models: exact, sampled and variational inference, learning, and file formats."""

from statblitz._storage import publish
from statblitz.graphical._bayesian_network import BayesianNetwork
from statblitz.graphical._bif import read_bif, write_bif
from statblitz.graphical._exchange import ising_posterior
from statblitz.graphical._hugin import read_net
from statblitz.graphical._ising import ising_maximum_likelihood, ising_pseudo_likelihood, select_ising_graph
from statblitz.graphical._junction_tree import BatchPosteriors, Explanation, JunctionTree
from statblitz.graphical._markov_fields import mrf_maximum_likelihood, mrf_pseudo_likelihood, select_mrf_graph
from statblitz.graphical._model import Approximation, MarkovRandomField
from statblitz.graphical._pairwise import IsingModel, PottsModel, grid_edges
from statblitz.graphical._potts import potts_maximum_likelihood, potts_pseudo_likelihood, select_potts_graph
from statblitz.graphical._sampling import DiscreteSamples
from statblitz.graphical._selection import GraphSelection
from statblitz.graphical._structure import NetworkSelection, network_score, select_network
from statblitz.graphical._uai import read_uai, read_uai_evidence, write_uai
from statblitz.graphical._xmlbif import read_xmlbif

__all__ = [
    "Approximation",
    "BatchPosteriors",
    "BayesianNetwork",
    "DiscreteSamples",
    "Explanation",
    "GraphSelection",
    "IsingModel",
    "JunctionTree",
    "MarkovRandomField",
    "NetworkSelection",
    "PottsModel",
    "grid_edges",
    "ising_maximum_likelihood",
    "ising_posterior",
    "ising_pseudo_likelihood",
    "mrf_maximum_likelihood",
    "mrf_pseudo_likelihood",
    "network_score",
    "potts_maximum_likelihood",
    "potts_pseudo_likelihood",
    "read_bif",
    "read_net",
    "read_uai",
    "read_uai_evidence",
    "read_xmlbif",
    "select_ising_graph",
    "select_mrf_graph",
    "select_network",
    "select_potts_graph",
    "write_bif",
    "write_uai",
]
publish(__name__)
