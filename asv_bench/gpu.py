"""Races the GPU path against tiled PyTorch on the same card, and against our own CPU path: `make race-gpu`.

PyTorch gets the quickest of several tile sizes. A time is the median of some runs after one that compiles.
"""

import os
import statistics
import time

import numpy as np
import torch

from statblitz.cluster import KMeans
from statblitz.kernels import KernelRidge, gram, hsic, hsic_test, mmd_test
from statblitz.manifold import KernelPCA

GAMMA = 1 / 32


def timed(call, repeats=5):
    """The seconds and the result."""
    seconds = []
    for _ in range(repeats + 1):
        torch.cuda.synchronize()
        start, result = time.perf_counter(), call()
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:]), result


def quickest(call, sizes):
    return min((timed(lambda size=size: call(size)) for size in sizes), key=lambda run: run[0])


def normal(n, d, dtype, seed=0):
    return torch.randn(n, d, dtype=dtype, device="cuda", generator=torch.Generator("cuda").manual_seed(seed))


def paired(n, d, dtype):
    x = normal(n, d, dtype)
    return x, 0.3 * x**2 + normal(n, d, dtype, seed=1)


def torch_hsic(x, y, gamma, side):
    """One triangle of tiles, each exponent from a single product, and float64 sums across tiles."""
    n, factors = len(x), []
    for points in x, y:
        scaled = (points - points.mean(0)) * (2 * gamma) ** 0.5
        half, one = -scaled.square().sum(1, keepdim=True) / 2, torch.ones_like(scaled[:, :1])
        factors.append((torch.cat([scaled, half, one], 1), torch.cat([scaled, one, half], 1)))
    margins, total = (
        torch.zeros(2, n, dtype=torch.float64, device="cuda"),
        x.new_zeros((), dtype=torch.float64),
    )
    for top in range(0, n, side):
        for left in range(0, top + 1, side):
            rows, columns = slice(top, top + side), slice(left, left + side)
            tiles = [(a[rows] @ b[columns].T).exp_() for a, b in factors]
            total.add_(torch.dot(*(tile.view(-1) for tile in tiles)), alpha=1 if top == left else 2)
            for margin, tile in zip(margins, tiles, strict=True):
                margin[rows] += tile.sum(1)
                if top != left:
                    margin[columns] += tile.sum(0)
    return float(total - 2 / n * margins[0] @ margins[1] + margins.sum(1).prod() / n**2) / (n - 1) ** 2


def torch_lloyd_step(X, centers, rows):
    norms = centers.square().sum(1)
    labels = torch.cat([torch.addmm(norms, part, centers.T, alpha=-2).argmin(1) for part in X.split(rows)])
    sums = torch.zeros_like(centers).index_add_(0, labels, X)
    return labels, sums / torch.bincount(labels, minlength=len(centers)).clamp(min=1)[:, None]


def row(name, dtype, ours, theirs=None, note=""):
    peer = f"{theirs:.3g} s | {theirs / ours:.1f}x" if theirs else " | "
    print(f"| {name} | {str(dtype).removeprefix('torch.')} | {ours:.3g} s | {peer} | {note} |", flush=True)


def race_hsic(n, d, dtype):
    (x, y), gamma = paired(n, d, dtype), GAMMA * 8 / d
    exact = hsic(x.double(), y.double(), gamma=gamma)
    ours, found = timed(lambda: hsic(x, y, gamma=gamma))
    theirs, other = quickest(lambda side: torch_hsic(x, y, gamma, side), [4096, 8192, 16_384])
    note = f"off our float64 by {abs(found / exact - 1):.0e}, and {abs(other / exact - 1):.0e}"
    row(f"HSIC, {n:,} rows, {d} + {d} columns", dtype, ours, theirs, note)


