// The H-delta-H divergence over decision stumps. One column is swept while a segment tree of integer weights
// holds the best cut of the other.
#pragma once

#include <vector>

#include "statblitz/core/context.hpp"

namespace statblitz::transfer {

/// Holds for the rows whose rank in `column` is at least `cut`.
struct Stump {
    Index column = 0;
    Index cut = 0;
};

/// `value` is the divergence that the two stumps witness, times the sizes of both samples, so it is exact.
struct StumpPair {
    Index value = 0;
    Stump first, second;
};

struct StumpDivergence {
    std::vector<Index> alone;  // for each column, the best value with both stumps in it
    StumpPair best;            // ties go to a pair within one column, and then to the lowest columns
};

/// Tries every pair of stumps in O(d^2 n log n). `ranks` (d x n) numbers each column's distinct values from
/// 0, in order. The first `n_source` rows are the source's.
StumpDivergence stump_divergence(MatrixView<const Index> ranks, Index n_source, Context& context);

}  // namespace statblitz::transfer
