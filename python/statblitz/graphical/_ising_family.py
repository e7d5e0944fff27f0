"""An Ising model as an exponential family: the data, the parameters and their sufficient statistics."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from statblitz._base.parameters import check_bool
from statblitz._base.typing import FloatArray, IntArray, MatrixLike
from statblitz._input import check_matrix
from statblitz.graphical._domain import Domain
from statblitz.graphical._pairwise import IsingModel, PottsModel
from statblitz.graphical._samples import Samples, read_edges


@dataclass(frozen=True)
class IsingFamily:
    """The parameters are the fields followed by the couplings; if ``tied``, one of each."""

    spins: FloatArray  # (samples, variables)
    edges: IntArray
    tied: bool

    @classmethod
    def check(cls, samples: MatrixLike, edges: ArrayLike | None, tied: bool = False) -> "IsingFamily":
        spins = check_matrix(samples, "samples").astype(np.float64)
        if len(wrong := np.argwhere(np.abs(spins) != 1)):
            row, column = wrong[0]
            raise ValueError(
                f"samples must hold only -1 and 1, but row {row}, column {column} is {spins[row, column]:g}. "
                "For zeros and ones, pass 2 * samples - 1."
            )
        return cls(spins, read_edges(edges, spins.shape[1]), check_bool("tied", tied))

    @property
    def n_fields(self) -> int:
        return 1 if self.tied else self.spins.shape[1]

    @property
    def n_parameters(self) -> int:
        return 2 if self.tied else self.spins.shape[1] + len(self.edges)

    def names(self) -> list[str]:
        if self.tied:
            return ["field", "coupling"]
        return [
            *(f"field[{i}]" for i in range(self.n_fields)),
            *(f"coupling[{i},{j}]" for i, j in self.edges),
        ]

    def unpack(self, theta: FloatArray) -> tuple[FloatArray, FloatArray]:
        fields, couplings = theta[: self.n_fields], theta[self.n_fields :]
        return np.broadcast_to(fields, self.spins.shape[1]), np.broadcast_to(couplings, len(self.edges))

    def pack(self, by_variable: FloatArray, by_edge: FloatArray) -> FloatArray:
        """Sums terms, along the last axis, into the parameters that they belong to."""
        parts = [part.sum(axis=-1, keepdims=True) if self.tied else part for part in (by_variable, by_edge)]
        return np.concatenate(parts, axis=-1, dtype=np.float64)

    def model(self, theta: FloatArray) -> IsingModel:
        fields, couplings = self.unpack(theta)
        return IsingModel(fields, self.edges, couplings)

    def potts_samples(self) -> Samples:
        """An Ising model is a Potts model of two states."""
        p = self.spins.shape[1]
        return Samples(Domain(range(p), [range(2)] * p), np.ascontiguousarray(self.spins.T > 0, np.int32))

    def of_potts(self, model: PottsModel) -> FloatArray:
        """The parameters of the same distribution."""
        fields = np.diff(model.fields)[: self.n_fields, 0]
        return np.r_[fields, np.resize(model.couplings, self.n_parameters - self.n_fields)] / 2

    def statistics(self, spins: FloatArray | IntArray) -> FloatArray:
        """The sufficient statistics of each row."""
        return self.pack(spins, spins[..., self.edges[:, 0]] * spins[..., self.edges[:, 1]])  # type: ignore[arg-type]

    def edge_products(self, left: FloatArray, right: FloatArray) -> FloatArray:
        """For each edge (i, j), the sum over rows of ``left[i] right[j] + left[j] right[i]``."""
        i, j = self.edges.T
        if self._is_dense():
            products = left.T @ right
            return products[i, j] + products[j, i]
        return np.einsum("ne,ne->e", left[:, i], right[:, j]) + np.einsum("ne,ne->e", left[:, j], right[:, i])

    def total_statistics(self, spins: FloatArray) -> FloatArray:
        return self.pack(spins.sum(axis=0), self.edge_products(spins, spins) / 2)

    def local_fields(self, theta: FloatArray) -> FloatArray:
        """What each spin of each sample feels from its field and its neighbours."""
        (fields, couplings), p = self.unpack(theta), self.spins.shape[1]
        upper = sp.coo_array((couplings, tuple(self.edges.T)), shape=(p, p))
        matrix = upper.toarray() if self._is_dense() else upper.tocsr()
        return self.spins @ (matrix + matrix.T) + fields

    def _is_dense(self) -> bool:
        return bool(self.spins.shape[1] ** 2 <= 100 * len(self.edges))
