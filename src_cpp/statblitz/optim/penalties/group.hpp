// The group Lasso, over an elastic net on each coefficient or over a second, smoothing norm.
#pragma once

#include <span>
#include <vector>

#include "statblitz/core/array.hpp"
#include "statblitz/optim/penalties/elastic_net.hpp"

namespace statblitz::optim {

/// weight |scales * b| + |stiffness * b| + sum_a parts[a](b[a]) on the coefficients b of one group.
///
/// `stiffness` is empty, or else the scales are 1 and the parts are free.
struct GroupPenalty {
    double weight = 0;
    std::vector<double> scales, stiffness;
    std::vector<ElasticNet> parts;

    Index size() const { return length(parts); }
    double norm(const double* b) const;
    double value(const double* b) const;

    /// Takes from `correlations` what the terms other than the group's norm can absorb at b = 0, and returns
    /// the dual norm of the rest. Zero coefficients are optimal while that is at most `weight`.
    double dual_norm(double* correlations) const;

    /// Replaces `linear` by the b that minimises sum_a (curvatures[a] b[a]^2 / 2 - linear[a] b[a]) +
    /// value(b). With `stiffness`, the curvatures must be equal.
    void minimize(double* linear, const double* curvatures) const;

    /// Adds the derivatives of the two norms, where they are not 0, to a gradient and a size() x size()
    /// matrix.
    void add_derivatives(const double* b, double* gradient, MatrixView<double> hessian) const;
};

}  // namespace statblitz::optim
