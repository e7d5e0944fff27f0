// Honest causal forests (Athey, Tibshirani and Wager 2019) on the forests' grower.
//
// It uses the CART rule with a gradient Relabeller, which raises Labels::min_rows where an arm is rare. The
// leaves are filled afterwards from other rows.
#pragma once

#include "statblitz/forest/data_matrix.hpp"
#include "statblitz/forest/trees.hpp"

namespace statblitz::causal {

/// A leaf of a fitted forest holds the means of w, y, w y and w w over its estimation rows.
constexpr Index leaf_width = 4;

struct CentredSample {
    std::span<const double> y, w;  // outcome and treatment, each less its expectation given the covariates
    std::span<const std::uint8_t> treated;
    std::span<const Index> units;     // the cluster of each row, numbered from 0; clusters are drawn whole
    MatrixView<const double> values;  // rows x width: a leaf holds their means over its estimation rows
};

struct CausalForestOptions {
    Index n_pairs = 1;  // the two trees of a pair, a "little bag", draw from the same half of the units
    Index max_features = 1;
    Index min_arm_rows = 5;  // that a child should expect from the node's rarer arm
    Index max_depth = 1;
    double sample_share = 0.5;  // of the units, for each tree; at most a half
    std::uint64_t seed = 0;
};

struct CausalForest {
    forest::Trees trees;
    std::vector<double> importances;  // as forest::pool_gains gives them
    std::vector<double> out_of_bag;   // rows x width, means over the pairs that left the row out; or NaN
};

CausalForest grow_causal_forest(const forest::DataMatrix& table, std::span<const std::int32_t> levels,
                                const CentredSample& sample, const CausalForestOptions& options,
                                Context& context);

/// One tree whose splits and leaves both use every row. It reads only the options that limit splits.
forest::Trees grow_causal_tree(const forest::DataMatrix& table, std::span<const std::int32_t> levels,
                               const CentredSample& sample, const CausalForestOptions& options,
                               Context& context);

/// A tree's score at row i is equations(i, leaf_width) plus the product of its leaf with the entries before.
/// Returns rows x 2: the mean square of a pair's mean score, and that of half its difference.
std::vector<double> pair_variances(const forest::StoredTrees& trees, const forest::DataMatrix& table,
                                   MatrixView<const double> equations, Context& context);

}  // namespace statblitz::causal
