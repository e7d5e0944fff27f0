// Turns short runs of scattered rows into one vector for each column, in registers.
#pragma once

#include "statblitz/simd/kernels/vector.hpp"

namespace statblitz::simd {
namespace {

template <int... I>
struct Lanes {};

template <int N, int... I>
constexpr auto count_lanes() {
    if constexpr (N == 0) {
        return Lanes<I...>{};
    } else {
        return count_lanes<N - 1, N - 1, I...>();
    }
}

template <class V, int... I>
inline auto concatenate(V a, V b, Lanes<I...>) {
    return __builtin_shufflevector(a, b, I...);
}

/// N lanes: C values from `column` on of each of rows[0], rows[C], rows[2 C], ...
template <class T, int C, int N>
inline Vec<T, N> load_pieces(const T* const* rows, Index column) {
    if constexpr (N == C) {
        return *reinterpret_cast<const typename VectorOf<T, N>::Unaligned*>(rows[0] + column);
    } else {
        return concatenate(load_pieces<T, C, N / 2>(rows, column),
                           load_pieces<T, C, N / 2>(rows + N / 2, column), count_lanes<N>());
    }
}

/// Transposes the C x C blocks that lie side by side in `v`, by swapping blocks of size S, S / 2, ..., 1.
template <int S, int C, class V, int... I>
[[gnu::always_inline]] inline void transpose(V (&v)[C], Lanes<I...> all) {
    constexpr int n = sizeof...(I);
#pragma GCC unroll 16
    for (int r = 0; r < C; ++r) {
        if (r & S) continue;
        const V a = v[r], b = v[r | S];
        v[r] = __builtin_shufflevector(a, b, (I & S ? n + I - S : I)...);
        v[r | S] = __builtin_shufflevector(a, b, (I & S ? n + I : I + S)...);
    }
    if constexpr (S > 1) transpose<S / 2>(v, all);
}

}  // namespace
}  // namespace statblitz::simd
