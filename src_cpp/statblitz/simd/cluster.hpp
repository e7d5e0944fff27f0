// Kernels of k-means that involve no distance.
#pragma once

#include "statblitz/simd/dispatch.hpp"

namespace statblitz::simd {

template <class T>
struct ClusterKernels {
    /// sums[labels[i]] += weights[i] * (data[i] - origin) for each i in `rows`. Null weights are ones.
    void (*add_rows)(const T* data, Index d, const T* origin, const Index* rows, Index count,
                     const std::int32_t* labels, const double* weights, double* sums);
    /// sum_i weights[i] * min(a[i], b[i]), where a NaN in `a` loses.
    double (*sum_of_least)(const T* a, const T* b, const double* weights, Index n);
    /// Subtracts drifts[labels[i]] from each margin. Lists first + i where the result is not positive, and
    /// returns the length of that list.
    Index (*shrink_margins)(float* margins, const std::int32_t* labels, const float* drifts, Index n,
                            Index first, Index* spent);
};

STATBLITZ_DECLARE_KERNELS(ByPrecision<ClusterKernels>, cluster_kernels)

}  // namespace statblitz::simd
