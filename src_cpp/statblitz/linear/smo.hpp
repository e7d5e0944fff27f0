// Kernel support vector machines, by sequential minimal optimisation.
#pragma once

#include <variant>

#include "statblitz/core/context.hpp"
#include "statblitz/core/sparse.hpp"
#include "statblitz/simd/gram.hpp"

namespace statblitz::linear {

/// Dense rows, or those of a CSR matrix.
using SmoPoints = std::variant<MatrixView<const double>, SparseView<double>>;

struct SmoOptions {
    simd::KernelFormula formula;
    bool precomputed = false;  // whether the points are the rows of the Gram matrix
    double tol = 1e-3;         // on the largest violation of the optimality conditions
    Index max_iter = 0;
    double cache_bytes = 0;  // for all threads together
    bool shrinking = true;
};

struct PairFits {
    /// Signed, and laid out as in LIBSVM: a row for each other class, and a column for each point.
    std::vector<double> duals;
    std::vector<double> intercepts;
    std::vector<Index> iterations;
    bool converged = true;
};

/// One machine for each pair of classes (0, 1), (0, 2), ..., with the first as the positive one. `classes`
/// lists each one's rows, and an empty class loses every vote. `costs` bounds each row's multiplier, and is
/// positive on those rows.
PairFits fit_class_pairs(const SmoPoints& points, std::span<const std::span<const Index>> classes,
                         std::span<const double> costs, const SmoOptions& options, Context& context);

}  // namespace statblitz::linear
