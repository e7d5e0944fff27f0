// The weights of undirected graphs, as CSR matrices.
#pragma once

#include "statblitz/core/sparse.hpp"

namespace statblitz::geometry {

/// A square CSR matrix that owns its arrays.
struct SparseMatrix {
    std::vector<double> values;
    std::vector<std::int32_t> indices;
    std::vector<Index> starts;

    Index size() const { return length(starts) - 1; }
    SparseView<double> view() const { return {values, indices, starts, size()}; }
};

/// How the entries (i, j) and (j, i) become one. Weights give their mean, the larger or the smaller, and an
/// absent one is 0. Lengths give the shorter, and an absent one is infinite.
enum class Join { mean, either, both, shorter };

/// The indices of `links` need not be sorted. Those of the result are, and it stores no weight of 0.
SparseMatrix symmetrized(const SparseView<double>& links, Join join);

/// diag(diagonal) - diag(scales) weights diag(scales), on the increasing `vertices`.
SparseMatrix shifted_weights(const SparseView<double>& weights, std::span<const double> scales,
                             std::span<const double> diagonal, std::span<const Index> vertices);

/// Numbers the components of a symmetric matrix from 0, in the order of their first vertices.
std::vector<Index> components(const SparseView<double>& weights);
std::vector<Index> components(MatrixView<const double> weights);

}  // namespace statblitz::geometry
