// Grows any tree from a Relabeller, a SplitRule and a LeafRule (rules.hpp).
//
// The CART rule searches bins in fixed point (histogram_search.hpp), bins or sorted values in double
// precision (cuts.hpp), or levels (categories.hpp). Bags are redrawn from their seeds and never stored, so
// the draws of Bagging are part of the stored format, with trees.hpp.
#pragma once

#include <limits>

#include "statblitz/forest/importance.hpp"

namespace statblitz::forest {

struct GrowthLimits {
    Index max_depth = std::numeric_limits<Index>::max();
    Index min_split_rows = 2;
    Index max_leaves = 0;  // if positive, the node with the largest gain is always split next
    double min_gain = 0;   // for each unit of the tree's weight
};

struct GrownTree {
    Trees tree;
    std::vector<SplitGain> evidence;
};

/// Grows trees one after another, without recursion, by whatever rules it is given.
class Grower {
public:
    /// `groups` numbers related rows from 0, for the tests of the gains.
    Grower(const Features& features, Rules rules, const GrowthLimits& limits, Context& context,
           std::span<const Index> groups = {});

    /// Grows the forest's tree `number` on the rows of positive weight, of which there must be some.
    GrownTree grow(std::span<const double> weights, std::uint64_t seed, Index number);

private:
    /// A node that is not yet in the tree.
    struct Pending {
        Index first, size, depth;
        Index link;  // the entry of `children` that will point to it; -1 for the root
        simd::TargetSummary summary = {};
        Split split = {};
    };

    /// A split copies its rows from one buffer to the same place in the other, so depth tells which is used.
    simd::RowArrays arrays(Index depth, Index first);
    Node node_of(const Pending& pending);
    void examine(Pending& pending);
    Index flag_rows(const Node& node, Split& split);
    Index add_split(Pending& pending);
    void link(const Pending& pending, std::int32_t child);

    const Features& features_;
    Rules rules_;
    GrowthLimits limits_;
    Context& context_;
    const simd::ForestKernels& kernels_;
    Index capacity_;
    Buffer<Row> rows_;
    Buffer<double> weights_, targets_, values_;
    Buffer<std::uint8_t> goes_left_;
    Labels labels_;
    GainTests tests_;

    double min_gain_ = 0;
    GrownTree grown_;
    std::vector<double>
        left_excess_;  // of each split, in weight; NaN if the split itself placed missing values
};

}  // namespace statblitz::forest
