#pragma once

#include "statblitz/core/context.hpp"

namespace statblitz::linalg {

/// The eigenvalues of a small, finite, symmetric matrix, in no order. Its rows become the eigenvectors.
std::vector<double> symmetric_eigen(MatrixView<double> a, Context& context);

/// The largest eigenvalues of a finite symmetric matrix, from its lower triangle: one for each row of
/// `vectors`.
std::vector<double> leading_eigenpairs(MatrixView<const double> a, MatrixView<double> vectors,
                                       Context& context);

}  // namespace statblitz::linalg
