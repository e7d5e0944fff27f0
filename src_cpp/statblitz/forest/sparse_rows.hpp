// Sparse rows that go down a tree together. A row is 0 at nearly every split, so most of the way is shared.
#pragma once

#include "statblitz/forest/data_matrix.hpp"
#include "statblitz/forest/trees.hpp"

namespace statblitz::forest {

class SparseRows {
public:
    static constexpr Index capacity = 64;

    /// At most `capacity` rows of a table that is compressed by rows. Both must outlive this object.
    SparseRows(const SparseData& cells, std::span<const Row> rows);

    /// Writes the leaf, within the tree, of each row.
    void route(const StoredTrees& trees, Index tree, std::int32_t* leaves) const;

private:
    using RowSet = std::uint64_t;

    const SparseData& cells_;
    std::span<const Row> rows_;
    std::vector<RowSet> holders_;  // by a column's low bits; a false match only costs a search
};

}  // namespace statblitz::forest
