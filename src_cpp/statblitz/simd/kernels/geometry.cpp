#include "statblitz/simd/geometry.hpp"

#include "statblitz/simd/kernels/exp.hpp"
#include "statblitz/simd/kernels/masks.hpp"
#include "statblitz/simd/kernels/tile.hpp"

namespace statblitz::simd {
namespace {

using V = Vec<double>;
constexpr int width = lanes<double>;

void screen(const float* panel, const float* panel_norms, Index d, const float* rows, const float* norms,
            Index m, const float* limits, float* bounds, std::int32_t* masks) {
    using Mask = Vec<std::int32_t>;
    Mask hits[panel_vectors] = {};
    sweep_panel(
        panel, d, rows, m, [=](Index j, int v) { return load(panel_norms + v * lanes<float>) + norms[j]; },
        [](Vec<float> sum, Vec<float> x, Vec<float> y) { return sum + x * y; },
        [&](Index j, int v, Vec<float> sum) {
            store(bounds + j * panel_width<float> + v * lanes<float>, sum);
            const auto bit = static_cast<std::int32_t>(1u << j);
            hits[v] = sum > load(limits + v * lanes<float>) ? hits[v] : hits[v] | bit;
        });
    for (int v = 0; v < panel_vectors; ++v) store(masks + v * lanes<float>, hits[v]);
}

template <int Columns>
void recur_columns(Recurrence step, Index begin, Index end, const double* x, Index m, double* out) {
    constexpr int vectors = Columns / width;
    for (Index i = begin; i < end; ++i) {
        V sums[vectors] = {};
        for (Index e = step.starts[i]; e < step.starts[i + 1]; ++e) {
            const double* row = x + step.indices[e] * m;
#pragma GCC unroll 8
            for (int v = 0; v < vectors; ++v) sums[v] += step.values[e] * load(row + v * width);
        }
#pragma GCC unroll 8
        for (int v = 0; v < vectors; ++v) {
            const Index at = i * m + v * width;
            store(out + at,
                  step.product * sums[v] + step.current * load(x + at) + step.previous * load(out + at));
        }
    }
}

void recur(const Recurrence& step, Index begin, Index end, const double* x, Index m, double* out) {
    Index c = 0;
    for (; c + 16 <= m; c += 16) recur_columns<16>(step, begin, end, x + c, m, out + c);
    if (c < m) recur_columns<8>(step, begin, end, x + c, m, out + c);
}

Index shorten(Edges edges, const std::int32_t* order, Index count, bool* stale, double* distances) {
    constexpr int vectors = path_sources / width;
    Index n_shortened = 0;
    for (Index place = 0; place < count; ++place) {
        const Index vertex = order[place], begin = edges.starts[vertex], end = edges.starts[vertex + 1];
        if (!stale[vertex]) continue;
        stale[vertex] = false;
        double* own = distances + vertex * path_sources;
        V least[vectors];
#pragma GCC unroll 16
        for (int v = 0; v < vectors; ++v) least[v] = load(own + v * width);
        for (Index e = begin; e < end; ++e) {
            const double* other = distances + edges.ends[e] * path_sources;
#pragma GCC unroll 16
            for (int v = 0; v < vectors; ++v)
                least[v] = min(least[v], load(other + v * width) + edges.lengths[e]);
        }
        unsigned is_shorter = 0;
#pragma GCC unroll 16
        for (int v = 0; v < vectors; ++v) {
            is_shorter |= negative_lanes(least[v] < load(own + v * width));
            store(own + v * width, least[v]);
        }
        if (!is_shorter) continue;
        ++n_shortened;
        for (Index e = begin; e < end; ++e) stale[edges.ends[e]] = true;
    }
    return n_shortened;
}

/// D is the dimension, or 0 if it is too large for the sums to stay in registers.
template <class T, int D>
void moments_in(const Leaves<T>& leaves, const T* x, T nearest, T reach, double* out) {
    constexpr Index most = D ? D : max_moment_dims, vectors = leaf_size / lanes<T>;
    constexpr Vec<T> zero = {};
    const Index d = D ? D : leaves.d, n_sums = (d + 1) * (d + 2) / 2;
    Vec<T> sums[(most + 1) * (most + 2) / 2];
    for (Index s = 0; s < n_sums; ++s) sums[s] = zero;
    for (Index k = 0; k < leaves.count; ++k) {
        const T* leaf = leaves.values + leaves.chosen[k] * (d + 1) * leaf_size;
        const auto offset = [=](Index c, Index v) {
            return load(leaf + c * leaf_size + v * lanes<T>) - x[c];
        };
        Vec<T> weights[vectors];
#pragma GCC unroll 8
        for (Index v = 0; v < vectors; ++v) {
            Vec<T> square = zero;
            for (Index c = 0; c < d; ++c) square += offset(c, v) * offset(c, v);
            const Vec<T> kernel = exp_in_range<T>(nearest / 2 - square / 2);
            weights[v] = square <= reach ? kernel * load(leaf + d * leaf_size + v * lanes<T>) : zero;
        }
        for (Index v = 0; v < vectors; ++v) {
            sums[0] += weights[v];
#pragma GCC unroll 3
            for (Index c = 0; c < d; ++c) {
                const Vec<T> weighted = weights[v] * offset(c, v);
                sums[1 + c] += weighted;
#pragma GCC unroll 3
                for (Index b = 0; b <= c; ++b) sums[1 + d + c * (c + 1) / 2 + b] += weighted * offset(b, v);
            }
        }
    }
    for (Index s = 0; s < n_sums; ++s) out[s] += sum_lanes<T>(sums[s]);
}

/// A few leaves at a time, so that no sum in float32 grows long.
template <class T>
void gaussian_moments(const Leaves<T>& leaves, const T* x, T nearest, T reach, double* sums) {
    constexpr Index batch = 32;
    const auto add = leaves.d == 2 ? moments_in<T, 2> : leaves.d == 3 ? moments_in<T, 3> : moments_in<T, 0>;
    for (Index k = 0; k < leaves.count; k += batch) {
        add({leaves.values, leaves.d, leaves.chosen + k, min(batch, leaves.count - k)}, x, nearest, reach,
            sums);
    }
}

}  // namespace

STATBLITZ_DEFINE_KERNELS(GeometryKernels, geometry_kernels) = {screen, recur, shorten};
STATBLITZ_DEFINE_KERNELS(ByPrecision<MomentKernels>, moment_kernels) = {{gaussian_moments<float>},
                                                                        {gaussian_moments<double>}};

}  // namespace statblitz::simd
