#include "statblitz/simd/cluster.hpp"

#include "statblitz/simd/kernels/vector.hpp"

namespace statblitz::simd {
namespace {

constexpr int width = lanes<double>;

template <class T>
void add_rows(const T* data, Index d, const T* origin, const Index* rows, Index count,
              const std::int32_t* labels, const double* weights, double* sums) {
    const Index lookahead = 2 + 2048 / (d * static_cast<Index>(sizeof(T)));
    for (Index r = 0; r < count; ++r) {
        const Index i = rows[r];
        const T* x = data + i * d;
        const T* ahead = data + rows[min(r + lookahead, count - 1)] * d;
        const double weight = weights ? weights[i] : 1;
        double* sum = sums + labels[i] * d;
        Index c = 0;
        for (; c + width <= d; c += width) {
            __builtin_prefetch(ahead + c);
            store(sum + c, load(sum + c) + weight * (load_widened(x + c) - load_widened(origin + c)));
        }
        for (; c < d; ++c) sum[c] += weight * (static_cast<double>(x[c]) - origin[c]);
    }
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
constexpr ClusterKernels<T> table = {add_rows<T>, sum_of_least<T>, shrink_margins};

}  // namespace

STATBLITZ_DEFINE_KERNELS(ByPrecision<ClusterKernels>, cluster_kernels) = {table<float>, table<double>};

}  // namespace statblitz::simd
