// Rules out most centres with 8-bit products, which cost a half or a quarter of float32 ones.
#pragma once

#include "statblitz/simd/pairwise.hpp"

namespace statblitz::simd {

/// The most that float32 arithmetic changes a sum of up to longest_byte_row squares, as a share of it.
constexpr float screen_epsilon = 3e-4f;
constexpr Index longest_byte_row = 1 << 15;  // beyond it, sums of byte products could overflow

/// Describes a vector y stored as step * q with small integers q.
struct Rounding {
    float step;
    float squared_norm;  // |y|^2; infinite if y is too large to be rounded
    float error;         // |y - step * q|
};

struct ByteCenter {
    std::int32_t start;  // cancels the offset that makes the points' bytes unsigned
    float step, squared_norm, norm, error;
};

/// Consecutive centres as signed bytes, four to a word.
struct ByteCenters {
    Index first;  // the number of the first
    Index count, words;
    const std::int32_t* codes;  // count x words
    const ByteCenter* centers;
};

/// What is known of a panel's points after the centres so far. The score of x and c is a lower bound on
/// |x - c|^2 - |x|^2.
struct ScreenedPanel {
    float steps[max_panel_width], errors[max_panel_width], norms[max_panel_width];  // as in Rounding
    float least[max_panel_width], second[max_panel_width];                          // scores
    std::int32_t leaders[max_panel_width];                                          // of the least
    float cutoffs[max_panel_width];  // a centre whose score is higher is ruled out
};

enum class Cutoffs {
    fixed,
    falling,  // to an upper bound for the leader
    final     // the same for the last centres, after which a point with no rival needs no candidates
};

struct Candidate {
    std::int32_t lane, center;
    float score;
};

template <class T>
struct RoundingKernels {
    /// Writes q + offset for y = (x - origin) * scale, with |q| <= range. `scratch` holds d floats.
    Rounding (*to_bytes)(const T* x, Index d, const T* origin, T scale, int range, int offset, float* scratch,
                         std::uint8_t* bytes);
};

struct ScreenKernels {
    /// Scores a panel against `centers`, lists the pairs that are not ruled out and returns their number, or
    /// -1 if there are more than `room`. `scores` is scratch for count x width values.
    using Screen = Index (*)(const std::int32_t* panel, const ByteCenters& centers, Cutoffs rule,
                             ScreenedPanel& state, float* scores, Candidate* candidates, Index room);

    Index width;
    ByPrecision<RoundingKernels> rounding;
    /// Fills a panel of words x width values from the bytes of `width` points.
    void (*pack)(const std::int32_t* const* points, Index words, std::int32_t* panel);
    Screen seven_bits;  // for points' bytes below 128; null where the level has no byte products
    Screen eight_bits;  // needs AVX-512 VNNI, which the caller must check; null at the other levels
};

STATBLITZ_DECLARE_KERNELS(ScreenKernels, screen_kernels)

}  // namespace statblitz::simd
