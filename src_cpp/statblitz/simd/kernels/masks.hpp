// From the lanes of a comparison to the bits of an integer, and loads of some lanes.
#pragma once

#include "statblitz/simd/kernels/vector.hpp"

#if defined(__AVX2__)
#include <immintrin.h>
#endif

namespace statblitz::simd {
namespace {

/// Bit k is the sign of lane k.
template <class V>
inline unsigned negative_lanes(V v) {
    constexpr int n = sizeof v / sizeof v[0];
#if defined(__AVX512F__)
    return n == 16 ? _mm512_movepi32_mask(__m512i(v)) : _mm512_movepi64_mask(__m512i(v));
#elif defined(__AVX2__)
    return n == 8 ? _mm256_movemask_ps(__m256(v)) : _mm256_movemask_pd(__m256d(v));
#else
    unsigned signs = 0;
    for (int k = 0; k < n; ++k) signs |= unsigned{v[k] < 0} << k;
    return signs;
#endif
}

/// The first `count` values as doubles, and zeros after them. Nothing beyond those is read.
template <class T>
inline Vec<double> load_first(const T* source, Index count) {
#if defined(__AVX512F__)
    const __mmask8 mask = (1u << count) - 1;
    if constexpr (sizeof(T) == 8) {
        return _mm512_maskz_loadu_pd(mask, source);
    } else {
        return _mm512_maskz_cvtps_pd(mask, _mm256_maskz_loadu_ps(mask, source));
    }
#else
    Vec<double> result;
    for (int i = 0; i < lanes<double>; ++i) result[i] = i < count ? source[i] : 0;
    return result;
#endif
}

}  // namespace
}  // namespace statblitz::simd
