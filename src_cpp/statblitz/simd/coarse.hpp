// Kernels on rounded copies of a design: columns of 16 bits in strips that are stored row by row, and rows of
// float32.
#pragma once

#include <cstdint>

#include "statblitz/simd/dispatch.hpp"

namespace statblitz::simd {

/// A strip's columns, the rows that share a scale, and the vectors that one pass serves.
constexpr Index coarse_width = 16, coarse_height = 256, coarse_batch = 8;

/// The rounded rows that are read together.
constexpr Index rounded_group = 8;

/// One strip, or two that follow each other.
struct CoarseStrips {
    const std::int16_t* values;
    const float* scales;
    Index rows, count;
};

struct CoarseKernels {
    /// Rounds each column of two panels of 8 columns to the nearest multiples of its own step.
    void (*round)(const double* panels, Index rows, std::int16_t* out, double* steps);
    /// out[k * 2 * coarse_width + c] = sum_i (column c)[i] u[i * coarse_batch + k], for k < count.
    void (*correlate)(CoarseStrips strips, const float* u, int count, float* out);
    /// scores = X coefs + intercept, and out += X' (h * scores), for whole groups of rows of whole strips.
    void (*curve)(const float* x, Index rows, Index cols, const float* coefs, float intercept, const float* h,
                  float* scores, float* out);
};

STATBLITZ_DECLARE_KERNELS(CoarseKernels, coarse_kernels)

}  // namespace statblitz::simd
