// The register tile of all pairwise work. A panel holds `panel_width` points across the vector lanes, one
// coordinate after another; the other side's rows are broadcast against it. What a step accumulates and what
// becomes of the finished sums are the caller's.
#pragma once

#include "statblitz/simd/kernels/transpose.hpp"

namespace statblitz::simd {
namespace {

constexpr int panel_vectors = 2;
constexpr int tile_rows = vector_registers / 4;

template <class T>
constexpr int panel_width = panel_vectors * lanes<T>;

template <class T, int C, class Map>
inline void pack_columns(const T* const* rows, Index column, Index d, T* target, Map map) {
    if constexpr (C == 1) {
        if (column == d) return;
        Vec<T> v;
        for (int r = 0; r < lanes<T>; ++r) v[r] = rows[r][column];
        store(target + column * panel_width<T>, map(v, column));
    } else {
        for (; column + C <= d; column += C) {
            Vec<T> v[C];
#pragma GCC unroll 16
            for (int r = 0; r < C; ++r) v[r] = load_pieces<T, C, lanes<T>>(rows + r, column);
            transpose<C / 2>(v, count_lanes<lanes<T>>());
#pragma GCC unroll 16
            for (int c = 0; c < C; ++c) store(target + (column + c) * panel_width<T>, map(v[c], column + c));
        }
        pack_columns<T, C / 2>(rows, column, d, target, map);
    }
}

/// Fills a panel with map(values, column) of `panel_width` rows of length d.
template <class T, class Map>
inline void pack_panel(const T* const* rows, Index d, T* panel, Map map) {
    for (int v = 0; v < panel_vectors; ++v) {
        pack_columns<T, lanes<T>>(rows + v * lanes<T>, 0, d, panel + v * lanes<T>, map);
    }
}

/// For each row j in first .. m of `rows` (m x d), in order, and each vector v of the panel: sum = start(j,
/// v); sum = step(sum, panel's coordinate, row's coordinate) for all d coordinates; finish(j, v, sum).
template <int R = tile_rows, class T, class Start, class Step, class Finish>
[[gnu::always_inline]] inline void sweep_panel(const T* panel, Index d, const T* rows, Index m, Start start,
                                               Step step, Finish finish, Index first = 0) {
    for (; first + R <= m; first += R) {
        Vec<T> sums[R][panel_vectors];
#pragma GCC unroll 16
        for (int t = 0; t < R * panel_vectors; ++t) {
            sums[t / panel_vectors][t % panel_vectors] = start(first + t / panel_vectors, t % panel_vectors);
        }
        const T* block = rows + first * d;
        Index c = 0;
        do {
            Vec<T> x[panel_vectors];
            for (int v = 0; v < panel_vectors; ++v) x[v] = load(panel + c * panel_width<T> + v * lanes<T>);
#pragma GCC unroll 8
            for (int r = 0; r < R; ++r) {
                const Vec<T> y = broadcast(block[r * d + c]);
#pragma GCC unroll 2
                for (int v = 0; v < panel_vectors; ++v) sums[r][v] = step(sums[r][v], x[v], y);
            }
        } while (++c < d);
#pragma GCC unroll 16
        for (int t = 0; t < R * panel_vectors; ++t) {
            finish(first + t / panel_vectors, t % panel_vectors, sums[t / panel_vectors][t % panel_vectors]);
        }
    }
    if constexpr (R > 1) sweep_panel<R / 2>(panel, d, rows, m, start, step, finish, first);
}

/// The two least values that each lane has seen, and the number of the least.
template <class Key>
struct LeastTwo {
    using Numbers = decltype(Vec<Key>{} < Vec<Key>{});
    Vec<Key> least, second;
    Numbers number = {};

    void reset(Key largest) { least = second = broadcast(largest); }

    [[gnu::always_inline]] void see(Vec<Key> value, Index j) {
        number = value < least ? Numbers{} + static_cast<std::int32_t>(j) : number;
        second = min(second, max(least, value));
        least = min(value, least);
    }
};

}  // namespace
}  // namespace statblitz::simd
