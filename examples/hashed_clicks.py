"""Six ways to fit one degree-2 logistic regression to a click log.

Direct indexing and a dictionary are exact; Cantor, Murmur and FNV hash the pairs into a fixed table; the last
row writes the hashed expansion out and hands it to scikit-learn's dual solver. The log is simulated unless
you name a CSV file, whose columns are all read as categories.

With ``--stream 40000000`` it instead writes that many simulated rows to Parquet, and learns from them in one
pass for each hash and table size. ``--vowpal-wabbit`` adds that library, which must be installed.
"""

import argparse
import multiprocessing
import pickle
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, log_loss
from sklearn.pipeline import make_pipeline

from statblitz.hashing import FeatureHasher, HashedLogisticRegression, collision_report


def simulated_log(n_rows, n_fields=12):
    rng = np.random.default_rng(0)
    levels = (np.geomspace(5, 1000, n_fields) ** rng.random((n_rows, n_fields))).astype(int)
    single, left, right = rng.normal(size=(3, n_fields, 1000))[:, np.arange(n_fields), levels]
    odds = (single.sum(axis=1) + 2 * (left[:, 1:] * right[:, :-1]).sum(axis=1)) / np.sqrt(n_fields)
    table = pd.DataFrame(levels).add_prefix("field").astype(str)
    return table, rng.logistic(size=n_rows) < odds - odds.mean() - 1.5


def models(n_features, C):
    for scheme in ("direct", "dictionary", "cantor", "murmur3", "fnv1a"):
        model = HashedLogisticRegression(
            n_features, interactions="all", hash=scheme, solver="dual", C=C, random_state=0
        )
        yield scheme, make_pipeline(model)
    solver = LogisticRegression(solver="liblinear", dual=True, C=C, tol=1e-2, max_iter=1000, random_state=0)
    yield "written out", make_pipeline(FeatureHasher(n_features, interactions="all"), solver)


def large_log(n_rows, seed, n_fields=10, n_levels=100_000):
    """In parts of a million rows. Each level has an effect, and so has each pair in neighbouring fields."""
    effects = np.random.default_rng(0).normal(size=(3, n_fields, n_levels)).astype(np.float32)
    sizes, rng = np.geomspace(10, n_levels, n_fields, dtype=np.float32), np.random.default_rng(seed)
    names = [
        pa.array([f"{j}_{k * 0x9E3779B1 % 2**24:06x}" for k in range(n_levels)]) for j in range(n_fields)
    ]
    for start in range(0, n_rows, 10**6):
        count, odds, before, columns = min(10**6, n_rows - start), 0, 0, {}
        for j in range(n_fields):
            levels = (sizes[j] ** rng.random(count, np.float32)).astype(np.int32) - 1
            single, left, right = effects[:, j].take(levels, axis=1)
            odds, before = odds + single + left * before, right
            columns[f"field{j}"] = names[j].take(levels)
        yield pa.table({"click": rng.logistic(size=count) < odds / np.sqrt(n_fields) - 1.5, **columns})


def write_logs(folder, n_rows, as_text):
    for name, tables in [("train", large_log(n_rows, 1)), ("test", large_log(min(n_rows, 200_000), 2))]:
        writer = None
        with open(folder / f"{name}.vw", "wb") as lines:
            for table in tables:
                writer = writer or parquet.ParquetWriter(folder / f"{name}.parquet", table.schema)
                writer.write_table(table, row_group_size=250_000)
                if as_text:
                    labels = pa.array(["-1", "1"]).take(table["click"].cast("int8"))
                    table = table.set_column(0, "label", labels).add_column(
                        1, "space", pa.repeat("|a", len(table))
                    )
                    csv.write_csv(
                        table,
                        lines,
                        csv.WriteOptions(include_header=False, delimiter=" ", quoting_style="none"),
                    )
        writer.close()


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e6 / 1024
    )


