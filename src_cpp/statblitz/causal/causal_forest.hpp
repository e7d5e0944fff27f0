// Honest causal forests (Athey, Tibshirani and Wager 2019) on the forests' grower.
//
// It uses the CART rule with a gradient Relabeller (gradients.hpp), which raises Labels::min_rows where an
// arm is rare. The leaves are filled afterwards from other rows.
#pragma once

#include "statblitz/forest/data_matrix.hpp"
#include "statblitz/forest/trees.hpp"

namespace statblitz::causal {

/// Outcome, treatment and instrument, each less its expectation given the covariates.
struct CentredSample {
    std::span<const double> y;
    MatrixView<const double> w;          // a dose, or a column for each arm but the control
    std::span<const double> z;           // the instrument of a single column; or empty
    std::span<const double> weights;     // positive, or empty
    std::span<const std::uint8_t> arms;  // up to w.cols; a dose or an instrument parts the rows in two
    std::span<const Index> units;        // the cluster of each row, numbered from 0; clusters are drawn whole
    MatrixView<const double> values;     // rows x width: a leaf holds their means over its estimation rows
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

/// The units and options with which a forest was grown, from which its bags are drawn again.
struct Bags {
    std::span<const Index> units;
    CausalForestOptions options;
};

/// Rows x width: the means of the training rows' leaves, over the pairs that left them out.
std::vector<double> left_out_means(const forest::StoredTrees& trees, const forest::DataMatrix& table,
                                   const Bags& bags, Context& context);

/// A tree's score at row i is the last of equations(i) plus the product of its leaf with the entries before.
/// Returns rows x 2: the mean square of a pair's mean score, and that of half its difference. With `bags`,
/// the table is the training one, and a row counts only the pairs that left it out.
std::vector<double> pair_variances(const forest::StoredTrees& trees, const forest::DataMatrix& table,
                                   MatrixView<const double> equations, const Bags* bags, Context& context);

}  // namespace statblitz::causal
