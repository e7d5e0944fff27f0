// From centres to labels and back.
#pragma once

#include "statblitz/cluster/points.hpp"

namespace statblitz::cluster {

/// The nearest centre of each point. Ties go to the lowest index. Returns the distances that it used.
template <Real T>
std::unique_ptr<Distances<T>> assign(Points<T>& points, MatrixView<const T> centers, std::span<Label> labels,
                                     Context& context);

/// The squared distance from each point to its centre, in standardised units.
template <Real T>
Buffer<double> squared_distances(Points<T>& points, MatrixView<const T> centers,
                                 std::span<const Label> labels, Context& context);

/// The weighted sum of the squared distances from the points to their centres, in standardised units.
template <Real T>
double inertia(Points<T>& points, MatrixView<const T> centers, std::span<const Label> labels,
               Context& context);

/// out(i, j) = the distance from point i to centre j, in the data's own units.
template <Real T>
void distance_matrix(Points<T>& points, MatrixView<const T> centers, MatrixView<T> out, Context& context);

/// Moves each centre that is marked `stale` and has points to their weighted mean, and returns the centres'
/// squared movements. A mean depends on the cluster's points alone, and that of equal points is exact.
template <Real T>
std::vector<double> move_to_means(const Points<T>& points, std::span<const Label> labels,
                                  std::span<const char> stale, MatrixView<T> centers, Context& context);

/// Sets `center` to point i, and returns its squared movement.
template <Real T>
double move_to_point(const Points<T>& points, Index i, T* center);

/// Sets `center` to origin + sum / weight, and returns its squared movement. On the sphere that is scaled to
/// unit length, and the centre stays if it has no direction. `sum` is overwritten.
template <Real T>
double move_center(const Points<T>& points, std::span<double> sum, double weight, T* center);

}  // namespace statblitz::cluster
