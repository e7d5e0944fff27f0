// The pass over the rows for HC3 standard errors. python/statblitz/_base/sandwich.py has the mathematics.
#pragma once

#include <variant>

#include "statblitz/core/context.hpp"
#include "statblitz/core/sparse.hpp"

namespace statblitz::linear {

template <Real T>
struct StridedRows {
    const T* data;
    Index row_stride, column_stride;
};

struct SandwichProblem {
    std::variant<StridedRows<float>, StridedRows<double>, SparseView<double>> X;  // a sparse one by rows
    /// A row is z = sqrt(weight) [(x - centres) * scales, 1].
    std::span<const double> centres, scales, weights;
    std::span<const double> counts;  // the copies that each row stands for; may be empty
    /// z times the first `n_terms` columns is the row's influence on each term, and times the next `n_fits`
    /// it is what the slopes fit of a target. Any further columns take z to an orthonormal basis. Without
    /// them, the matrix must start with the inverse of Z'Z.
    MatrixView<const double> products;
    Index n_terms, n_fits;
    MatrixView<const double> residuals;  // targets x rows, weighted
    double highest_leverage;             // beyond it, a leverage is 1
    bool with_covariance;

    static constexpr Index sums_per_fit = 10;
    Index n_sums() const {
        return residuals.rows + 3 + (with_covariance ? n_terms : ceil_div(n_fits * sums_per_fit, n_terms));
    }
};

/// Sums over the rows, as (targets + 3) x terms, for influences a, leverages h and residuals e: each target's
/// a^2 e^2 / (1 - h)^2; a^2 / (1 - h); a^2 of the rows of leverage 1, which the others skip; a^4 / (1 - h)^3.
/// `with_covariance` appends the lower triangle of the first target's sum of a a' e^2 / (1 - h)^2.
/// Otherwise each fit's sums follow without gaps, as python/statblitz/linear/_least_squares/f_test.py lists
/// them.
std::vector<double> sandwich_sums(const SandwichProblem& problem, Context& context);

}  // namespace statblitz::linear
