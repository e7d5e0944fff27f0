// The first step of the distance covariance's merge sort: all pairs of a few points.
#pragma once

#include "statblitz/simd/dispatch.hpp"

namespace statblitz::simd {

constexpr Index short_run = 64;

struct ShortRunKernels {
    /// For n <= short_run points in arrays of that length, sums[i] = the sum over j of |x[i] - x[j]| |y[i] -
    /// y[j]|, and ranks[i] = the number of y[j] below y[i].
    void (*visit_pairs)(const double* x, const double* y, Index n, double* sums, double* ranks);
};

STATBLITZ_DECLARE_KERNELS(ShortRunKernels, short_run_kernels)

}  // namespace statblitz::simd
