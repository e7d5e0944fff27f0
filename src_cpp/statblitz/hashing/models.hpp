// Linear models over the terms of a table's rows, which are found anew whenever a row is visited.
#pragma once

#include <cmath>

#include "statblitz/hashing/scaling.hpp"
#include "statblitz/simd/hashing.hpp"

namespace statblitz::hashing {

struct Examples {
    const Rows& rows;                 // as read_table or read_sparse gives them
    std::span<const double> targets;  // the number of the class, if there are classes
    std::span<const double> weights;  // empty if all are 1
    Index n_classes;                  // 0 for half the squared error

    bool logistic() const { return n_classes > 0; }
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

inline double softplus(double x) {
    return std::max(0.0, x) + std::log1p(std::exp(-std::abs(x)));
}

/// Writes the chances, and returns the logarithm of the sum of exp(scores).
inline double softmax(const double* scores, Index n, double* chances) {
    const double largest = *std::max_element(scores, scores + n);
    double total = 0;
    for (Index k = 0; k < n; ++k) total += chances[k] = std::exp(scores[k] - largest);
    for (Index k = 0; k < n; ++k) chances[k] /= total;
    return largest + std::log(total);
}

/// The rows, their weight and their summed loss, each measured before the row was learnt. Stage s ends with
/// row 2^s.
struct Stage {
    double rows, weight, loss;
};
constexpr Index n_stages = 64;

/// An online solver raises the scale of a sparse column so that none of its values exceeds this.
constexpr double largest_sparse_value = 8;

struct OnlineState {
    /// With one score, (slots + 1) x 2, as simd::HashingKernels says; the last row is the intercept's.
    /// With K > 2 classes, (slots + 2) x (K + 1): a slot's K weights share one sum of squared gradients, and
    /// the last two rows hold the intercepts and their curvatures.
    std::span<double> table;
    std::span<Stage> stages;    // empty if the rows have been seen before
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
    double gap, objective;
    Index n_iter;
};

/// Dual coordinate descent with unpenalised intercepts. `table` must hold zeros. With one score it is
/// (slots + 1) x 1, and otherwise as OnlineState's.
/// It sets `scaling` for the `numeric` columns.
DualResult solve_dual(const Layout& layout, const Examples& examples, const DualOptions& options,
                      std::span<const Index> numeric, const Scaling& scaling, std::span<double> table,
                      Context& context);

/// The rows' inner products with the weights in `table`, without the intercepts: one for each row, or with
/// more than two classes one for each row and class. For FTRL's state, the weights are worked out by `rule`.
Buffer<double> scores(const Layout& layout, const Rows& rows, MatrixView<const double> table,
                      const simd::OnlineRule& rule, const Scaling& scaling, Context& context);

}  // namespace statblitz::hashing
