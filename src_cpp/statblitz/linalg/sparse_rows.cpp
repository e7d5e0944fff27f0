#include "statblitz/linalg/sparse_rows.hpp"

#include <utility>

namespace statblitz::linalg {

UsedColumns used_columns(std::span<const std::int32_t> indices, Index n_cols, Index most) {
    std::vector<std::int32_t> places(n_cols);
    for (const std::int32_t j : indices) {
        require(j >= 0 && j < n_cols, "no such column");
        places[j] = 1;
    }
    UsedColumns used{std::vector<Index>(std::min(n_cols, length(indices)) + 1), {}};
    std::int32_t count = 0;
    for (Index j = 0; j < n_cols; ++j) used.columns[count] = j, count += std::exchange(places[j], count);
    if (count > most) return {};
    used.columns.resize(count);
    used.indices = Buffer<std::int32_t>(length(indices));
    std::ranges::transform(indices, used.indices.data(), [&](std::int32_t j) { return places[j]; });
    return used;
}

}  // namespace statblitz::linalg
