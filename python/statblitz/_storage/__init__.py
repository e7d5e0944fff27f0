"""Stored models: the names of classes, pickles, migrations, and the files of `save` and `load`."""

from statblitz._storage.pickles import FORMAT_VERSION, Versioned, reconstruct, stored

__all__ = ["FORMAT_VERSION", "Versioned", "reconstruct", "stored"]
