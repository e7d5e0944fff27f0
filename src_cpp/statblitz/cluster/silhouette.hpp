// The two mean distances of Rousseeuw's silhouette, in memory that is linear in the points.
#pragma once

#include "statblitz/cluster/points.hpp"

namespace statblitz::cluster {

/// For each point, in a unit of their own.
struct MeanDistances {
    std::vector<double> own;    // to the rest of its cluster; 0 if it is alone
    std::vector<double> other;  // to the cluster for which that is least
};

/// The labels are below k. Distances are Euclidean unless `manhattan`.
template <Real T>
MeanDistances mean_distances(const DenseRows<T>& points, std::span<const Label> labels, Index k,
                             bool manhattan, Context& context);

MeanDistances mean_distances(const SparseView<double>& points, std::span<const Label> labels, Index k,
                             Context& context);

}  // namespace statblitz::cluster
