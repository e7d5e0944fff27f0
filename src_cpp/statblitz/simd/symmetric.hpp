// Kernels on the lower triangle of a symmetric matrix, each of which reads it once.
#pragma once

#include "statblitz/simd/dispatch.hpp"

namespace statblitz::simd {

struct SymmetricKernels {
    /// a -= v w' + w v', and then out += a u, on the leading n x n block. n and the stride are multiples of
    /// 8, and the 8 x 8 blocks on the diagonal are whole.
    void (*reflect)(double* a, Index n, Index stride, const double* v, const double* w, const double* u,
                    double* out);
    /// Adds what rows begin .. end of the triangle give to the products with two vectors. Both x and out hold
    /// them one after the other, n apart.
    void (*multiply_pair)(const double* a, Index stride, Index begin, Index end, const double* x, Index n,
                          double* out);
};

STATBLITZ_DECLARE_KERNELS(SymmetricKernels, symmetric_kernels)

}  // namespace statblitz::simd
