"""Structured prediction: CRFs, SVMs and perceptrons over chains, trees, graphs and your own models."""

from statblitz._storage import publish
from statblitz.structured._crf import CRF, ChainCRF
from statblitz.structured._custom import StructuredModel
from statblitz.structured._margins import margin_complexity, margin_loss
from statblitz.structured._metrics import chunk_f1, token_accuracy
from statblitz.structured._models import ChainModel, GraphModel, MulticlassModel, TreeModel
from statblitz.structured._perceptron import StructuredPerceptron
from statblitz.structured._svm import StructuredSVM

__all__ = [
    "CRF",
    "ChainCRF",
    "ChainModel",
    "GraphModel",
    "MulticlassModel",
    "StructuredModel",
    "StructuredPerceptron",
    "StructuredSVM",
    "TreeModel",
    "chunk_f1",
    "margin_complexity",
    "margin_loss",
    "token_accuracy",
]
publish(__name__)
