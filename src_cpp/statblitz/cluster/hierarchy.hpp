// k-means for very large k: a few clusters are found, and each is divided among its share of the centres.
#pragma once

#include "statblitz/cluster/points.hpp"

namespace statblitz::cluster {

struct HierarchyOptions {
    Index max_iter = 4;     // for each division
    bool balanced = false;  // whether the clusters have equal weights
    std::uint64_t seed = 0;
};

/// Fills `centers` (k x d), and returns the leaf of each point, whose centre need not be its nearest.
template <Real T>
Buffer<Label> hierarchical_kmeans(Points<T>& points, MatrixView<T> centers, const HierarchyOptions& options,
                                  Context& context);

}  // namespace statblitz::cluster