def race_lloyd(n, d, k, dtype):
    X = normal(n, d, dtype)
    start = X[:k].clone()
    (one, _), (many, model) = (
        timed(lambda steps=steps: KMeans(k, init=start, max_iter=steps, tol=0).fit(X)) for steps in (1, 21)
    )
    centers, exact = torch.as_tensor(model.cluster_centers_, device="cuda"), model.predict(X)
    for precision in ["highest", "high"][: 1 + (dtype == torch.float32)]:
        torch.set_float32_matmul_precision(precision)
        theirs, (labels, _) = quickest(lambda rows: torch_lloyd_step(X, centers, rows), [2**13, 2**16, 2**20])
        note = f"{int((labels != exact).sum()):,} labels differ" + ", with TF32" * (precision == "high")
        row(f"Lloyd step, {n:,} x {d}, k = {k:,}", dtype, (many - one) / (model.n_iter_ - 1), theirs, note)
    torch.set_float32_matmul_precision("highest")


def race_cpu():
    """From NumPy arrays to NumPy arrays, so the transfers count."""
    random = np.random.default_rng(0)
    (x, y), X = random.normal(size=(2, 200_000, 8)), random.standard_normal((1_000_000, 32), np.float32)
    X += 5 * X[random.integers(30, size=len(X))]
    permuted, target = {"n_permutations": 999, "random_state": 0}, np.sin(x[:, 0]) + x[:, 1] * x[:, 2]
    jobs = {
        "`hsic`, 200,000 rows": lambda d: hsic(x, y, device=d),
        "`hsic_test`, 999 permutations of 10,000 rows": lambda d: hsic_test(
            x[:10_000], y[:10_000], **permuted, device=d
        ),
        "`hsic_test`, 999 permutations of 300 rows": lambda d: hsic_test(
            x[:300], y[:300], **permuted, device=d
        ),
        "`mmd_test`, 999 permutations of 40,000 rows": lambda d: mmd_test(
            x[:20_000], y[:20_000], **permuted, device=d
        ),
        "`gram`, 10,000 rows": lambda d: gram(x[:10_000], device=d),
        "`KernelRidge`, 50,000 rows": lambda d: KernelRidge(kernel="rbf", device=d).fit(
            x[:50_000], target[:50_000]
        ),
        "`KernelPCA`, 5 components of 40,000 rows": lambda d: KernelPCA(
            5, kernel="rbf", random_state=0, device=d
        ).fit(x[:40_000]),
        "`KMeans`, 1,000,000 x 32, k = 1,024, 30 steps": lambda d: KMeans(
            1024, max_iter=30, random_state=0, device=d
        ).fit(X),
    }
    print(f"\n| Job | GPU | {os.cpu_count()} CPU cores | Ratio |\n|---|---|---|---|")
    for name, job in jobs.items():
        gpu, cpu = (timed(lambda job=job, device=device: job(device), 1)[0] for device in ("cuda", "cpu"))
        print(f"| {name} | {gpu:.2g} s | {cpu:.2g} s | {cpu / gpu:.2g}x |", flush=True)


def main():
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    print("| Job | Data | statblitz | PyTorch | Ratio | Agreement |\n|---|---|---|---|---|---|")
    for dtype in torch.float32, torch.float64:
        race_hsic(200_000, 8, dtype)
        race_hsic(50_000, 768, dtype)
        race_lloyd(5_000_000, 32, 1024, dtype)
        race_lloyd(500_000, 768, 1024, dtype)
        x, y = paired(1_000_000, 8, dtype)
        row("HSIC, 1,000,000 rows, default kernel", dtype, timed(lambda x=x, y=y: hsic(x, y), 1)[0])
        X = normal(5_000_000, 32, dtype)
        seconds, model = timed(lambda X=X: KMeans(1024, random_state=0).fit(X), 1)
        row("KMeans, 5,000,000 x 32, k = 1,024", dtype, seconds, note=f"seeding and {model.n_iter_} steps")
    race_cpu()


if __name__ == "__main__":
    main()
