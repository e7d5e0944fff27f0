// The native vector type, for the files in this folder alone. They are compiled once for each instruction
// set, so all that they define has internal linkage and they instantiate no std:: template: the linker could
// otherwise keep an AVX copy of a function that baseline code calls too.
#pragma once

#include <cstdint>

#include "statblitz/core/index.hpp"

namespace statblitz::simd {
namespace {

#if defined(__AVX512F__)
constexpr int vector_bytes = 64;
#elif defined(__AVX2__)
constexpr int vector_bytes = 32;
#else
constexpr int vector_bytes = 16;
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int vector_registers = 32;
#else
constexpr int vector_registers = 16;
#endif

template <class T>
constexpr int lanes = vector_bytes / sizeof(T);

template <class T, int N>
struct VectorOf {
    typedef T Type __attribute__((vector_size(N * sizeof(T))));
    typedef T Unaligned __attribute__((vector_size(N * sizeof(T)), aligned(alignof(T)), may_alias));
};

template <class T, int N = lanes<T>>
using Vec = typename VectorOf<T, N>::Type;

template <class T>
inline Vec<T> load(const T* source) {
    return *reinterpret_cast<const typename VectorOf<T, lanes<T>>::Unaligned*>(source);
}

template <class T>
inline void store(T* target, Vec<T> value) {
    *reinterpret_cast<typename VectorOf<T, lanes<T>>::Unaligned*>(target) = value;
}

/// Loads lanes<double> values of either precision as doubles.
template <class T>
inline Vec<double> load_widened(const T* source) {
    // Lane by lane: gcc 12 splits __builtin_convertvector in two, but makes this one instruction.
    Vec<double> result;
    for (int i = 0; i < lanes<double>; ++i) result[i] = source[i];
    return result;
}

template <>
[[maybe_unused]] inline Vec<double> load_widened(const double* source) {
    return load(source);
}

template <class T>
inline Vec<T> broadcast(T value) {
    return value - Vec<T>{};  // x - 0 is exact, also for -0, so the subtraction compiles to nothing
}

/// For scalars and vectors alike.
template <class V>
constexpr V min(V a, V b) {
    return a < b ? a : b;
}

template <class V>
constexpr V max(V a, V b) {
    return a > b ? a : b;
}

inline Vec<double> square_root(Vec<double> x) {
    for (int i = 0; i < lanes<double>; ++i) x[i] = __builtin_sqrt(x[i]);
    return x;
}

inline Vec<std::uint32_t> rotate(Vec<std::uint32_t> x, int bits) {
    return x << bits | x >> (32 - bits);
}

template <class T, int N = lanes<T>>
inline T sum_lanes(Vec<T, N> value) {
    if constexpr (N == 2) {
        return value[0] + value[1];
    } else {
        Vec<T, N / 2> halves[2];
        __builtin_memcpy(halves, &value, sizeof value);
        return sum_lanes<T, N / 2>(halves[0] + halves[1]);
    }
}

}  // namespace
}  // namespace statblitz::simd
