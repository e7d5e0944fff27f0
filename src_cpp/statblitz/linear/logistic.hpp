#pragma once

#include "statblitz/linalg/design.hpp"

namespace statblitz::linear {

/// The objective is the weighted sum of log losses + l1 |b|_1 + l2 |b|^2 / 2.
struct LogisticPenalty {
    double l1 = 0, l2 = 0;
};

struct LogisticOptions {
    Index n_classes = 2;  // two have one row of coefficients; more have one each
    bool fit_intercept = true;
    double tol =
        1e-4;  // its square bounds the last Newton step's predicted decrease, relative to the objective
    Index max_iter = 100;
};

struct LogisticPath {
    std::vector<double> coefs;  // penalties x outputs x (columns + 1), the intercept last
    std::vector<Index> iterations;
    std::vector<std::uint8_t> converged;
    bool separated = false;  // whether an unpenalised fit has no finite optimum
};

/// Fits the penalties in turn, each from the one before, and the first from `initial` unless that is empty.
/// Every class must have some weight.
LogisticPath logistic_path(const linalg::MatrixSource& x, std::span<const Index> labels,
                           std::span<const double> weights, std::span<const LogisticPenalty> penalties,
                           std::span<const double> initial, const LogisticOptions& options, Context& context);

}  // namespace statblitz::linear
