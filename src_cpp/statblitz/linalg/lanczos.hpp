// The largest eigenvalues of a symmetric operator, by block Lanczos with thick restarts.
//
// A narrow block needs the fewest products. But it finds at most as many copies of a repeated eigenvalue as
// it has vectors, so a caller that gets so many must ask again with a wider one.
#pragma once

#include "statblitz/core/context.hpp"
#include "statblitz/core/sparse.hpp"

namespace statblitz::linalg {

struct SymmetricOperator {
    /// Each row of the second becomes the product with that row of the first.
    std::function<void(MatrixView<const double>, MatrixView<double>)> apply;
    /// About the nanoseconds of one call. It sets how often convergence is worth a look.
    double cost = 0;
};

/// `factor` times the matrix with this lower triangle. Like the next, it takes an even number of vectors.
SymmetricOperator dense_operator(MatrixView<const double> a, double factor, Context& context);

/// X X' for a CSR matrix X; or if `of_columns`, X' H X, where H takes off the mean of the rows.
SymmetricOperator sparse_products_operator(const SparseView<double>& x, bool of_columns, Context& context);

struct LanczosOptions {
    Index count = 1;
    /// A pair has converged when its residual is below tol * |value + offset| + floor.
    double tol = 1e-8, offset = 0, floor = 0;
    Index max_steps = 1000;
};

struct LanczosResult {
    std::vector<double> values;  // largest first
    Buffer<double> vectors;      // count x n
    bool converged = false;
};

/// `start` has a random row for each vector of the block. The search stays orthogonal to the orthonormal rows
/// of `excluded`.
LanczosResult lanczos(const SymmetricOperator& matrix, MatrixView<const double> start,
                      MatrixView<const double> excluded, const LanczosOptions& options, Context& context);

}  // namespace statblitz::linalg
