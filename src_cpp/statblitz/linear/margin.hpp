// Linear support vector machines. An intercept is not penalised.
#pragma once

#include "statblitz/linalg/design.hpp"

namespace statblitz::linear {

/// The objective is |a|^2 / 2 + cost * sum_i w_i max(0, t_i - s_i (a.x_i + b)), with signs s and thresholds
/// t.
struct MarginOptions {
    double cost = 1;                     // infinite for hard constraints
    std::span<const double> weights;     // one for each row
    std::span<const double> thresholds;  // one for each row
    bool fit_intercept = true;
    double tol = 1e-6;  // on the duality gap, relative to the objective, and on a hard constraint's violation
    Index max_iter = 1000;  // Newton steps
    bool squared = false;   // whether each max(0, .) is squared
    bool l1 = false;        // |a|_1 in place of |a|^2 / 2; it needs `squared`
};

struct MarginFit {
    std::vector<double> coefs;        // a, then b
    std::vector<double> multipliers;  // for each row; a = sum_i multiplier_i s_i x_i. Not for a squared loss
    double gap = 0;
    Index iterations = 0;
    bool converged = false;
};

/// One fit for each row of `signs`. Hard constraints that nothing satisfies leave it unconverged.
std::vector<MarginFit> maximize_margins(const linalg::MatrixSource& x, MatrixView<const double> signs,
                                        const MarginOptions& options, Context& context);

}  // namespace statblitz::linear
