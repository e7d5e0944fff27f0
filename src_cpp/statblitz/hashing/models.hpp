// Linear models over the terms of a table's rows, which are found anew whenever a row is visited.
#pragma once

#include <cmath>

#include "statblitz/hashing/scaling.hpp"
#include "statblitz/simd/hashing.hpp"

namespace statblitz::hashing {

struct Examples {
    const Rows& rows;                 // as read_table gives them
    std::span<const double> targets;  // 0 or 1 if `logistic`
    std::span<const double> weights;  // empty if all are 1
    bool logistic;                    // otherwise half the squared error

    double weight(Index i) const { return weights.empty() ? 1 : weights[i]; }
    /// The rows whose weight is not zero.
    std::vector<Index> active() const {
        std::vector<Index> order;
        for (Index i = 0; i < rows.size(); ++i) {
            if (weight(i) > 0) order.push_back(i);
        }
        return order;
    }
};

inline double sigmoid(double x) {
    return 1 / (1 + std::exp(-x));
}

struct OnlineState {
    std::span<double> table;    // (slots + 1) x 2, as simd::HashingKernels says; the last is the intercept's
    std::span<double> moments;  // of a regression target so far: total weight, mean, sum of squares about it
    std::span<const Index> numeric;      // the columns that hold numbers
    std::span<ColumnSummary> summaries;  // for each column
    Scaling scaling;
};

/// One pass of AdaGrad or FTRL-Proximal, in the order of the rows unless there is a seed to shuffle them.
/// A feature's step is `feature_boost` times a pair's; FTRL needs that to be 1.
void learn_online(const Layout& layout, const Examples& examples, const simd::OnlineRule& rule,
                  double feature_boost, bool fit_intercept, std::optional<std::uint64_t> seed,
                  OnlineState state, Context& context);

struct DualOptions {
    double cost = 1;  // of the loss, against half the squared norm of the weights
    bool fit_intercept = true;
    double tol = 1e-6;  // on the duality gap, relative to the objective
    Index max_iter = 1000;
    std::uint64_t seed = 0;
};

struct DualResult {
    double intercept, gap, objective;
    Index n_iter;
};

/// Dual coordinate descent with an unpenalised intercept. `coef` must hold zeros.
/// It sets `scaling` for the `numeric` columns.
DualResult solve_dual(const Layout& layout, const Examples& examples, const DualOptions& options,
                      std::span<const Index> numeric, const Scaling& scaling, std::span<double> coef,
                      Context& context);

/// The rows' inner products with the first column of `table`, whose rows are the slots. For FTRL's state,
/// the weights are worked out by `rule`.
Buffer<double> scores(const Layout& layout, const Rows& rows, MatrixView<const double> table,
                      const simd::OnlineRule& rule, const Scaling& scaling, Context& context);

}  // namespace statblitz::hashing
