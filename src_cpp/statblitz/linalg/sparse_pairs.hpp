// Products and distances between sparse rows. The points are indexed by column, so a row meets only those of
// their entries that lie in its own columns.
#pragma once

#include "statblitz/core/sparse.hpp"

namespace statblitz::linalg {

class SparsePairs {
public:
    /// Views the rows of a CSR matrix: its `members`, or all if none are listed.
    explicit SparsePairs(const SparseView<double>& points, std::span<const Index> members = {});

    Index size() const { return length(members_); }
    double squared_norm(Index point) const { return squared_norms_[point]; }

    /// These write one value for each point, against row i of a matrix with the same columns.
    void products(const SparseView<double>& rows, Index i, double* out) const;
    /// They keep ten digits, and are 0 for an equal point.
    void squared_distances(const SparseView<double>& rows, Index i, double* out) const;
    /// From the differences, so nothing cancels.
    double squared_distance(const SparseView<double>& rows, Index i, Index point) const;

private:
    SparseView<double> points_;
    std::vector<Index> members_, starts_;  // starts_ is by column
    Buffer<std::int32_t> owners_;
    Buffer<double> values_, common_;
    std::vector<std::int32_t> common_slots_;  // by column: its row in common_, or -1
    std::vector<double> squared_norms_;
};

}  // namespace statblitz::linalg
