"""Fits five models to Parquet data four times the workers' memory, and again in one process.

Usage: python -m asv_bench.out_of_core [--worker-mb 500]
"""

import argparse
import pickle
import tempfile
import time
from pathlib import Path
from unittest import mock

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.distributed import Client, LocalCluster
from sklearn.base import clone

from statblitz import distributed
from statblitz.cluster import KMeans
from statblitz.distributed._partitions import Partitions
from statblitz.linear import Lasso, LinearRegression, LogisticRegression
from statblitz.manifold import PCA

N_WORKERS, N_COLUMNS, ROWS_IN_FILE, N_CLUSTERS = 2, 32, 60_000, 50


def write_files(folder, n_bytes):
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(N_CLUSTERS, N_COLUMNS))
    for number in range(-(-n_bytes // (8 * N_COLUMNS * ROWS_IN_FILE))):
        X = centers[rng.integers(N_CLUSTERS, size=ROWS_IN_FILE)] + rng.normal(size=(ROWS_IN_FILE, N_COLUMNS))
        frame = pd.DataFrame(X).add_prefix("x").assign(y=X[:, :5].sum(axis=1) + rng.normal(size=ROWS_IN_FILE))
        frame.to_parquet(Path(folder) / f"{number:05}.parquet", compression=None, use_dictionary=False)
    return X[:N_CLUSTERS]


def read_files(folder):
    paths = sorted(Path(folder).iterdir())
    X, y = np.empty((len(paths), ROWS_IN_FILE, N_COLUMNS)), np.empty((len(paths), ROWS_IN_FILE))
    for number, frame in enumerate(map(pd.read_parquet, paths)):
        y[number], X[number] = frame.pop("y"), frame
    return X.reshape(-1, N_COLUMNS), y.ravel()


def timed(call, *arguments):
    start = time.perf_counter()
    return call(*arguments), time.perf_counter() - start


def watched(model, *data):
    """The fit, its seconds, and for each round the bytes sent out and those of one partition's answer."""
    rounds, reduce = [], Partitions.reduce

    def counted(self, function, merge, *arguments):
        result = reduce(self, function, merge, *arguments)
        rounds.append([len(pickle.dumps(value)) for value in (arguments, result)])
        return result

    with mock.patch.object(Partitions, "reduce", counted):
        return *timed(distributed.fit, model, *data), np.array(rounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worker-mb", type=int, default=500)
    limit, columns = parser.parse_args().worker_mb * 10**6, [f"x{j}" for j in range(N_COLUMNS)]
    options = {
        "threads_per_worker": 1,
        "memory_limit": limit,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with tempfile.TemporaryDirectory() as folder:
        kmeans = KMeans(N_CLUSTERS, init=write_files(folder, 4 * N_WORKERS * limit), max_iter=3, tol=0)
        with LocalCluster(n_workers=N_WORKERS, **options) as cluster, Client(cluster) as client:
            frame = dd.read_parquet(folder)
            distributed.fit(Lasso(), frame.partitions[:8], "y")  # the workers import the library
            workers = set(client.nthreads())
            spread = [
                watched(kmeans, frame[columns]),
                watched(PCA(5), frame[columns]),
                watched(Lasso(0.01), frame, "y"),
                watched(LinearRegression(), frame, "y"),
                watched(LogisticRegression(tol=1e-8), frame.assign(y=frame["y"] > 0), "y"),
            ]
            assert set(client.nthreads()) == workers, "a worker ran out of memory"
        (X, y), reading = timed(read_files, folder)
    print(
        f"{X.size * 8 / 1e9:.1f} GB in {frame.npartitions} files; one process reads them in {reading:.1f} s"
    )
    print("| Method | Rounds | Out, kB | Back, kB | Dask, s | Fit in memory, s | Ratio | Difference |")
    for model, seconds, rounds in spread:
        name = next(name for name in ("cluster_centers_", "components_", "coef_") if hasattr(model, name))
        alone, fitting = timed(clone(model).fit, X, y > 0 if hasattr(model, "classes_") else y)
        difference = np.abs(getattr(model, name) - getattr(alone, name)).max()
        traffic = " | ".join(f"{size / 1e3:.0f}" for size in rounds.sum(axis=0))
        times = f"{seconds:.0f} | {fitting:.1f} | {seconds / (reading + fitting):.1f}"
        print(f"| `{type(model).__name__}` | {len(rounds)} | {traffic} | {times} | {difference:.0e} |")


if __name__ == "__main__":
    main()