def stream(folder, hash, bits):
    """Seconds; the peak memory after each batch; the progressive loss; the log odds of the test rows."""
    start, peaks = time.perf_counter(), []

    def batches():
        for batch in parquet.ParquetFile(folder / "train.parquet", pre_buffer=False).iter_batches(
            use_threads=False
        ):
            yield batch
            peaks.append(peak_megabytes())

    model = HashedLogisticRegression(2**bits, interactions="all", hash=hash).fit(batches(), "click")
    seconds = time.perf_counter() - start
    return (
        seconds,
        peaks,
        model.progressive_loss_,
        model.decision_function(parquet.read_table(folder / "test.parquet")),
    )


def stream_to_vowpal_wabbit(folder, _, bits):
    from vowpalwabbit import Workspace

    start = time.perf_counter()
    model = Workspace(
        arg_list=[
            "-d",
            str(folder / "train.vw"),
            *f"-b {bits} -q aa --loss_function logistic --quiet".split(),
        ]
    )
    seconds, peak = time.perf_counter() - start, peak_megabytes()
    loss = model.get_sum_loss() / model.get_weighted_examples()
    with open(folder / "test.vw") as lines:
        return (
            seconds,
            [np.nan, peak],
            loss,
            [model.predict(line[line.index("|") :].strip()) for line in lines],
        )


def compare_streams(n_rows, all_bits, with_peer):
    runs = [(stream, name) for name in ("murmur3", "fnv1a", "cantor")]
    runs += [(stream_to_vowpal_wabbit, "Vowpal Wabbit")] * with_peer
    # Each step has a process of its own, so that the peak memory is its own.
    with (
        tempfile.TemporaryDirectory() as name,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        folder = Path(name)
        pool.apply(write_logs, (folder, n_rows, with_peer))
        clicks = parquet.read_table(folder / "test.parquet", columns=["click"])["click"].to_numpy()
        print(f"{'':14} bits  seconds  MB, a tenth  MB, all  progressive  held out")
        for bits in all_bits:
            for run, label in runs:
                seconds, peaks, progressive, odds = pool.apply(run, (folder, label, bits))
                held_out = np.logaddexp(0, np.where(clicks, -1, 1) * odds).mean()
                memory = f"{peaks[len(peaks) // 10]:13.0f}{peaks[-1]:9.0f}"
                print(
                    f"{label:14}{bits:5}{seconds:9.1f}{memory}{progressive:13.4f}{held_out:10.4f}", flush=True
                )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--csv")
    parser.add_argument("--target", default="click")
    parser.add_argument("--drop", nargs="*", default=[], help="columns to leave out")
    parser.add_argument("--bits", type=int, nargs="+", default=[22], help="of the table's size")
    parser.add_argument("--stream", type=int, metavar="ROWS")
    parser.add_argument("--vowpal-wabbit", action="store_true")
    parser.add_argument("-C", type=float, default=0.01)
    options = parser.parse_args()
    if options.stream:
        return compare_streams(options.stream, options.bits, options.vowpal_wabbit)
    if options.csv:
        X = pd.read_csv(options.csv, dtype="category").drop(columns=options.drop)
        y = X.pop(options.target)
    else:
        X, y = simulated_log(500 if options.quick else 50_000)
    cut = len(X) * 3 // 4

    print(f"{'':12}{'model, MB':>10}{'seconds':>9}{'epochs':>8}{'accuracy':>10}{'log loss':>10}")
    for name, model in models(2 ** options.bits[0], options.C):
        start = time.perf_counter()
        try:
            model.fit(X[:cut], y[:cut])
        except MemoryError as error:
            print(f"{name:12}{error}")
            continue
        seconds = time.perf_counter() - start
        accuracy, loss = (
            accuracy_score(y[cut:], model.predict(X[cut:])),
            log_loss(y[cut:], model.predict_proba(X[cut:])),
        )
        megabytes, epochs = len(pickle.dumps(model)) / 1e6, np.max(model[-1].n_iter_)
        print(f"{name:12}{megabytes:10.1f}{seconds:9.3f}{epochs:8}{accuracy:10.4f}{loss:10.4f}")
    print(f"\n{collision_report(X[:5000], interactions='all', random_state=0).summary()}")


if __name__ == "__main__":
    main()
