#include "statblitz/simd/screen.hpp"

#include "statblitz/simd/kernels/tile.hpp"

#if defined(__AVX2__)
#include <immintrin.h>
#endif

namespace statblitz::simd {
namespace {

using Words = Vec<std::int32_t>;
using Floats = Vec<float>;
constexpr int width = panel_width<float>;

template <class T>
Rounding to_bytes(const T* x, Index d, const T* origin, T scale, int range, int offset, float* __restrict y,
                  std::uint8_t* __restrict bytes) {
    std::int32_t largest_bits = 0;
    for (Index c = 0; c < d; ++c) {
        y[c] = static_cast<float>((x[c] - origin[c]) * scale);
        largest_bits = max(largest_bits, __builtin_bit_cast(std::int32_t, y[c]) & 0x7fffffff);
    }
    const float largest = __builtin_bit_cast(float, largest_bits);
    if (!(largest < 1e15f)) return {0, __builtin_inff(), __builtin_inff()};

    const float step = max(largest, 1e-15f) / static_cast<float>(range), inverse = 1 / step;
    const float half_up = static_cast<float>(range) + 0.5f;  // makes the truncated value positive
    for (Index c = 0; c < d; ++c) {
        bytes[c] = static_cast<std::uint8_t>(static_cast<int>(y[c] * inverse + half_up) - range + offset);
    }
    Vec<double> norms = {}, errors = {};
    Index c = 0;
    for (; c + lanes<double> <= d; c += lanes<double>) {
        const Vec<double> exact = load_widened(y + c);
        Vec<double> code;
        for (int i = 0; i < lanes<double>; ++i) code[i] = static_cast<std::int8_t>(bytes[c + i] - offset);
        const Vec<double> residual = exact - static_cast<double>(step) * code;
        norms += exact * exact;
        errors += residual * residual;
    }
    double norm = sum_lanes<double>(norms), error = sum_lanes<double>(errors);
    for (; c < d; ++c) {
        const double residual =
            y[c] - static_cast<double>(step) * static_cast<std::int8_t>(bytes[c] - offset);
        norm += static_cast<double>(y[c]) * y[c];
        error += residual * residual;
    }
    return {step, static_cast<float>(norm), static_cast<float>(__builtin_sqrt(error))};
}

#if defined(__AVX2__)

/// Adds to each lane the four products of its unsigned bytes in x and its signed bytes in y.
template <bool Vnni>
inline Words add_byte_products(Words sum, Words x, Words y) {
#if defined(__AVX512F__)
    if constexpr (Vnni) {
        asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(y));  // VNNI is not part of x86-64-v4
        return sum;
    }
    return sum + (Words)_mm512_madd_epi16(_mm512_maddubs_epi16((__m512i)x, (__m512i)y), _mm512_set1_epi16(1));
#else
    return sum + (Words)_mm256_madd_epi16(_mm256_maddubs_epi16((__m256i)x, (__m256i)y), _mm256_set1_epi16(1));
#endif
}

inline std::uint32_t lanes_at_most(Floats a, Floats b) {
#if defined(__AVX512F__)
    return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ);
#else
    return static_cast<std::uint32_t>(_mm256_movemask_ps((__m256)(a <= b)));
#endif
}

// For rounded vectors x' and c', |x.c - x'.c'| <= |x - x'| |c| + |x'| |c - c'| <= error(x) |c| / 2. A score
// is |c|^2 - 2 x'.c' - error(x) |c|, a lower bound on |x - c|^2 - |x|^2. `epsilon` covers float32 rounding.
template <bool Vnni>
void screen(const std::int32_t* const* points, const Rounding* roundings, const ByteCenters& centers,
            std::int32_t* panel, float* scores, std::int32_t* labels, float* margin,
            std::uint32_t* candidates) {
    constexpr float epsilon = 2e-6f;
    const ByteCenters c = centers;
    float steps[width], errors[width], least[width], second[width], cutoff[width];
    for (int p = 0; p < width; ++p) {
        const Rounding& x = roundings[p];
        steps[p] = -2 * x.step;
        errors[p] =
            2 * (x.error + (c.relative_error + epsilon) * (__builtin_sqrtf(x.squared_norm) + x.error));
    }
    pack_panel(points, c.words, panel, [](Words x, Index) { return x; });
    sweep_panel(
        panel, c.words, c.codes, c.count, [&](Index j, int) { return broadcast(c.starts[j]); },
        [](Words sum, Words x, Words y) { return add_byte_products<Vnni>(sum, x, y); },
        [=](Index j, int v, Words sum) { store(scores + j * width + v * lanes<float>, (Floats)sum); });

    LeastTwo<float> found[panel_vectors];
    for (auto& two : found) two.reset(1e37f);
    for (Index j = 0; j < c.count; ++j) {
        const float step = c.steps[j], norm = c.norms[j], base = c.squared_norms[j] * (1 - epsilon);
#pragma GCC unroll 2
        for (int v = 0; v < panel_vectors; ++v) {
            float* slot = scores + j * width + v * lanes<float>;
            const Floats product = __builtin_convertvector((Words)load(slot), Floats) * step;
            const Floats score =
                base - load(errors + v * lanes<float>) * norm + product * load(steps + v * lanes<float>);
            store(slot, score);
            found[v].see(score, j);
        }
    }
    for (int v = 0; v < panel_vectors; ++v) {
        store(least + v * lanes<float>, found[v].least);
        store(second + v * lanes<float>, found[v].second);
        store(labels + v * lanes<float>, found[v].number);
    }
    for (int p = 0; p < width; ++p) {
        const float own = roundings[p].squared_norm, slack = epsilon * own + 1e-30f;
        const float most =
            least[p] + 2 * (errors[p] * c.norms[labels[p]] + epsilon * c.squared_norms[labels[p]]);
        margin[p] = __builtin_sqrtf(max(second[p] + own - slack, 0.f)) * (1 - epsilon) -
                    __builtin_sqrtf(max(most + own + slack, 0.f));
        cutoff[p] = margin[p] > 0 ? -__builtin_inff() : most + slack;
    }
    for (Index j = 0; j < c.count; ++j) {
        std::uint32_t bits = 0;
        for (int v = 0; v < panel_vectors; ++v) {
            const int p = v * lanes<float>;
            bits |= lanes_at_most(load(scores + j * width + p), load(cutoff + p)) << p;
        }
        candidates[j] = bits;
    }
}

#endif

}  // namespace

STATBLITZ_DEFINE_KERNELS(ScreenKernels, screen_kernels) = {
    width,
    {{to_bytes<float>}, {to_bytes<double>}},
#if defined(__AVX512F__)
    screen<false>,
    screen<true>,
#elif defined(__AVX2__)
    screen<false>,
    nullptr,
#else
    nullptr,
    nullptr,
#endif
};

}  // namespace statblitz::simd
