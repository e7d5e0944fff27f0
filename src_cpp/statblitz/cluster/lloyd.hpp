#pragma once

#include "statblitz/cluster/points.hpp"

namespace statblitz::cluster {

struct LloydOptions {
    Index max_iter = 300;
    double tol = 0;                      // on the centres' total squared movement, in standardised units
    std::span<const Label> labels = {};  // each point's nearest starting centre, if that is known
    bool is_inner = false;  // a part of another method, which wants no progress report and no inertia
};

struct LloydResult {
    Buffer<Label> labels;  // of the nearest final centres
    double inertia = 0;    // in standardised units
    Index n_iter = 0;
    Index n_occupied = 0;  // clusters that have a point
};

/// Refines `centers` (k x d) in place by Lloyd's iterations. Ties go to the lowest index, and an empty
/// cluster takes the point that is farthest from its centre, with all its copies.
template <Real T>
LloydResult lloyd(Points<T>& points, MatrixView<T> centers, const LloydOptions& options, Context& context);

/// The weighted variance of a coordinate, averaged over the coordinates, in standardised units. On the
/// sphere, it is taken about the mean direction.
template <Real T>
double mean_variance(Points<T>& points, Context& context);

}  // namespace statblitz::cluster
