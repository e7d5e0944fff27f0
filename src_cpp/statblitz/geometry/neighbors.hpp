// Exact Euclidean neighbours.
#pragma once

#include "statblitz/core/context.hpp"
#include "statblitz/core/sparse.hpp"

namespace statblitz::geometry {

/// The neighbours of query i are entries starts[i] .. starts[i + 1], by distance and then by index.
struct NeighborLists {
    std::vector<Index> starts;
    std::vector<std::int32_t> indices;
    std::vector<double> distances;
};

/// The `count` nearest points to each query, or for a count of 0 all those within `radius`, by brute
/// force. Float32 products with a bound on their rounding rule out most pairs, and float64 differences decide
/// among the rest.
NeighborLists find_neighbors(MatrixView<const double> points, MatrixView<const double> queries, Index count,
                             double radius, Context& context);

/// The same for the rows of CSR matrices, whose squares must fit in a float64. Unless `exact`, the distances
/// of the `count` nearest may have only six digits.
NeighborLists find_neighbors(const SparseView<double>& points, const SparseView<double>& queries, Index count,
                             double radius, bool exact, Context& context);

/// The same among the points, from their products about any origin. It suits few points with many neighbours.
NeighborLists find_neighbors_by_products(MatrixView<const double> points, MatrixView<const double> products,
                                         Index count, bool exact, Context& context);

/// The `count` nearest points to each of the points, from a k-d tree. It suits few columns and a small count.
NeighborLists find_own_neighbors(MatrixView<const double> points, Index count, Context& context);

}  // namespace statblitz::geometry
