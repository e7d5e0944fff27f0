// Kernels on plain vectors.
#pragma once

#include "statblitz/simd/dispatch.hpp"

namespace statblitz::simd {

template <class T>
struct BasicKernels {
    /// sum_i x[i] y[i]
    double (*dot)(const T* x, const double* y, Index n);
    /// y += factor * x
    void (*add_scaled)(const T* x, double factor, double* y, Index n);
    /// y += sum_c factors[c] * x[c], over four vectors
    void (*add_four)(const T* const* x, const double* factors, double* y, Index n);
    bool (*all_finite)(const T* x, Index n);
    /// x = exp(x), within 2 ulps; results below the smallest normal number become 0.
    void (*exp)(T* x, Index n);
    /// x = log(1 + x) within a few ulps, for a finite x that is not negative.
    void (*log1p)(T* x, Index n);
};

STATBLITZ_DECLARE_KERNELS(ByPrecision<BasicKernels>, basic_kernels)

}  // namespace statblitz::simd
