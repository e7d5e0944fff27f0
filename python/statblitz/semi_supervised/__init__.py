"""Learning from a few labels and many unlabelled rows, through a graph of the rows."""

from statblitz._storage import publish
from statblitz.semi_supervised._propagation import LabelPropagation, LabelSpreading
from statblitz.semi_supervised._regression import LaplacianRegression
from statblitz.semi_supervised._search import TransductiveSearchCV
from statblitz.semi_supervised._spectra import graph_kernel

__all__ = [
    "LabelPropagation",
    "LabelSpreading",
    "LaplacianRegression",
    "TransductiveSearchCV",
    "graph_kernel",
]
publish(__name__)
