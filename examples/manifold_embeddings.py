"""Six embeddings of a Swiss roll, coloured by the position along it.

PCA and kernel PCA see straight distances, so the roll stays curled. The graph methods follow the sheet.
"""

import argparse

import matplotlib.pyplot as plt
from sklearn.datasets import make_swiss_roll

from statblitz import manifold

METHODS = {
    "PCA": manifold.PCA(2),
    "KernelPCA": manifold.KernelPCA(2, kernel="rbf", gamma=0.01),
    "Isomap": manifold.Isomap(n_neighbors=10),
    "LocallyLinearEmbedding": manifold.LocallyLinearEmbedding(n_neighbors=12),
    "SpectralEmbedding": manifold.SpectralEmbedding(n_neighbors=12),
    "DiffusionMap": manifold.DiffusionMap(alpha=1, t=10),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer points")
    X, position = make_swiss_roll(200 if parser.parse_args().quick else 2000, random_state=0)
    figure, axes = plt.subplots(2, 3, figsize=(9, 5), layout="constrained")
    for ax, (name, method) in zip(axes.flat, METHODS.items(), strict=True):
        ax.scatter(*method.set_params(random_state=0).fit_transform(X).T, c=position, s=4, linewidths=0)
        ax.set(title=name, xticks=[], yticks=[])
    figure.savefig("manifold_embeddings.png", dpi=80)
    print("Saved manifold_embeddings.png")


if __name__ == "__main__":
    main()
