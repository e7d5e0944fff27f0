#pragma once

#include "statblitz/forest/bagging.hpp"
#include "statblitz/forest/cart.hpp"
#include "statblitz/forest/grower.hpp"

namespace statblitz::forest {

struct ForestOptions {
    CartOptions cart;
    GrowthLimits limits;  // min_gain is a fall in impurity, averaged over the outputs; entropy is in bits
    int max_bins = 255;
    bool balance_bags = false;  // give the classes equal weight within each bag
};

struct ForestResult {
    Trees trees;
    std::vector<double> gains;  // of the new trees, as pool_gains gives them
};

/// Adds one tree for each seed to `earlier`. `levels` is as for Features.
ForestResult grow_forest(const DataMatrix& table, std::span<const std::int32_t> levels,
                         const Targets& targets, const Bagging& bagging, std::span<const std::uint64_t> seeds,
                         Trees earlier, const ForestOptions& options, Context& context);

}  // namespace statblitz::forest
