// The tree of at most three levels whose leaves' actions have the greatest total reward.
//
// The search is exhaustive. For one pair of actions, the best cut of a column is the greatest or least prefix
// sum of their difference. A segment tree keeps both as rows cross the parent's cut, so two levels take
// O(p^2 n log n) for every threshold. A third level repeats that on both sides of each cut.
#pragma once

#include <vector>

#include "statblitz/core/context.hpp"
#include "statblitz/core/error.hpp"

namespace statblitz::causal {

struct PolicyData {
    MatrixView<const std::int32_t> ranks;  // columns x rows, from 0; a cut lies between two ranks
    MatrixView<const double> rewards;      // rows x actions
};

/// Returns the nodes in preorder, each as two numbers: a column and the last rank on its left, or -1 and an
/// action. No split leaves fewer than `min_leaf_rows` on a side, or gains nothing.
std::vector<Index> best_policy_tree(const PolicyData& data, Index depth, Index min_leaf_rows,
                                    Context& context);

}  // namespace statblitz::causal
