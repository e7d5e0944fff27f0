#include "statblitz/forest/sparse_rows.hpp"

#include <array>
#include <bit>

namespace statblitz::forest {

SparseRows::SparseRows(const SparseData& cells, std::span<const Row> rows) : cells_(cells), rows_(rows) {
    Index entries = 0;
    for (const Row row : rows) entries += cells.count(row);
    const Index wanted = std::max<Index>(4 * entries, 1024);
    holders_.resize(std::bit_ceil<std::size_t>(std::min({wanted, cells.line_length, Index{1} << 16})));
    const std::size_t low_bits = holders_.size() - 1;
    for (Index i = 0; i < length(rows); ++i) {
        for (Index k = cells.starts[rows[i]], end = cells.starts[rows[i] + 1]; k < end; ++k) {
            holders_[cells.indices[k] & low_bits] |= RowSet{1} << i;
        }
    }
}

void SparseRows::route(const StoredTrees& trees, Index tree, std::int32_t* leaves) const {
    if (rows_.empty()) return;
    struct RowGroup {
        std::int32_t node;
        RowSet rows;
    };
    std::array<RowGroup, capacity> waiting;  // no two share a row, and none is empty
    waiting[0] = {trees.root(tree), ~RowSet{0} >> (capacity - length(rows_))};
    const Index first_split = trees.tree_starts[tree];
    const std::size_t low_bits = holders_.size() - 1;
    for (Index n_waiting = 1; n_waiting > 0;) {
        auto [node, rows] = waiting[--n_waiting];
        while (node >= 0) {
            const Index split = first_split + node, feature = trees.feature(split);
            const bool zero_goes_left = trees.goes_left(split, 0);
            RowSet parting = 0;
            for (RowSet open = holders_[feature & low_bits] & rows; open; open &= open - 1) {
                const int i = std::countr_zero(open);
                parting |= RowSet{trees.goes_left(split, cells_(rows_[i], feature)) != zero_goes_left} << i;
            }
            if (parting == rows) {
                node = trees.child(tree, node, !zero_goes_left);
                continue;
            }
            if (parting) waiting[n_waiting++] = {trees.child(tree, node, !zero_goes_left), parting};
            rows ^= parting;
            node = trees.child(tree, node, zero_goes_left);
        }
        for (; rows; rows &= rows - 1) leaves[std::countr_zero(rows)] = ~node;
    }
}

}  // namespace statblitz::forest
