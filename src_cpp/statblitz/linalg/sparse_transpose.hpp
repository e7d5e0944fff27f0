#pragma once

#include <numeric>

#include "statblitz/core/sparse.hpp"

namespace statblitz::linalg {

/// Writes the entries of the transpose, whose indices come out sorted, and returns the starts of its lines.
template <Real T>
std::vector<Index> transpose(const SparseView<T>& matrix, T* values, std::int32_t* indices) {
    std::vector<Index> starts(matrix.line_length + 2);
    for (Index e = 0; e < matrix.starts.back(); ++e) ++starts[matrix.indices[e] + 2];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (Index i = 0; i < matrix.lines(); ++i) {
        for (Index e = matrix.starts[i]; e < matrix.starts[i + 1]; ++e) {
            const Index at = starts[matrix.indices[e] + 1]++;
            indices[at] = static_cast<std::int32_t>(i), values[at] = matrix.values[e];
        }
    }
    starts.pop_back();
    return starts;
}

}  // namespace statblitz::linalg
