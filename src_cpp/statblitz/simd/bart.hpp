// Kernels of Bayesian additive regression trees. Their trees have few leaves, so a masked pass over all rows
// beats keeping a list of rows for each leaf.
#pragma once

#include "statblitz/simd/dispatch.hpp"

namespace statblitz::simd {

/// Rows come in whole blocks of this many.
constexpr Index bart_block = 64;
constexpr int bart_max_leaves = 64;

/// Where the bytes of a row (its leaf and codes) lie. Within a block they are transposed, so that a shift and
/// a mask widen them to the lanes of the residuals.
#if !defined(STATBLITZ_LEVEL)
constexpr Index bart_byte(Index row) {
    return row / bart_block * bart_block + row % 16 * 4 + row % bart_block / 16;
}
#endif

/// The rows of one tree. Padding has a leaf number that no leaf uses.
struct BartRows {
    Index n;
    std::uint8_t* leaves;
    float* residuals;
    const float* weights;  // or null; they multiply the residuals in every sum
};

/// Takes the rows of leaves `left` and `right`, which may be the same. Those whose code + shift, modulo 256,
/// is at most `last` belong on the left.
struct BartCut {
    const std::uint8_t* codes;
    std::uint8_t left, right, shift, last;
};

struct BartSums {
    double residuals;
    Index rows;
    double weight;  // of those rows
};

/// One tree in the layout of forest/trees.hpp, already checked.
struct BartTree {
    Index n_splits;
    const std::int32_t *features, *children;
    const double *thresholds, *leaf_values;
    const std::uint8_t* missing_left;
};

struct BartKernels {
    double (*sum_leaf)(const BartRows& rows, std::uint8_t leaf);
    /// Sums over the rows that belong on the left, after adding `left_value` to the residuals of the rows now
    /// in leaf `cut.left`, and `right_value` to the others.
    BartSums (*try_cut)(const BartRows& rows, const BartCut& cut, float left_value, float right_value);
    /// Gives the cut's rows the leaf numbers `cut.left` and `to_right`.
    void (*apply_cut)(const BartRows& rows, const BartCut& cut, std::uint8_t to_right);
    /// Adds `amount` to the residuals of a leaf.
    void (*shift_leaf)(const BartRows& rows, std::uint8_t leaf, float amount);
    /// Adds the tree's values to a block of `sums`. `columns` is features x bart_block.
    void (*add_tree)(const BartTree& tree, const double* columns, double* sums);
};

STATBLITZ_DECLARE_KERNELS(BartKernels, bart_kernels)

}  // namespace statblitz::simd
