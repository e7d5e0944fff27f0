"""The linear relaxation of k-means, in which Z_ij <= Z_ii stands in for positive semidefiniteness."""

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linprog

from statblitz._base.typing import FloatArray
from statblitz._numerics.lapack import interruptibly
from statblitz.cluster._semidefinite import Relaxed


def solve_lp(cost: FloatArray, k: int) -> Relaxed:
    """Minimise tr(cost Z) over symmetric Z with 0 <= Z_ij <= Z_ii, Z 1 = 1 and tr Z = k."""
    n = len(cost)
    first, second = np.triu_indices(n, 1)
    pairs = np.arange(len(first))
    # The variables are the diagonal of Z and then the entries above it.
    ends = [sp.csr_matrix((np.ones(len(pairs)), (pairs, end)), (len(pairs), n)) for end in (first, second)]
    below_diagonal = sp.bmat([[-end, sp.identity(len(pairs))] for end in ends], format="csr")
    sums = sp.bmat([[sp.identity(n), (ends[0] + ends[1]).T], [np.ones((1, n)), None]], format="csr")
    totals = np.append(np.ones(n), k)
    # HiGHS's tolerances are absolute; times n, the cost of a pair within a cluster is about 1.
    prices = n * np.append(np.zeros(n), 2 * cost[first, second])
    result = interruptibly(
        lambda: linprog(prices, below_diagonal, np.zeros(2 * len(pairs)), sums, totals, method="highs-ipm")
    )
    if not result.success:
        raise RuntimeError(f"HiGHS could not solve the linear relaxation: {result.message}")

    # Weak duality with 0 <= Z <= 1, so that the bound does not rest on the solver's tolerances.
    duals = result.eqlin.marginals
    reduced = prices - sums.T @ duals - below_diagonal.T @ np.minimum(result.ineqlin.marginals, 0)
    bound = (totals @ duals + np.minimum(reduced, 0).sum()) / n
    solution = np.diag(result.x[:n])
    solution[first, second] = solution[second, first] = result.x[n:]
    return Relaxed(solution, float(bound), int(result.nit), converged=True)
