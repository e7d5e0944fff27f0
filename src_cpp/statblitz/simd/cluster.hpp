// Kernels of k-means that involve no distance.
#pragma once

#include "statblitz/simd/dispatch.hpp"

namespace statblitz::simd {

/// How the values of a dense matrix are stored.
enum class Element { float64, float32, float16, int8, uint8 };

template <class T>
struct ClusterKernels {
    /// out = factor * the d values at `row`, rounded once.
    void (*convert)(const void* row, Element element, Index d, double factor, T* out);
    /// sums[slots[i]] += weights[i] * (data[sources[i]] - origin) for each i in `rows`. Null sources are the
    /// rows themselves, null slots are 0 and null weights 1.
    void (*add_rows)(const T* data, Index d, const T* origin, const Index* rows, Index count,
                     const Index* sources, const std::int32_t* slots, const double* weights, double* sums);
    /// center = origin + sum / weight. Returns the squared movement, times scale^2.
    double (*move_center)(const double* sum, double weight, const T* origin, Index d, double scale,
                          T* center);
    /// sum_i weights[i] * min(a[i], b[i]), where a NaN in `a` loses.
    double (*sum_of_least)(const T* a, const T* b, const double* weights, Index n);
    /// Subtracts drifts[labels[i]] from each margin. Lists first + i where the result is not positive, and
    /// returns the length of that list.
    Index (*shrink_margins)(float* margins, const std::int32_t* labels, const float* drifts, Index n,
                            Index first, Index* spent);
};

STATBLITZ_DECLARE_KERNELS(ByPrecision<ClusterKernels>, cluster_kernels)

}  // namespace statblitz::simd
