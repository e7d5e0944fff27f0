#include "statblitz/simd/cluster.hpp"

#include "statblitz/simd/kernels/vector.hpp"

namespace statblitz::simd {
namespace {

constexpr int width = lanes<double>;

struct Half {
    std::uint16_t bits;
};

template <class Stored>
inline Stored value_of(Stored stored) {
    return stored;
}

/// For finite values. A subnormal one is an integer times 2^-24.
inline float value_of(Half half) {
    const std::int32_t size = half.bits & 0x7fff, is_normal = -(size >= 0x400);
    const std::int32_t small = __builtin_bit_cast(std::int32_t, static_cast<float>(size) * 0x1p-24f);
    const std::uint32_t bits = (((size << 13) + (112 << 23)) & is_normal) | (small & ~is_normal);
    return __builtin_bit_cast(float, bits | (half.bits & 0x8000u) << 16);
}

template <class Stored, class T>
void convert_from(const void* row, Index d, double factor, T* __restrict out) {
    const Stored* __restrict values = static_cast<const Stored*>(row);
    for (Index c = 0; c < d; ++c) out[c] = static_cast<T>(factor * value_of(values[c]));
}

template <class T>
void convert(const void* row, Element element, Index d, double factor, T* out) {
    switch (element) {
        case Element::float64:
            return convert_from<double>(row, d, factor, out);
        case Element::float32:
            return convert_from<float>(row, d, factor, out);
        case Element::float16:
            return convert_from<Half>(row, d, factor, out);
        case Element::int8:
            return convert_from<std::int8_t>(row, d, factor, out);
        case Element::uint8:
            return convert_from<std::uint8_t>(row, d, factor, out);
    }
}

template <class T>
void add_rows(const T* data, Index d, const T* origin, const Index* rows, Index count, const Index* sources,
              const std::int32_t* slots, const double* weights, double* sums) {
    const auto row = [=](Index i) { return data + (sources ? sources[i] : i) * d; };
    const Index lookahead = 2 + 2048 / (d * static_cast<Index>(sizeof(T)));
    for (Index r = 0; r < count; ++r) {
        const Index i = rows[r];
        const T* x = row(i);
        const T* ahead = row(rows[min(r + lookahead, count - 1)]);
        const double weight = weights ? weights[i] : 1;
        double* sum = slots ? sums + slots[i] * d : sums;
        Index c = 0;
        for (; c + width <= d; c += width) {
            __builtin_prefetch(ahead + c);
            store(sum + c, load(sum + c) + weight * (load_widened(x + c) - load_widened(origin + c)));
        }
        for (; c < d; ++c) sum[c] += weight * (static_cast<double>(x[c]) - origin[c]);
    }
}

template <class T>
double move_center(const double* sum, double weight, const T* origin, Index d, double scale, T* center) {
    Vec<double> moves = {};
    Index c = 0;
    for (; c + width <= d; c += width) {
        const Vec<double> before = load_widened(center + c);
        const auto mean =
            __builtin_convertvector(load_widened(origin + c) + load(sum + c) / weight, Vec<T, width>);
        __builtin_memcpy(center + c, &mean, sizeof mean);
        const Vec<double> move = (load_widened(center + c) - before) * scale;
        moves += move * move;
    }
    double total = sum_lanes<double>(moves);
    for (; c < d; ++c) {
        const double before = center[c];
        center[c] = static_cast<T>(origin[c] + sum[c] / weight);
        total += ((center[c] - before) * scale) * ((center[c] - before) * scale);
    }
    return total;
}

template <class T>
double sum_of_least(const T* a, const T* b, const double* weights, Index n) {
    constexpr int parts = lanes<T> / width;
    Vec<double> sums[parts] = {};
    Index i = 0;
    for (; i + lanes<T> <= n; i += lanes<T>) {
        T least[lanes<T>];
        store(least, min(load(a + i), load(b + i)));
        for (int p = 0; p < parts; ++p) {
            sums[p] +=
                load_widened(least + p * width) * (weights ? load(weights + i + p * width) : broadcast(1.));
        }
    }
    double total = 0;
    for (const auto& sum : sums) total += sum_lanes<double>(sum);
    for (; i < n; ++i) total += min(a[i], b[i]) * (weights ? weights[i] : 1);
    return total;
}

Index shrink_margins(float* margins, const std::int32_t* labels, const float* drifts, Index n, Index first,
                     Index* spent) {
    Index count = 0;
    for (Index i = 0; i < n; ++i) {
        const float margin =
            margins[i] * (1 - 0x1p-22f) - drifts[labels[i]];  // the factor outweighs rounding
        margins[i] = margin;
        spent[count] = first + i;
        count += !(margin > 0);
    }
    return count;
}

template <class T>
constexpr ClusterKernels<T> table = {convert<T>, add_rows<T>, move_center<T>, sum_of_least<T>,
                                     shrink_margins};

}  // namespace

STATBLITZ_DEFINE_KERNELS(ByPrecision<ClusterKernels>, cluster_kernels) = {table<float>, table<double>};

}  // namespace statblitz::simd
