"""Stored models: the names of classes, pickles, migrations, and the files of `save` and `load`."""

from statblitz._storage.files import load, save
from statblitz._storage.names import publish
from statblitz._storage.pickles import FORMAT_VERSION, Versioned, reconstruct, stored
from statblitz._storage.training_data import TrainingData

__all__ = ["FORMAT_VERSION", "TrainingData", "Versioned", "load", "publish", "reconstruct", "save", "stored"]
