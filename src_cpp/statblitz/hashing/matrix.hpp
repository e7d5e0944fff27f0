// Writes the terms of rows out as a sparse matrix.
#pragma once

#include "statblitz/hashing/layout.hpp"

namespace statblitz::hashing {

/// Canonical CSR: the terms that share a slot are added up. The buffers may be longer than `starts` needs.
struct HashedMatrix {
    Buffer<double> values;
    Buffer<std::int32_t> indices;
    std::vector<Index> starts;
};

/// Takes the entries, and the terms of the longest row, before they are allocated. It refuses by throwing.
using Reserve = std::function<void(Index, Index)>;

HashedMatrix write_matrix(const Layout& layout, const Rows& rows, const Reserve& reserve, Context& context);

}  // namespace statblitz::hashing
