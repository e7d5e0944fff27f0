// Kernels on pairs of points. A panel is `width` points stored coordinate by coordinate (d x width), d >= 1.
#pragma once

#include "statblitz/simd/dispatch.hpp"

namespace statblitz::simd {

constexpr Index max_panel_width = 32;  // a multiple of every level's width
constexpr Index product_padding = 8;   // likewise for the lanes of a float64 vector

template <class T>
struct PairwiseKernels {
    Index width;
    /// panel = (rows - origin) * scale, for `width` rows. A null origin is zero.
    void (*pack)(const T* const* rows, Index d, const T* origin, T scale, T* panel);
    /// out[j * stride + p] = |point p - row j|^2 for the m rows, from differences, so that nothing cancels.
    void (*squared_distances)(const T* panel, Index d, const T* rows, Index m, T* out, Index stride);
    /// Each point's nearest centre, given `doubled` = -2 centres (k x d) and their squared norms. It is at
    /// most `upper` away, and the others at least `lower`; unless lower > upper, rounding hides the answer.
    void (*nearest)(const T* panel, Index d, const T* doubled, const T* norms, Index k, std::int32_t* labels,
                    float* upper, float* lower);
    /// Bit p of near[j] is set unless |point p - row j|^2, from differences, is above cutoffs[p].
    void (*within)(const T* panel, Index d, const T* rows, Index m, const T* cutoffs, std::uint32_t* near);
    /// |(x - y) * scale|^2 in float64.
    double (*squared_distance)(const T* x, const T* y, Index d, double scale);
    /// out = factor * sum_e values[e] * table[indices[e]], where the rows of `table` hold m values and m is a
    /// multiple of product_padding.
    void (*sparse_products)(const T* values, const std::int32_t* indices, Index count, double factor,
                            const T* table, Index m, double* out);
};

STATBLITZ_DECLARE_KERNELS(ByPrecision<PairwiseKernels>, pairwise_kernels)

}  // namespace statblitz::simd
