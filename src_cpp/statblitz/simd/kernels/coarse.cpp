#include "statblitz/simd/coarse.hpp"

#include "statblitz/simd/kernels/vector.hpp"

namespace statblitz::simd {
namespace {

void round_panels(const double* panels, Index rows, std::int16_t* out, double* steps) {
    using V = Vec<double>;
    constexpr int width = lanes<double>;
    for (int first = 0; first < coarse_width; first += width) {
        const double* x = panels + first / 8 * 8 * rows + first % 8;
        V largest = broadcast(1e-290);
        for (Index i = 0; i < rows; ++i) largest = max(largest, max(load(x + 8 * i), -load(x + 8 * i)));
        store(steps + first, largest / 32767);
        const V factors = 32767 / largest;
        for (Index i = 0; i < rows; ++i) {
            // The sum is rounded to a whole number, which then stands in its low bits.
            const auto bits = Vec<std::uint64_t>(load(x + 8 * i) * factors + 0x1.8p52);
            using Narrow = VectorOf<std::int16_t, width>;
            *reinterpret_cast<Narrow::Unaligned*>(out + i * coarse_width + first) =
                __builtin_convertvector(bits, Narrow::Type);
        }
    }
}

inline Vec<float> widen(const std::int16_t* source) {
    Vec<std::int32_t> result;
    for (int i = 0; i < lanes<float>; ++i) result[i] = source[i];
    return __builtin_convertvector(result, Vec<float>);
}

/// C vectors of columns, from column `first` of the strips.
template <int K, int C>
inline void correlate_vectors(const CoarseStrips& strips, Index first, const float* u, float* out) {
    const Index n_bands = (strips.rows + coarse_height - 1) / coarse_height;
    const std::int16_t* values[C];
    const float* scales[C];
    for (int c = 0; c < C; ++c) {
        const Index column = first + c * lanes<float>, strip = column / coarse_width * coarse_width;
        values[c] = strips.values + strip * strips.rows + column - strip;
        scales[c] = strips.scales + strip * n_bands + column - strip;
    }
    for (Index band = 0; band < n_bands; ++band) {
        Vec<float> sums[C][K] = {};
        for (Index i = band * coarse_height, end = min(strips.rows, i + coarse_height); i < end; ++i) {
            Vec<float> x[C];
            for (int c = 0; c < C; ++c) {
                __builtin_prefetch(values[c] + (i + 64) * coarse_width);
                x[c] = widen(values[c] + i * coarse_width);
            }
            for (int k = 0; k < K; ++k) {
                for (int c = 0; c < C; ++c) sums[c][k] += x[c] * u[i * coarse_batch + k];
            }
        }
#pragma GCC unroll 2
        for (int c = 0; c < C; ++c) {
#pragma GCC unroll 8
            for (int k = 0; k < K; ++k) {
                float* total = out + k * 2 * coarse_width + first + c * lanes<float>;
                store(total, load(total) + sums[c][k] * load(scales[c] + band * coarse_width));
            }
        }
    }
}

template <int K = coarse_batch>
void correlate(CoarseStrips strips, const float* u, int count, float* out) {
    if constexpr (K > 1) {
        if (count < K) return correlate<K - 1>(strips, u, count, out);
    }
    __builtin_memset(out, 0, K * 2 * coarse_width * sizeof(float));
    constexpr int C = 2 * K + 4 <= vector_registers ? 2 : 1;
    Index first = 0;
    for (; first + C * lanes<float> <= strips.count * coarse_width; first += C * lanes<float>)
        correlate_vectors<K, C>(strips, first, u, out);
    if (first < strips.count * coarse_width) correlate_vectors<K, 1>(strips, first, u, out);
}

// As the design's kernel of this name, one loop scores a group of rows and adds up the group before it.
void curve(const float* x, Index rows, Index cols, const float* coefs, float intercept, const float* h,
           float* scores, float* out) {
    constexpr int R = vector_registers < 32 ? rounded_group / 2 : rounded_group;
    float factors[R] = {};
    for (Index i = 0; i <= rows; i += R) {
        const float *next = x + min(i, rows - R) * cols, *last = x + max<Index>(i - R, 0) * cols;
        Vec<float> sums[R] = {};
        for (Index j = 0; j < cols; j += lanes<float>) {
            const Vec<float> own = load(coefs + j);
            Vec<float> total = load(out + j);
#pragma GCC unroll 8
            for (int r = 0; r < R; ++r) {
                sums[r] += load(next + r * cols + j) * own;
                total += load(last + r * cols + j) * factors[r];
            }
            store(out + j, total);
        }
        if (i == rows) return;
#pragma GCC unroll 8
        for (int r = 0; r < R; ++r) {
            scores[i + r] = sum_lanes<float>(sums[r]) + intercept;
            factors[r] = scores[i + r] * h[i + r];
        }
    }
}

}  // namespace

STATBLITZ_DEFINE_KERNELS(CoarseKernels, coarse_kernels) = {round_panels, correlate<>, curve};

}  // namespace statblitz::simd
