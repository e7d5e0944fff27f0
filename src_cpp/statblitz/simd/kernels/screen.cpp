#include "statblitz/simd/screen.hpp"

#include "statblitz/simd/kernels/masks.hpp"
#include "statblitz/simd/kernels/tile.hpp"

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
    Floats norms = {}, errors = {};
    Index c = 0;
    for (; c + lanes<float> <= d; c += lanes<float>) {
        const Floats exact = load(y + c);
        const Words code = __builtin_convertvector(exact * inverse + half_up, Words) - range;
        const Floats residual = exact - step * __builtin_convertvector(code, Floats);
        norms += exact * exact;
        errors += residual * residual;
        store(y + c, (Floats)code);
    }
    for (Index e = 0; e < c; ++e) {
        bytes[e] = static_cast<std::uint8_t>(__builtin_bit_cast(std::int32_t, y[e]) + offset);
    }
    float norm = sum_lanes<float>(norms), error = sum_lanes<float>(errors);
    for (; c < d; ++c) {
        const int code = static_cast<int>(y[c] * inverse + half_up) - range;
        const float residual = y[c] - step * static_cast<float>(code);
        norm += y[c] * y[c];
        error += residual * residual;
        bytes[c] = static_cast<std::uint8_t>(code + offset);
    }
    return {step, norm, __builtin_sqrtf(error) + 1e-16f};  // the squares may have underflowed
}

void pack(const std::int32_t* const* points, Index words, std::int32_t* panel) {
    pack_panel(points, words, panel, [](Words x, Index) { return x; });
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

// For rounded vectors x' and c', |x.c - x'.c'| <= |x - x'| |c| + |x'| |c - c'|. A score is |c|^2 - 2 x'.c'
// less twice that bound, and less a share of each term for float32 rounding.
template <bool Vnni>
Index screen(const std::int32_t* panel, const ByteCenters& centers, Cutoffs rule, ScreenedPanel& state,
             float* scores, Candidate* candidates, Index room) {
    const ByteCenters block = centers;
    sweep_panel(
        panel, block.words, block.codes, block.count,
        [&](Index j, int) { return broadcast(block.centers[j].start); },
        [](Words sum, Words x, Words y) { return add_byte_products<Vnni>(sum, x, y); },
        [=](Index j, int v, Words sum) { store(scores + j * width + v * lanes<float>, (Floats)sum); });

    Floats steps[panel_vectors], per_norm[panel_vectors], per_error[panel_vectors];
    LeastTwo<float> found[panel_vectors];
    for (int v = 0; v < panel_vectors; ++v) {
        const int p = v * lanes<float>;
        steps[v] = -2 * load(state.steps + p);
        per_error[v] = 2 * (load(state.norms + p) + load(state.errors + p));
        per_norm[v] = 2 * load(state.errors + p) + screen_epsilon * per_error[v];
        per_error[v] *= 1 + screen_epsilon;
        found[v] = {load(state.least + p), load(state.second + p), load(state.leaders + p)};
    }
    for (Index j = 0; j < block.count; ++j) {
        const ByteCenter c = block.centers[j];
        const float base = c.squared_norm * (1 - screen_epsilon);
#pragma GCC unroll 2
        for (int v = 0; v < panel_vectors; ++v) {
            float* slot = scores + j * width + v * lanes<float>;
            const Floats product = __builtin_convertvector((Words)load(slot), Floats) * c.step;
            const Floats score = base - per_norm[v] * c.norm - per_error[v] * c.error + product * steps[v];
            store(slot, score);
            found[v].see(score, block.first + j);
        }
    }

    Floats cutoffs[panel_vectors];
    for (int v = 0; v < panel_vectors; ++v) {
        const int p = v * lanes<float>;
        store(state.least + p, found[v].least);
        store(state.second + p, found[v].second);
        store(state.leaders + p, found[v].number);
        cutoffs[v] = load(state.cutoffs + p);
        if (rule == Cutoffs::fixed) continue;
        Floats norms, errors;
        for (int lane = 0; lane < lanes<float>; ++lane) {
            const ByteCenter& leader = block.centers[max<Index>(state.leaders[p + lane] - block.first, 0)];
            norms[lane] = leader.norm;
            errors[lane] = leader.error;
        }
        const Floats most =
            found[v].least + 2 * ((per_norm[v] + screen_epsilon * norms) * norms + per_error[v] * errors);
        const auto is_new = found[v].number >= static_cast<std::int32_t>(block.first);
        cutoffs[v] = is_new ? min(cutoffs[v], most + 1e-30f) : cutoffs[v];
        store(state.cutoffs + p, cutoffs[v]);
        if (rule != Cutoffs::final) continue;
        cutoffs[v] = found[v].second > cutoffs[v] ? broadcast(-__builtin_inff()) : cutoffs[v];
    }
    Index count = 0;
    for (Index j = 0; j < block.count; ++j) {
        const float* row = scores + j * width;
        std::uint32_t bits = 0;
        for (int v = 0; v < panel_vectors; ++v) {
            bits |= lanes_at_most(load(row + v * lanes<float>), cutoffs[v]) << (v * lanes<float>);
        }
        for (; bits; bits &= bits - 1) {
            if (count == room) return -1;
            const int lane = __builtin_ctz(bits);
            candidates[count++] = {lane, static_cast<std::int32_t>(block.first + j), row[lane]};
        }
    }
    return count;
}

#endif

}  // namespace

STATBLITZ_DEFINE_KERNELS(ScreenKernels, screen_kernels) = {
    width,         {{to_bytes<float>}, {to_bytes<double>}},
    pack,
#if defined(__AVX512F__)
    screen<false>, screen<true>,
#elif defined(__AVX2__)
    screen<false>, nullptr,
#else
    nullptr, nullptr,
#endif
};

}  // namespace statblitz::simd
