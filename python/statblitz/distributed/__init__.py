"""Fits, predictions and tests on Dask arrays and data frames. They need the ``dask`` extra."""

from statblitz._storage import publish
from statblitz.distributed import _merged_causal_forest  # noqa: F401  (so that it loads without Dask)
from statblitz.distributed._api import fit, hsic_test, mmd_test, predict

__all__ = ["fit", "hsic_test", "mmd_test", "predict"]
publish(__name__)
