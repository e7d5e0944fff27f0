// The predictors, as the caller holds them.
#pragma once

#include <variant>

#include "statblitz/core/sparse.hpp"

namespace statblitz::forest {

using Row = std::uint32_t;
constexpr Index row_limit = Index{1} << 30;

/// A dense matrix in either order. NaN is a missing value; a categorical column holds level numbers.
template <Real T>
struct DenseData {
    const T* data;
    Index row_stride, column_stride;

    double operator()(Index row, Index column) const {
        return data[row * row_stride + column * column_stride];
    }
};

/// Compressed by columns for growing and by rows for prediction; a call takes (line, position in the line).
struct SparseData : SparseView<double> {
    double operator()(Index line, Index position) const {
        Index first = starts[line], size = count(line);
        if (size == 0) return 0;
        for (; size > 1; size -= size / 2) first += indices[first + size / 2] <= position ? size / 2 : 0;
        return indices[first] == position ? values[first] : 0;
    }
};

struct DataMatrix {
    Index rows = 0, columns = 0;
    std::variant<DenseData<float>, DenseData<double>, SparseData> cells;

    const SparseData* sparse() const { return std::get_if<SparseData>(&cells); }
};

/// A threshold t with below <= t < above, halfway if rounding allows.
inline double between(double below, double above) {
    const double middle = below / 2 + above / 2;
    return middle >= below && middle < above ? middle : below;
}

}  // namespace statblitz::forest
