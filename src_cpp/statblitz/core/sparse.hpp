#pragma once

#include "statblitz/core/array.hpp"
#include "statblitz/core/error.hpp"

namespace statblitz {

/// A compressed sparse matrix. Its lines are the rows of a CSR matrix or the columns of a CSC one.
template <Real T>
struct SparseView {
    std::span<const T> values;
    std::span<const std::int32_t> indices;  // the position of each value in its line, increasing
    std::span<const Index> starts;          // (lines + 1) offsets into `values`
    Index line_length = 0;

    Index lines() const { return length(starts) - 1; }
    Index count(Index line) const { return starts[line + 1] - starts[line]; }

    /// Throws unless every offset and index is in range.
    void validate() const {
        require(!starts.empty() && are_offsets(starts, starts.back()) && starts.back() <= length(values) &&
                    starts.back() <= length(indices),
                "the sparse matrix is damaged: its index pointers do not describe its data");
        std::uint32_t largest = 0;  // unsigned, so that a negative index counts as too large
        for (Index k = 0; k < starts.back(); ++k) largest = std::max<std::uint32_t>(largest, indices[k]);
        require(starts.back() == 0 || largest < line_length,
                "the sparse matrix is damaged: an index lies outside its shape");
    }
};

}  // namespace statblitz
