// Gauss-Seidel sweeps for a matrix with no positive entry off the diagonal and a non-negative right side.
// They only add, so each row of the solution is accurate at its own scale, down to about 1e-260.
#pragma once

#include "statblitz/core/context.hpp"
#include "statblitz/core/sparse.hpp"

namespace statblitz::geometry {

struct Relaxation {
    Buffer<double> solution;  // shaped as the right side
    Index n_sweeps = 0;
    bool converged = false;
};

/// Sweeps outwards from the non-zero rows of `right`, until no row's sum grows by more than the share `tol`.
/// The matrix is symmetric, and the more its diagonal dominates, the sooner that is.
Relaxation relax(const SparseView<double>& matrix, MatrixView<const double> right, double tol,
                 Index max_sweeps, Context& context);

}  // namespace statblitz::geometry
