// Rules out most centres with 8-bit products, which cost a half or a quarter of float32 ones.
#pragma once

#include "statblitz/simd/dispatch.hpp"

namespace statblitz::simd {

/// Describes a vector y stored as step * q with small integers q.
struct Rounding {
    float step;
    float squared_norm;  // |y|^2
    float error;         // |y - step * q|
};

/// Centres as signed bytes, four to a word.
struct ByteCenters {
    Index count, words;
    const std::int32_t* codes;   // count x words
    const std::int32_t* starts;  // cancels the offset that makes the points' bytes unsigned
    const float *steps, *norms, *squared_norms;
    float relative_error;  // at least error / norm for every centre
};

template <class T>
struct RoundingKernels {
    /// Writes q + offset for y = (x - origin) * scale, with |q| <= range. `scratch` holds d floats.
    Rounding (*to_bytes)(const T* x, Index d, const T* origin, T scale, int range, int offset, float* scratch,
                         std::uint8_t* bytes);
};

struct ScreenKernels {
    /// Screens `width` points. `labels` and `margin` are as in PairwiseKernels::nearest. Bit p of
    /// candidates[j] says that point p is undecided and that centre j may be its nearest. Scratch: `panel`
    /// holds words x width values and `scores` count x width.
    using Screen = void (*)(const std::int32_t* const* points, const Rounding* roundings,
                            const ByteCenters& centers, std::int32_t* panel, float* scores,
                            std::int32_t* labels, float* margin, std::uint32_t* candidates);

    Index width;
    ByPrecision<RoundingKernels> rounding;
    Screen seven_bits;  // for points' bytes below 128; null where the level has no byte products
    Screen eight_bits;  // needs AVX-512 VNNI, which the caller must check; null at the other levels
};

STATBLITZ_DECLARE_KERNELS(ScreenKernels, screen_kernels)

}  // namespace statblitz::simd
