"""Discrete graphical models: exact, sampled and variational inference, learning, and file formats."""

from statblitz._storage import publish
from statblitz.graphical._bayesian_network import BayesianNetwork
from statblitz.graphical._bif import read_bif, write_bif
from statblitz.graphical._hugin import read_net
from statblitz.graphical._junction_tree import BatchPosteriors, Explanation, JunctionTree
from statblitz.graphical._likelihood import ising_maximum_likelihood, ising_posterior
from statblitz.graphical._model import Approximation, MarkovRandomField
from statblitz.graphical._pairwise import IsingModel, PottsModel, grid_edges
from statblitz.graphical._pseudo_likelihood import GraphSelection, ising_pseudo_likelihood, select_ising_graph
from statblitz.graphical._sampling import DiscreteSamples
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
    "PottsModel",
    "grid_edges",
    "ising_maximum_likelihood",
    "ising_posterior",
    "ising_pseudo_likelihood",
    "read_bif",
    "read_net",
    "read_uai",
    "read_uai_evidence",
    "read_xmlbif",
    "select_ising_graph",
    "write_bif",
    "write_uai",
]
publish(__name__)
