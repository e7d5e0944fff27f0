#include "statblitz/simd/pairwise.hpp"

#include "statblitz/simd/kernels/masks.hpp"
#include "statblitz/simd/kernels/tile.hpp"

namespace statblitz::simd {
namespace {

template <class T>
struct Limits {
    using Key = double;
    static constexpr double epsilon = 0x1p-52, tiny = 1e-290, huge = 1e290, key_of_huge = huge;
};

// Positive floats order as their bits do, and integer comparisons leave the multiply-add units free.
template <>
struct Limits<float> {
    using Key = std::int32_t;
    static constexpr float epsilon = 0x1p-23f, tiny = 1e-30f, huge = 0x1p120f;
    static constexpr Key key_of_huge = (127 + 120) << 23;
};

template <class T>
void pack(const T* const* rows, Index d, const T* origin, T scale, T* panel) {
    pack_panel(rows, d, panel, [=](Vec<T> x, Index c) { return (x - (origin ? origin[c] : T(0))) * scale; });
}

template <class T>
void squared_distances(const T* panel, Index d, const T* rows, Index m, T* out, Index stride) {
    sweep_panel(
        panel, d, rows, m, [](Index, int) { return Vec<T>{}; },
        [](Vec<T> sum, Vec<T> x, Vec<T> y) { return sum + (x - y) * (x - y); },
        [=](Index j, int v, Vec<T> sum) { store(out + j * stride + v * lanes<T>, sum); });
}

// With g = (d + 4) epsilon, rounding moves |x|^2 - 2 x.c + |c|^2 by at most g (|x| + |c|)^2, which is at most
// g (8 |x|^2 + 2 |x - c|^2).
template <class T>
void nearest(const T* panel, Index d, const T* doubled, const T* norms, Index k, std::int32_t* labels,
             float* upper, float* lower) {
    using Key = typename Limits<T>::Key;
    Vec<T> own[panel_vectors] = {};
    for (Index c = 0; c < d; ++c) {
        for (int v = 0; v < panel_vectors; ++v) {
            const Vec<T> x = load(panel + c * panel_width<T> + v * lanes<T>);
            own[v] += x * x;
        }
    }
    LeastTwo<Key> found[panel_vectors];
    for (auto& two : found) two.reset(Limits<T>::key_of_huge);
    sweep_panel(
        panel, d, doubled, k, [&](Index j, int v) { return own[v] + norms[j]; },
        [](Vec<T> sum, Vec<T> x, Vec<T> y) { return sum + x * y; },
        [&](Index j, int v, Vec<T> sum) { found[v].see((Vec<Key>)sum, j); });

    const T g = static_cast<T>(d + 4) * Limits<T>::epsilon;
#pragma GCC unroll 2
    for (int v = 0; v < panel_vectors; ++v) {
        const Vec<T> error = 8 * g * own[v] + Limits<T>::tiny, zero = {};
        const Vec<T> above = (max(zero, (Vec<T>)found[v].least) + error) * (1 + 4 * g);
        const Vec<T> below = min(((Vec<T>)found[v].second - error) * (1 - 2 * g), broadcast<T>(1e37f));
        const auto trusted = (own[v] < Limits<T>::huge) & (below > T(1e-30f)) & (g < T(0.25) ? -1 : 0);
        const auto narrow_above = __builtin_convertvector(above, Vec<float, lanes<T>>);
        const auto narrow_below = __builtin_convertvector(trusted ? below : zero, Vec<float, lanes<T>>);
        const auto numbers = __builtin_convertvector(found[v].number, Vec<std::int32_t, lanes<T>>);
        __builtin_memcpy(upper + v * lanes<T>, &narrow_above, sizeof narrow_above);
        __builtin_memcpy(lower + v * lanes<T>, &narrow_below, sizeof narrow_below);
        __builtin_memcpy(labels + v * lanes<T>, &numbers, sizeof numbers);
    }
    for (int p = 0; p < panel_width<T>; ++p) {
        lower[p] = __builtin_sqrtf(lower[p]) * (1 - 1e-6f);
        upper[p] = __builtin_sqrtf(upper[p]) * (1 + 1e-6f) + 1e-18f;
    }
}

template <class T>
void within(const T* panel, Index d, const T* rows, Index m, const T* cutoffs, std::uint32_t* near) {
    sweep_panel(
        panel, d, rows, m, [](Index, int) { return Vec<T>{}; },
        [](Vec<T> sum, Vec<T> x, Vec<T> y) { return sum + (x - y) * (x - y); },
        [=](Index j, int v, Vec<T> sum) {
            const std::uint32_t bits = negative_lanes(~(sum > load(cutoffs + v * lanes<T>)));
            near[j] = v == 0 ? bits : near[j] | bits << (v * lanes<T>);
        });
}

template <class T>
double squared_distance(const T* x, const T* y, Index d, double scale) {
    constexpr int width = lanes<double>;
    const auto square = [=](Index c) {
        const Vec<double> difference = (load_widened(x + c) - load_widened(y + c)) * scale;
        return difference * difference;
    };
    Vec<double> even = {}, odd = {};
    Index c = 0;
    for (; c + 2 * width <= d; c += 2 * width) {
        even += square(c);
        odd += square(c + width);
    }
    for (; c + width <= d; c += width) even += square(c);
    double total = sum_lanes<double>(even + odd);
    for (; c < d; ++c) {
        const double difference = (static_cast<double>(x[c]) - y[c]) * scale;
        total += difference * difference;
    }
    return total;
}

template <class T, int V = 8>
void sparse_products_from(Index j, const T* values, const std::int32_t* indices, Index count, double factor,
                          const T* table, Index m, double* out) {
    constexpr int width = lanes<double>;
    for (; j + V * width <= m; j += V * width) {
        Vec<double> sums[V] = {};
        for (Index e = 0; e < count; ++e) {
            const T* row = table + indices[e] * m + j;
#pragma GCC unroll 8
            for (int v = 0; v < V; ++v) sums[v] += factor * values[e] * load_widened(row + v * width);
        }
        for (int v = 0; v < V; ++v) store(out + j + v * width, sums[v]);
    }
    if constexpr (V > 1) sparse_products_from<T, V / 2>(j, values, indices, count, factor, table, m, out);
}

template <class T>
void sparse_products(const T* values, const std::int32_t* indices, Index count, double factor, const T* table,
                     Index m, double* out) {
    sparse_products_from(0, values, indices, count, factor, table, m, out);
}

template <class T>
constexpr PairwiseKernels<T> table = {panel_width<T>,    pack<T>,   squared_distances<T>,
                                      nearest<T>,        within<T>, squared_distance<T>,
                                      sparse_products<T>};

}  // namespace

STATBLITZ_DEFINE_KERNELS(ByPrecision<PairwiseKernels>, pairwise_kernels) = {table<float>, table<double>};

}  // namespace statblitz::simd
