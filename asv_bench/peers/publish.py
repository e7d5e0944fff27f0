"""Writes the recorded races into the table of docs/performance.md, and draws the README's chart."""

import importlib.metadata
import platform
import re
import sys
import tomllib
from pathlib import Path

import matplotlib.pyplot as plt

from asv_bench.peers import record
from asv_bench.peers.variation import Variation
from statblitz._runtime.context import simd_level

DOCS = Path(__file__).parents[2] / "docs"
WORK: dict[str, str] = tomllib.loads(Path(__file__).with_name("work.toml").read_text())
HEADLINES = {
    "lasso-wide": "Lasso path, wide",
    "lasso-tall": "Lasso path, tall",
    "lasso-sparse": "Lasso path, sparse",
    "best-subset": "Best subset",
    "kmeans-low": "k-means, 8 columns",
    "kmeans-high": "k-means, 128 columns",
    "kmeans-seeding": "k-means++ seeding",
    "forest-classify": "Random forest, fit",
    "forest-predict": "Random forest, predict",
    "gram-rbf": "RBF Gram matrix",
    "hsic-permutation": "HSIC test",
    "mmd-permutation": "MMD test",
    "hash-strings": "Hashing strings",
    "hashed-pairs": "Hashed pairs",
    "gibbs-ising": "Gibbs sampling",
    "metropolis": "Metropolis",
    "junction-tree": "Junction tree",
    "logistic-l2": "Logistic regression",
    "mm-regression": "MM regression",
    "isomap-roll": "Isomap",
    "kernel-pca-roll": "Kernel PCA",
    "spline-gcv": "Smoothing spline",
    "causal-forest": "Causal forest",
    "mixed-logit": "Mixed logit",
    "crf-chunking": "Chain CRF",
}


def shown_ratio(ratio: float) -> str:
    return f"{ratio:,.{(ratio < 1.5) + (ratio < 10)}f}x"


def row(outcome: record.Outcome) -> str:
    peers = sorted(outcome.seconds.keys() - {"statblitz"}, key=outcome.seconds.__getitem__)[:3]
    ratio, excess = shown_ratio(outcome.ratio), outcome.excess_loss
    cells = [
        outcome.race,
        WORK[outcome.race],
        f"{outcome.seconds['statblitz']:.3g}",
        ", ".join(f"{peer.replace(',', '')} {outcome.seconds[peer]:.3g}" for peer in peers),
        f"**{ratio}**" if outcome.ratio < 1 else ratio,
        "equal" if abs(excess) < 1e-9 else f"{excess:+.2g}",
    ]
    return f"| {' | '.join(cells)} |\n"


def write_table(recorded: dict[str, record.Outcome]) -> None:
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in ("numpy", "scikit-learn"))
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    machine = f"{processor[1] if processor else platform.machine()} ({simd_level()})"
    table = (
        f"Measured on two cores of {machine}, with Python {platform.python_version()}, {versions}.\n\n"
        "| Race | Work | statblitz, s | Peers, s | Ratio | Quality |\n|---|---|---|---|---|---|\n"
        + "".join(row(recorded[name]) for name in WORK)
    )
    page = DOCS / "performance.md"
    page.write_text(re.sub(r"Measured on two cores.*\n\n(\|.*\n)+", lambda _: table, page.read_text()))


def draw_chart(recorded: dict[str, record.Outcome]) -> None:
    outcomes = [recorded[name] for name in HEADLINES]
    ratios = [outcome.ratio for outcome in outcomes]
    figure, ax = plt.subplots(figsize=(8, 6.5), layout="constrained")
    bars = ax.barh(list(HEADLINES.values()), [ratio - 1 for ratio in ratios], left=1, color="#2a6f97")
    labels = [f"{shown_ratio(o.ratio)} {o.rival.split(',')[0]}" for o in outcomes]
    ax.bar_label(bars, labels, padding=4, fontsize=9)
    ax.set(xscale="log", xlim=(min(1, *ratios), 5 * max(ratios)), ylim=(len(ratios) - 0.4, -0.6))
    ax.set_xlabel("Time of the fastest Python peer over that of statblitz, on two cores (log scale)")
    ax.xaxis.set_major_formatter("{x:g}x")
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "images/race.png", dpi=100)


def main() -> None:
    recorded = record.latest(Variation())
    if missing := [name for name in WORK if name not in recorded]:
        sys.exit(f'Run these races first: make race ARGS="{" ".join(missing)}"')
    write_table(recorded)
    draw_chart(recorded)


if __name__ == "__main__":
    main()
