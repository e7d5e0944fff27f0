// Assigns points to a few centres so that each gets a given share of the weight.
#pragma once

#include "statblitz/cluster/points.hpp"

namespace statblitz::cluster {

/// Cluster j gets shares[j] of the weight, to within about one point's, at nearly the least inertia. `prices`
/// are added to the squared distances; they start at 0, and carry over from one call to the next.
template <Real T>
Buffer<Label> assign_balanced(Points<T>& points, MatrixView<const T> centers, std::span<const double> shares,
                              std::span<double> prices, Context& context);

}  // namespace statblitz::cluster
