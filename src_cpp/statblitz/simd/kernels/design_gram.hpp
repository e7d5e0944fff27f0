// Gram products of a design's columns: bands are centred and packed into panels, and multiplied by tiles.
#pragma once

#include "statblitz/simd/design.hpp"
#include "statblitz/simd/kernels/masks.hpp"
#include "statblitz/simd/kernels/transpose.hpp"

namespace statblitz::simd {
namespace {

template <class P>
inline void store_narrowed(P* target, Vec<double> values) {
    using Narrow = VectorOf<P, lanes<double>>;
    *reinterpret_cast<typename Narrow::Unaligned*>(target) =
        __builtin_convertvector(values, typename Narrow::Type);
}

template <class T, class P>
void pack(DesignBand<T> band, P* __restrict panels) {
    for (Index first = 0; first < band.cols; first += gram_panel_width<P>) {
        const T* starts[gram_panel_width<P>];
        const T* ahead[gram_panel_width<P>];
        double centers[gram_panel_width<P>];
        const Index count = min<Index>(gram_panel_width<P>, band.cols - first);
        bool are_adjacent = true;
        for (int c = 0; c < gram_panel_width<P>; ++c) {  // the last column fills up the last panel
            starts[c] = band.starts[min(first + c, band.cols - 1)];
            centers[c] = band.centers[min(first + c, band.cols - 1)];
            ahead[c] = band.starts[min(first + c + 2 * gram_panel_width<P>, band.cols - 1)];
            are_adjacent &= c >= count || starts[c] == starts[0] + c;
        }
        if (are_adjacent) {
            for (Index i = 0; i < band.rows; ++i, panels += gram_panel_width<P>) {
                __builtin_prefetch(ahead[0] + band.offsets[i]);
                for (int c = 0; c < gram_panel_width<P>; c += lanes<double>) {
                    const Vec<double> values = load_first(
                        starts[c] + band.offsets[i], max<Index>(0, min<Index>(lanes<double>, count - c)));
                    store_narrowed(panels + c, (values - load(centers + c)) * band.scales[i]);
                }
            }
            continue;
        }
        for (Index i = 0; i < band.rows; ++i, panels += gram_panel_width<P>) {
            const Index offset = band.offsets[i];
            // Rows that lie side by side in each column are read as vectors, and transposed.
            if (i + lanes<double> <= band.rows &&
                band.offsets[i + lanes<double> - 1] == offset + lanes<double> - 1) {
                for (int c = 0; c < gram_panel_width<P>; c += lanes<double>) {
                    Vec<double> values[lanes<double>];
                    for (int lane = 0; lane < lanes<double>; ++lane) {
                        __builtin_prefetch(ahead[c + lane] + offset, 0, 2);
                        values[lane] = load_widened(starts[c + lane] + offset);
                    }
                    transpose<lanes<double> / 2>(values, count_lanes<lanes<double>>());
                    for (int r = 0; r < lanes<double>; ++r)
                        store_narrowed(panels + r * gram_panel_width<P> + c,
                                       (values[r] - load(centers + c)) * band.scales[i + r]);
                }
                i += lanes<double> - 1, panels += (lanes<double> - 1) * gram_panel_width<P>;
                continue;
            }
            __builtin_prefetch(ahead[i % gram_panel_width<P>] + offset);
            for (int c = 0; c < gram_panel_width<P>; c += lanes<double>) {
                Vec<double> values;
                for (int lane = 0; lane < lanes<double>; ++lane) values[lane] = starts[c + lane][offset];
                store_narrowed(panels + c, (values - load(centers + c)) * band.scales[i]);
            }
        }
    }
}

constexpr int tile_rows = vector_registers / 4, tile_vectors = 3;

template <class P>
inline const P* packed_column(const P* panels, Index column, Index depth) {
    return panels + column / gram_panel_width<P> * gram_panel_width<P> * depth + column % gram_panel_width<P>;
}

template <class P>
inline void add_row(const P* source, double* target, Index n) {
    Index i = 0;
    for (; i + lanes<double> <= n; i += lanes<double>)
        store(target + i, load(target + i) + load_widened(source + i));
    for (; i < n; ++i) target[i] += source[i];
}

/// Adds the products of tile_rows left columns with C vectors of right columns, or their first rows x cols.
template <class P, int C = tile_vectors>
void add_gram_tile(const P* left, const P* const* right, Index depth, double* out, Index stride, Index rows,
                   Index cols) {
    if constexpr (C > 1) {
        if (cols <= (C - 1) * lanes<P>)
            return add_gram_tile<P, C - 1>(left, right, depth, out, stride, rows, cols);
    }
    for (Index a = 0; a < rows; ++a) {
        for (int c = 0; c <= C * lanes<P>; c += 8) __builtin_prefetch(out + a * stride + c);
    }
    Vec<P> sums[tile_rows][C] = {};
#pragma GCC unroll 2
    for (Index i = 0; i < depth * gram_panel_width<P>; i += gram_panel_width<P>) {
        Vec<P> values[C];
        for (int c = 0; c < C; ++c) values[c] = load(right[c] + i);
        for (int a = 0; a < tile_rows; ++a) {
            for (int c = 0; c < C; ++c) sums[a][c] += left[i + a] * values[c];
        }
    }
    P tile[tile_rows][C * lanes<P>];
#pragma GCC unroll 8
    for (int a = 0; a < tile_rows; ++a) {
#pragma GCC unroll 3
        for (int c = 0; c < C; ++c) store(tile[a] + c * lanes<P>, sums[a][c]);
    }
    for (Index a = 0; a < rows; ++a) add_row(tile[a], out + a * stride, cols);
}

template <class P>
void add_gram(const P* left, Index n_left, const P* right, Index n_right, Index depth, double* out,
              Index stride) {
    for (Index b = 0; b < n_right; b += tile_vectors * lanes<P>) {
        const P* vectors[tile_vectors];
        for (int c = 0; c < tile_vectors; ++c) vectors[c] = packed_column(right, b + c * lanes<P>, depth);
        for (Index a = left == right ? b / tile_rows * tile_rows : 0; a < n_left; a += tile_rows) {
            const Index end = left == right ? min(n_right, a + tile_rows) : n_right;
            add_gram_tile(packed_column(left, a, depth), vectors, depth, out + a * stride + b, stride,
                          min<Index>(tile_rows, n_left - a), min<Index>(tile_vectors * lanes<P>, end - b));
        }
    }
}

}  // namespace
}  // namespace statblitz::simd
