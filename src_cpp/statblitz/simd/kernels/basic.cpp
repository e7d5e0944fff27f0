#include "statblitz/simd/basic.hpp"

#include "statblitz/simd/kernels/exp.hpp"

namespace statblitz::simd {
namespace {

constexpr int width = lanes<double>;
constexpr int chains = 4;  // independent sums, which hide the latency of an addition

template <class T>
double dot(const T* x, const double* y, Index n) {
    Vec<double> sums[chains] = {};
    Index i = 0;
    for (; i + chains * width <= n; i += chains * width) {
        for (int c = 0; c < chains; ++c) sums[c] += load_widened(x + i + c * width) * load(y + i + c * width);
    }
    for (; i + width <= n; i += width) sums[0] += load_widened(x + i) * load(y + i);
    double total = sum_lanes<double>((sums[0] + sums[1]) + (sums[2] + sums[3]));
    for (; i < n; ++i) total += x[i] * y[i];
    return total;
}

template <class T>
void add_scaled(const T* x, double factor, double* y, Index n) {
    Index i = 0;
    for (; i + width <= n; i += width) store(y + i, load(y + i) + factor * load_widened(x + i));
    for (; i < n; ++i) y[i] += factor * x[i];
}

template <class T>
void add_four(const T* const* x, const double* factors, double* y, Index n) {
    const T *a = x[0], *b = x[1], *c = x[2], *d = x[3];
    const double p = factors[0], q = factors[1], r = factors[2], s = factors[3];
    Index i = 0;
    for (; i + width <= n; i += width) {
        store(y + i, load(y + i) + p * load_widened(a + i) + q * load_widened(b + i) +
                         r * load_widened(c + i) + s * load_widened(d + i));
    }
    for (; i < n; ++i) y[i] = y[i] + p * a[i] + q * b[i] + r * c[i] + s * d[i];
}

// 0 * x is 0 for a finite x and NaN otherwise.
template <class T>
bool all_finite(const T* x, Index n) {
    Vec<T> sums[chains] = {};
    Index i = 0;
    for (; i + chains * lanes<T> <= n; i += chains * lanes<T>) {
        for (int c = 0; c < chains; ++c) sums[c] += T(0) * load(x + i + c * lanes<T>);
    }
    T total = sum_lanes<T>((sums[0] + sums[1]) + (sums[2] + sums[3]));
    for (; i < n; ++i) total += T(0) * x[i];
    return total == 0;
}

template <class T>
void exp_in_place(T* x, Index n) {
    Index i = 0;
    for (; i + lanes<T> <= n; i += lanes<T>) store(x + i, exp<T>(load(x + i)));
    if (i == n) return;
    Vec<T> tail = {};
    __builtin_memcpy(&tail, x + i, (n - i) * sizeof(T));
    tail = exp<T>(tail);
    __builtin_memcpy(x + i, &tail, (n - i) * sizeof(T));
}

// 1 + x = 2^e m with m within a factor of sqrt(2) of 1, and log(m) = 2 atanh((m - 1) / (m + 1)).
inline Vec<double> log1p(Vec<double> x) {
    using V = Vec<double>;
    using Bits = Vec<std::uint64_t>;
    constexpr std::uint64_t root_half = 0x3fe6a09e667f3bcd, two_to_52 = 0x4330000000000000;
    const V sum = 1 + x;
    const Bits exponent = (Bits(sum) - root_half) >> 52;
    const V m = V(Bits(sum) - (exponent << 52)), e = V(exponent | two_to_52) - 0x1p52;
    const V excess = e == 0 ? x : m - 1, s = excess / (2 + excess), square = s * s;
    V series = broadcast(2.0 / 21);
#pragma GCC unroll 10
    for (int k = 19; k > 0; k -= 2) series = series * square + 2.0 / k;
    return e * 0.6931471805599453 + s * series;
}

template <class T>
void log1p_in_place(T* x, Index n) {
    Index i = 0;
    for (; i + width <= n; i += width) {
        const Vec<double> values = log1p(load_widened(x + i));
        for (int lane = 0; lane < width; ++lane) x[i + lane] = T(values[lane]);
    }
    for (; i < n; ++i) x[i] = T(log1p(broadcast<double>(x[i]))[0]);
}

template <class T>
constexpr BasicKernels<T> table = {dot<T>,        add_scaled<T>,   add_four<T>,
                                   all_finite<T>, exp_in_place<T>, log1p_in_place<T>};

}  // namespace

STATBLITZ_DEFINE_KERNELS(ByPrecision<BasicKernels>, basic_kernels) = {table<float>, table<double>};

}  // namespace statblitz::simd
