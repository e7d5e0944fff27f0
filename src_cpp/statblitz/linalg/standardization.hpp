// Centres and scales points for pairwise work, so that neither offsets nor units cost precision.
//
// All pairwise distances share one engine: simd/kernels/tile.hpp packs standardised points into panels and
// sweeps rows over them with the caller's step and epilogue. The nearest-centre epilogues (simd/pairwise.hpp
// and the 8-bit simd/screen.hpp) bound their own rounding and leave undecided points to float64, so labels do
// not depend on which one ran.
#pragma once

#include <cmath>
#include <limits>

#include "statblitz/core/context.hpp"
#include "statblitz/simd/pairwise.hpp"

namespace statblitz::linalg {

/// A point x has the coordinates (x - origin) * scale. The scale is a power of two, so it rounds nothing.
template <Real T>
struct Standardization {
    std::vector<T> origin;
    T scale = 1;
};

template <class T>
T median_in_place(std::vector<T>& values) {
    std::ranges::nth_element(values, values.begin() + length(values) / 2);
    return values[values.size() / 2];
}

/// The power of two that brings the median of the non-zero `sizes` down to 1, or their largest up to it.
template <Real T>
T scale_for(std::vector<T> sizes) {
    std::erase(sizes, T(0));
    if (sizes.empty()) return 1;
    constexpr int limit = std::numeric_limits<T>::max_exponent - 2;
    for (T& size : sizes) size = std::abs(size);
    const T median = median_in_place(sizes), largest = std::ranges::max(sizes);
    const T typical = std::clamp(T(1), median, largest);
    return std::ldexp(T(1), -std::clamp(std::ilogb(typical), -limit, limit));
}

/// How many of n rows a standardization looks at.
inline Index sampled_rows(Index n) {
    return std::min(n, std::clamp<Index>(n / 128, 15, 255));
}

/// Uses the medians of these rows of d values, which outliers do not move.
template <Real T>
Standardization<T> standardization_of(const std::vector<const T*>& sample, Index d) {
    const Index m = length(sample);
    Standardization<T> scaling{std::vector<T>(d)};
    std::vector<T> column(m), sizes(m);
    for (Index c = 0; c < d; ++c) {
        for (Index r = 0; r < m; ++r) column[r] = sample[r][c];
        const T middle = scaling.origin[c] = median_in_place(column);
        for (Index r = 0; r < m; ++r) sizes[r] = std::max(sizes[r], std::abs(sample[r][c] - middle));
    }
    scaling.scale = scale_for(std::ranges::max(sizes) > 0 ? sizes : scaling.origin);
    return scaling;
}

/// The same for a few evenly spaced rows.
template <Real T>
Standardization<T> standardization_of(MatrixView<const T> points) {
    std::vector<const T*> sample(sampled_rows(points.rows));
    for (Index r = 0; r < length(sample); ++r) sample[r] = points.row(r * points.rows / length(sample));
    return standardization_of(sample, points.cols);
}

/// Packs the rows row_of(0), ..., row_of(count - 1) into a panel; the last one fills the spare lanes.
template <Real T, class RowOf>
void pack_rows(MatrixView<const T> points, Index count, RowOf row_of, const T* origin, T scale, T* panel) {
    const auto& kernels = simd::pairwise_kernels().of<T>();
    const T* rows[simd::max_panel_width];
    for (Index p = 0; p < kernels.width; ++p) rows[p] = points.row(row_of(std::min(p, count - 1)));
    kernels.pack(rows, points.cols, origin, scale, panel);
}

}  // namespace statblitz::linalg
