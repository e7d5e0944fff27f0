// Least squares with a ridge term on a matrix that is too large to factorise, by Paige and Saunders' LSQR.
#pragma once

#include "statblitz/linalg/design.hpp"

namespace statblitz::linear {

struct LsqrOptions {
    double alpha = 0, tol = 1e-6;
    Index max_iter = 0;
};

struct LsqrResult {
    std::vector<double> coefs;
    Index n_iter = 0;
    bool converged = false;
};

/// Minimises |y - X b|^2 + alpha |b|^2, for a y that is centred and weighted like the columns. The iteration
/// works on the columns times `scales`, of which 0 leaves one out.
LsqrResult lsqr(const linalg::Design& design, std::span<const double> y, std::span<const double> scales,
                const LsqrOptions& options, Context& context);

}  // namespace statblitz::linear
