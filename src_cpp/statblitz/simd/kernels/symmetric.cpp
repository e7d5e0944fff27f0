#include "statblitz/simd/symmetric.hpp"

#include "statblitz/simd/kernels/vector.hpp"

namespace statblitz::simd {
namespace {

using V = Vec<double>;
constexpr int width = lanes<double>;

void reflect(double* a, Index n, Index stride, const double* v, const double* w, const double* u,
             double* out) {
    constexpr int R = vector_registers / 8;
    for (Index i = 0; i < n; i += R) {
        V sums[R] = {}, own_v[R], own_w[R], own_u[R];
        for (int r = 0; r < R; ++r)
            own_v[r] = broadcast(v[i + r]), own_w[r] = broadcast(w[i + r]), own_u[r] = broadcast(u[i + r]);
        const Index block = i / 8 * 8;
        for (Index j = 0; j < block + 8; j += width) {
            const V v_j = load(v + j), w_j = load(w + j), u_j = load(u + j);
            V mirrored = load(out + j);
#pragma GCC unroll 4
            for (int r = 0; r < R; ++r) {
                double* at = a + (i + r) * stride + j;
                const V value = load(at) - own_v[r] * w_j - own_w[r] * v_j;
                store(at, value);
                sums[r] += value * u_j;
                mirrored += value * own_u[r];
            }
            if (j < block) store(out + j, mirrored);
        }
#pragma GCC unroll 4
        for (int r = 0; r < R; ++r) out[i + r] += sum_lanes<double>(sums[r]);
    }
}

template <int R = vector_registers / 8>
void multiply_pair(const double* a, Index stride, Index i, Index end, const double* x, Index n, double* out) {
    for (; i + R <= end; i += R) {
        V sums[R][2] = {}, own[R][2];
        for (int r = 0; r < R; ++r) own[r][0] = broadcast(x[i + r]), own[r][1] = broadcast(x[n + i + r]);
        Index first = 0;
        for (; first + width <= i; first += width) {
            const V others[2] = {load(x + first), load(x + n + first)};
            V mirrored[2] = {load(out + first), load(out + n + first)};
#pragma GCC unroll 4
            for (int r = 0; r < R; ++r) {
                __builtin_prefetch(a + (i + R + r) * stride + first, 0, 2);
                const V value = load(a + (i + r) * stride + first);
                for (int k = 0; k < 2; ++k) sums[r][k] += value * others[k], mirrored[k] += value * own[r][k];
            }
            store(out + first, mirrored[0]);
            store(out + n + first, mirrored[1]);
        }
#pragma GCC unroll 4
        for (int r = 0; r < R; ++r) {
            const double* row = a + (i + r) * stride;
#pragma GCC unroll 2
            for (int k = 0; k < 2; ++k) {
                const double* vector = x + k * n;
                double total = sum_lanes<double>(sums[r][k]) + row[i + r] * vector[i + r];
                for (Index j = first; j < i + r; ++j)
                    total += row[j] * vector[j], out[k * n + j] += row[j] * vector[i + r];
                out[k * n + i + r] += total;
            }
        }
    }
    if constexpr (R > 1) multiply_pair<1>(a, stride, i, end, x, n, out);
}

}  // namespace

STATBLITZ_DEFINE_KERNELS(SymmetricKernels, symmetric_kernels) = {reflect, multiply_pair<>};

}  // namespace statblitz::simd
