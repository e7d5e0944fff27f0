// From centres to labels and back.
#pragma once

#include "statblitz/cluster/points.hpp"

namespace statblitz::cluster {

/// The nearest centre of each point. Ties go to the lowest index.
template <Real T>
void assign(Points<T>& points, MatrixView<const T> centers, std::span<Label> labels, Context& context);

/// The weighted sum of the squared distances from the points to their centres, in standardised units.
template <Real T>
double inertia(Points<T>& points, MatrixView<const T> centers, std::span<const Label> labels,
               Context& context);

/// out(i, j) = the distance from point i to centre j, in the data's own units.
template <Real T>
void distance_matrix(Points<T>& points, MatrixView<const T> centers, MatrixView<T> out, Context& context);

/// Moves each centre that is marked `stale` and has points to their weighted mean. A mean depends on the
/// cluster's points alone, and that of equal points is exact.
template <Real T>
void move_to_means(const Points<T>& points, std::span<const Label> labels, std::span<const char> stale,
                   MatrixView<T> centers, Context& context);

}  // namespace statblitz::cluster
