"""Saving, loading and exporting a fitted model."""

import tempfile
from pathlib import Path

import statblitz
from statblitz import forest

from .workloads import forest as workloads


class Forest:
    def setup(self):
        X, y, _, _ = workloads.regression(n_rows=20_000)
        self.model = forest.RandomForestRegressor(20, min_samples_leaf=2, random_state=0).fit(X, y)
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name) / "forest.zip"
        statblitz.save(self.model, self.path)

    def teardown(self):
        self.folder.cleanup()

    def time_save(self):
        statblitz.save(self.model, self.path)

    def time_load(self):
        statblitz.load(self.path)

    peakmem_load = time_load

    def time_to_onnx(self):
        statblitz.to_onnx(self.model)

    def time_to_sklearn(self):
        statblitz.to_sklearn(self.model)

    def track_file_bytes(self):
        return self.path.stat().st_size

    track_file_bytes.unit = "bytes"
