"""Ising and Potts models."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from statblitz._base.parameters import check_bool, check_int
from statblitz._base.typing import FloatArray, IntArray
from statblitz._geometry.edges import check_edges
from statblitz._input import check_matrix, check_vector
from statblitz._runtime.memory import require_memory
from statblitz.graphical._domain import MAX_STATES, Domain
from statblitz.graphical._factors import Factors
from statblitz.graphical._model import MarkovRandomField


def grid_edges(n_rows: int, n_columns: int, *, periodic: bool = False) -> IntArray:
    """The edges between neighbours on a grid whose sites are numbered row by row.

    ``periodic`` closes each side of three or more sites into a ring.

    Examples
    --------
    >>> from statblitz.graphical import grid_edges
    >>> grid_edges(2, 2).tolist()
    [[0, 1], [2, 3], [0, 2], [1, 3]]
    """
    n_rows = check_int("n_rows", n_rows, 1, MAX_STATES)
    sites = np.arange(n_rows * check_int("n_columns", n_columns, 1, MAX_STATES // n_rows)).reshape(n_rows, -1)
    parts = []
    for axis in (1, 0):
        pairs = np.stack([sites, np.roll(sites, -1, axis)], axis=-1)
        wraps = check_bool("periodic", periodic) and sites.shape[axis] > 2
        parts.append((pairs if wraps else np.delete(pairs, -1, axis)).reshape(-1, 2))
    return np.concatenate(parts)


def _read_only(array: Any) -> Any:
    view = array.view()
    view.flags.writeable = False
    return view


class _PairwiseModel(MarkovRandomField):
    def __init__(self, fields: FloatArray, edges: ArrayLike, couplings: ArrayLike) -> None:
        if len(fields) == 0:
            raise ValueError("fields must have an entry for each variable, and there must be at least one.")
        self._fields, self._edges = fields.astype(np.float64), check_edges(edges, len(fields))
        per_edge = np.full(len(self._edges), couplings) if np.ndim(couplings) == 0 else couplings
        self._couplings = check_vector(per_edge, "couplings", len(self._edges)).copy()

    @property
    def fields(self) -> FloatArray:
        return _read_only(self._fields)

    @property
    def edges(self) -> IntArray:
        return _read_only(self._edges)

    @property
    def couplings(self) -> FloatArray:
        return _read_only(self._couplings)


class IsingModel(_PairwiseModel):
    """Spins s in {-1, +1} with ``p(s)`` proportional to ``exp(sum_i h_i s_i + sum_(i,j) J_ij s_i s_j)``.

    It is a :class:`MarkovRandomField` whose variables are numbered from 0 and whose states are -1 and 1.

    Parameters
    ----------
    fields : array of shape (n_variables,)
    edges : array of shape (n_edges, 2)
        List each pair once; the couplings of a repeated pair add up.
    couplings : float or array of shape (n_edges,)

    Examples
    --------
    >>> from statblitz.graphical import IsingModel
    >>> spins = IsingModel([0, 0], [(0, 1)], 0.55).gibbs(n_draws=10_000, random_state=0).draws
    >>> print(spins.prod(axis=2).mean().round(1))  # tanh(0.55)
    0.5
    """

    def __init__(self, fields: ArrayLike, edges: ArrayLike, couplings: ArrayLike) -> None:
        super().__init__(check_vector(fields, "fields"), edges, couplings)
        self._domain = Domain(range(len(self._fields)), [(-1, 1)] * len(self._fields))
        unary, tables = np.outer(self._fields, [-1, 1]), np.outer(self._couplings, [1, -1, -1, 1])
        self._factors = Factors.pairwise(unary, self._edges, tables, np.arange(len(tables)))

    def _recode(self, draws: Any) -> None:
        draws += draws
        draws -= 1


class PottsModel(_PairwiseModel):
    """States 0 .. q - 1 with ``p(s)`` proportional to ``exp(sum_i h_i(s_i) + sum_(i,j) J_ij [s_i = s_j])``.

    It is a :class:`MarkovRandomField` whose variables are numbered from 0.

    Parameters
    ----------
    fields : array of shape (n_variables, q)
    edges : array of shape (n_edges, 2)
    couplings : float or array of shape (n_edges,)

    Examples
    --------
    >>> import numpy as np
    >>> from statblitz.graphical import JunctionTree, PottsModel
    >>> model = PottsModel(np.zeros((2, 3)), [(0, 1)], np.log(2))
    >>> round(JunctionTree(model).marginals({0: 2})[1][2], 6)
    0.5
    """

    def __init__(self, fields: ArrayLike, edges: ArrayLike, couplings: ArrayLike) -> None:
        super().__init__(check_matrix(fields, "fields"), edges, couplings)
        n, q = self._fields.shape
        self._domain = Domain(range(n), [range(q)] * n)
        strengths, table_of_edge = np.unique(self._couplings, return_inverse=True)
        require_memory(32 * q**2, f"A table of {q:,} x {q:,} states", "Use fewer states.")
        if len(strengths) == 1:
            self._factors = Factors.pairwise(self._fields, self._edges, strengths * np.eye(q), table_of_edge)
        else:
            shared = Factors.pairwise(self._fields, self._edges, np.eye(q), np.zeros_like(table_of_edge))
            self._factors = shared._replace(scales=np.concatenate([np.ones(n), self._couplings]))
