"""Times k-means on 1M x 768 float32 with k = 16,384, and reports the memory that it takes beyond X (Linux).

Arguments pick from the methods: ``python -m asv_bench.large_kmeans hierarchical balanced flat``.
"""

import re
import sys
import time
from pathlib import Path

from asv_bench.benchmarks.workloads.cluster import topics
from statblitz.cluster import HierarchicalKMeans, KMeans

K = 16_384
METHODS = {
    "hierarchical": lambda: HierarchicalKMeans(K, random_state=0),
    "balanced": lambda: HierarchicalKMeans(K, balanced=True, random_state=0),
    "flat": lambda: KMeans(K, max_iter=10, tol=0, random_state=0),
}


def gigabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e9


def main() -> None:
    X = topics(1_000_000, 768, 40_000, seed=0)
    for name in sys.argv[1:] or METHODS:
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before, start = gigabytes("VmRSS"), time.perf_counter()
        inertia = METHODS[name]().fit(X).inertia_
        seconds, extra = time.perf_counter() - start, gigabytes("VmHWM") - before
        print(
            f"{name}: {seconds:.1f} s, {extra:.2f} GB beyond X's {X.nbytes / 1e9:.2f}, inertia {inertia:,.0f}"
        )


if __name__ == "__main__":
    main()
