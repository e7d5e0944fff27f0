#pragma once

#include "statblitz/core/context.hpp"

namespace statblitz::linalg {

/// Overwrites the lower triangle of the leading n x n block of `a` with its Cholesky factor L, and each later
/// row b with the solution of L z = b. A column whose pivot is not above `tolerance` times its diagonal entry
/// is dependent: it becomes 0, and the result is false. A context makes it interruptible.
bool cholesky(MatrixView<double> a, Index n, double tolerance = 0, Context* context = nullptr);

/// A = L L' for a positive definite matrix that gains and loses rows, each in O(size^2). Unlike cholesky(),
/// it stores each column by itself, so that a change of size moves no other column.
class UpdatableCholesky {
public:
    Index size() const { return length(columns_); }
    double pivot(Index j) const { return columns_[j][0] * columns_[j][0]; }
    void clear() { columns_.clear(); }

    /// Borders A with `row`, whose size() + 1 entries end on the diagonal, and overwrites `row`. The new
    /// pivot (the squared diagonal of L) is raised to `least_pivot`; the return value is the pivot before
    /// that.
    double append(std::span<double> row, double least_pivot);

    /// As that for each of `rows`, whose last ends on the diagonal. The old factor is read once for several.
    void append(MatrixView<double> rows, std::span<const double> least_pivots, Context& context);

    /// Deletes one row and column of A.
    void remove(Index position);

    /// x = inverse(A) x
    void solve(std::span<double> x) const;
    /// As that for each column of `x`. It is quicker from about 16 columns.
    void solve(MatrixView<double> x) const;

private:
    void factor_in_blocks(MatrixView<double> a, std::span<const double> least_pivots, Context& context);
    void solve_lower_four(double* x, Index first, Index n) const;
    void solve_lower(double* x, Index first = 0) const;
    double finish_row(std::span<double> row, double least_pivot);

    std::vector<std::vector<double>> columns_;  // of L, each from the diagonal down
};

}  // namespace statblitz::linalg
