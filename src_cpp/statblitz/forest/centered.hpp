// The centred forest of Breiman (2004) and Biau (2012), whose partitions ignore the data.
#pragma once

#include "statblitz/core/context.hpp"
#include "statblitz/forest/data_matrix.hpp"
#include "statblitz/forest/trees.hpp"

namespace statblitz::forest {

struct CenteredOptions {
    int depth = 0;
    std::span<const double> cumulative;   // the running sum of the features' probabilities
    std::span<const double> lows, highs;  // the root cell
};

/// One complete tree for each seed: every cell is halved along a feature drawn afresh. A leaf holds the mean
/// response of its rows or, if it has none, of the smallest cell around it that has some.
Trees grow_centered_forest(const DataMatrix& table, std::span<const double> responses,
                           std::span<const std::uint64_t> seeds, const CenteredOptions& options,
                           Context& context);

}  // namespace statblitz::forest
