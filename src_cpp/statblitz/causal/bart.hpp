// Bayesian additive regression trees (Chipman, George and McCulloch 2010).
//
// Draws are stored as forest::Trees, but sampled with masked passes over a byte of leaf number for each row
// (simd/bart.hpp).
#pragma once

#include "statblitz/forest/data_matrix.hpp"
#include "statblitz/forest/trees.hpp"

namespace statblitz::causal {

struct BartOptions {
    Index n_trees = 200, n_chains = 1, n_warmup = 0, n_draws = 1, thin = 1;
    Index min_leaf_rows = 5;
    double base = 0.95, power = 2;  // a node at depth d splits with probability base / (1 + d)^power
    double leaf_sd = 1;
    double noise_df = 3, noise_scale = 1;  // noise_df * noise_scale / variance is chi-squared
    bool probit = false;                   // y is 0 or 1, with P(1) = Phi(offset + the trees)
    double offset = 0;
    std::uint64_t seed = 0;
    double leaf_df = 0;  // if positive, leaf_sd is only the prior scale of the leaves' deviation
};

struct BartDraws {
    forest::Trees trees;           // chains x draws x n_trees
    std::vector<double> noise_sd;  // chains x draws
};

/// The columns must be numeric, and may have missing values. A split's column, cut and side for missing
/// values are uniform a priori, and trees with a leaf below `min_leaf_rows` have no prior mass. `weights`, if
/// there are any, are the powers of the rows' likelihoods.
BartDraws sample_bart(const forest::DataMatrix& table, std::span<const double> y,
                      std::span<const double> weights, const BartOptions& options, Context& context);

/// Writes the sums of `sums.rows` equal runs of trees at each row of the table: runs x rows.
void sum_trees(const forest::StoredTrees& trees, const forest::DataMatrix& table, MatrixView<double> sums,
               Context& context);

}  // namespace statblitz::causal
