#include "statblitz/simd/design.hpp"

#include "statblitz/simd/kernels/design_gram.hpp"
#include "statblitz/simd/kernels/masks.hpp"
#include "statblitz/simd/kernels/transpose.hpp"

namespace statblitz::simd {
namespace {

using V = Vec<double>;
constexpr int width = lanes<double>;

inline V scale_vector(const double* scale, Index i) {
    return scale ? load(scale + i) : broadcast(1.0);
}
inline double scale_at(const double* scale, Index i) {
    return scale ? scale[i] : 1.0;
}

template <class T>
double dot(const T* x, double center, const double* scale, const double* r, Index n) {
    const auto term = [&](Index i) { return (load_widened(x + i) - center) * scale_vector(scale, i); };
    V sums[4] = {};
    Index i = 0;
    for (; i + 4 * width <= n; i += 4 * width) {
        for (int c = 0; c < 4; ++c) sums[c] += term(i + c * width) * load(r + i + c * width);
    }
    for (; i + width <= n; i += width) sums[0] += term(i) * load(r + i);
    double total = sum_lanes<double>((sums[0] + sums[1]) + (sums[2] + sums[3]));
    for (; i < n; ++i) total += (x[i] - center) * scale_at(scale, i) * r[i];
    return total;
}

template <class T>
void add(const T* x, double center, const double* scale, double factor, double* r, Index n) {
    Index i = 0;
    for (; i + width <= n; i += width) {
        store(r + i, load(r + i) + (load_widened(x + i) - center) * scale_vector(scale, i) * factor);
    }
    for (; i < n; ++i) r[i] += (x[i] - center) * scale_at(scale, i) * factor;
}

/// A whole vector, or if `Partial` the `count` values that end a row.
template <bool Partial, class T>
inline V load_part(const T* source, Index count) {
    if constexpr (Partial) return load_first(source, count);
    return load_widened(source);
}

template <bool Partial>
inline void store_part(double* target, V values, Index count) {
    if constexpr (!Partial) return store(target, values);
    for (Index c = 0; c < count; ++c) target[c] = values[c];
}

/// Calls body<C, Partial>(begin, end, j) for C vectors of columns from j, over bands of a row-major block. A
/// band of long rows is low, since the processor follows only a few streams.
template <int C, class T, class Body>
inline void for_bands(const DesignBlock<T>& block, Body body) {
    const Index height = block.cols <= 32 ? 64 : block.cols <= 128 ? 32 : 8;
    for (Index begin = 0; begin < block.rows; begin += height) {
        const Index end = min(block.rows, begin + height);
        Index j = 0;
        for (; j + C * width <= block.cols; j += C * width) body.template operator()<C, false>(begin, end, j);
        for (; C > 2 && j + 2 * width <= block.cols; j += 2 * width)
            body.template operator()<2, false>(begin, end, j);
        for (; j + width <= block.cols; j += width) body.template operator()<1, false>(begin, end, j);
        if (j < block.cols) body.template operator()<1, true>(begin, end, j);
    }
}

template <class T>
void moments(DesignBlock<T> block, const double* scale, double* sums, double* squares) {
    const auto add_one = [&](T x, Index i, Index j) {
        const double deviation = (x - block.centers[j]) * scale_at(scale, i);
        sums[j] += deviation * scale_at(scale, i);
        squares[j] += deviation * deviation;
    };
    if (block.column_major) {
        for (Index j = 0; j < block.cols; ++j) {
            const T* x = block.data + j * block.stride;
            V sum = {}, square = {};
            Index i = 0;
            for (; i + width <= block.rows; i += width) {
                __builtin_prefetch(x + block.stride + i, 0, 2);
                const V deviation = (load_widened(x + i) - block.centers[j]) * scale_vector(scale, i);
                sum += deviation * scale_vector(scale, i);
                square += deviation * deviation;
            }
            sums[j] += sum_lanes<double>(sum);
            squares[j] += sum_lanes<double>(square);
            for (; i < block.rows; ++i) add_one(x[i], i, j);
        }
        return;
    }
    for_bands<vector_registers / 8>(block, [=]<int C, bool Partial>(Index begin, Index end, Index j) {
        const Index left = block.cols - j, ahead = (end - begin) * block.stride;
        V centers[C], sum[C] = {}, square[C] = {};
        for (int c = 0; c < C; ++c) centers[c] = load_part<Partial>(block.centers + j + c * width, left);
        for (Index i = begin; i < end; ++i) {
            const T* x = block.data + i * block.stride + j;
            const double row_scale = scale_at(scale, i);
            if (row_scale == 0) continue;
            for (int c = 0; c < C; ++c) {
                __builtin_prefetch(x + ahead + c * width, 0, 2);
                const V deviation = (load_part<Partial>(x + c * width, left) - centers[c]) * row_scale;
                sum[c] += deviation * row_scale;
                square[c] += deviation * deviation;
            }
        }
#pragma GCC unroll 4
        for (int c = 0; c < C; ++c) {
            const Index at = j + c * width;
            store_part<Partial>(sums + at, load_part<Partial>(sums + at, left) + sum[c], left);
            store_part<Partial>(squares + at, load_part<Partial>(squares + at, left) + square[c], left);
        }
    });
}

/// Vectors run down C columns of a column-major block, from column j.
template <class T, int K, int C>
inline void correlate_down(const DesignBlock<T>& block, Index j, const double* const* u, double* const* out) {
    const T* x = block.data + j * block.stride;
    V sums[C][K] = {};
    Index i = 0;
    for (; i + width <= block.rows; i += width) {
        V values[C];
        for (int c = 0; c < C; ++c) {
            __builtin_prefetch(x + (c + C) * block.stride + i, 0, 2);
            values[c] = load_widened(x + c * block.stride + i) - block.centers[j + c];
        }
        for (int k = 0; k < K; ++k) {
            const V weights = load(u[k] + i);
            for (int c = 0; c < C; ++c) sums[c][k] += values[c] * weights;
        }
    }
#pragma GCC unroll 4
    for (int c = 0; c < C; ++c) {
#pragma GCC unroll 8
        for (int k = 0; k < K; ++k) out[k][j + c] += sum_lanes<double>(sums[c][k]);
    }
    for (; i < block.rows; ++i) {
        for (int c = 0; c < C; ++c) {
            const double value = x[c * block.stride + i] - block.centers[j + c];
            for (int k = 0; k < K; ++k) out[k][j + c] += value * u[k][i];
        }
    }
}

/// C vectors lie across the columns of a row-major block, from column j, over the rows begin .. end.
template <class T, int K, int C, bool Partial>
inline void correlate_across(const DesignBlock<T>& block, Index begin, Index end, Index j,
                             const double* const* u, double* const* out) {
    const Index left = block.cols - j, ahead = (end - begin) * block.stride;
    V sums[C][K] = {};
    for (Index i = begin; i < end; ++i) {
        const T* x = block.data + i * block.stride + j;
        V values[C];
        for (int c = 0; c < C; ++c) {
            __builtin_prefetch(x + ahead + c * width, 0, 2);
            values[c] = load_part<Partial>(x + c * width, left) -
                        load_part<Partial>(block.centers + j + c * width, left);
        }
        for (int k = 0; k < K; ++k) {
            for (int c = 0; c < C; ++c) sums[c][k] += values[c] * u[k][i];
        }
    }
#pragma GCC unroll 4
    for (int c = 0; c < C; ++c) {
#pragma GCC unroll 8
        for (int k = 0; k < K; ++k) {
            double* target = out[k] + j + c * width;
            store_part<Partial>(target, load_part<Partial>(target, left) + sums[c][k], left);
        }
    }
}

template <class T, int K = max_correlations>
void correlate(DesignBlock<T> block, const double* const* u, int count, double* const* out) {
    if constexpr (K > 1) {
        if (count < K) return correlate<T, K - 1>(block, u, count, out);
    }
    constexpr int C = min(4, (vector_registers - 2) / (K + 1));
    if (block.column_major) {
        Index j = 0;
        for (; j + C <= block.cols; j += C) correlate_down<T, K, C>(block, j, u, out);
        for (; j < block.cols; ++j) correlate_down<T, K, 1>(block, j, u, out);
        return;
    }
    for_bands<C>(block, [=]<int N, bool Partial>(Index begin, Index end, Index j) {
        correlate_across<T, K, N, Partial>(block, begin, end, j, u, out);
    });
}

/// Lane r of the result is the sum of the lanes of v[r]. It takes far fewer shuffles than one sum at a time.
template <int S = width / 2, int... I>
[[gnu::always_inline]] inline V sum_each(V* v, Lanes<I...> all) {
#pragma GCC unroll 4
    for (int r = 0; r < S; ++r) {
        v[r] = __builtin_shufflevector(v[r], v[r + S], (I & S ? width + I - S : I)...) +
               __builtin_shufflevector(v[r], v[r + S], (I & S ? width + I : I + S)...);
    }
    if constexpr (S > 1) return sum_each<S / 2>(v, all);
    return v[0];
}

/// R rows of a row-major block, from row i.
template <class T, int K, int R>
inline void combine_across(const DesignBlock<T>& block, Index i, const double* const* coefs,
                           double* const* out) {
    const T* x = block.data + i * block.stride;
    constexpr int padded = (R * K + width - 1) / width * width;
    V sums[padded] = {};
    const auto add = [&]<bool Partial>(Index j) __attribute__((always_inline)) {
        const Index left = block.cols - j;
        const V centers = load_part<Partial>(block.centers + j, left);
        V values[R];
#pragma GCC unroll 8
        for (int r = 0; r < R; ++r) {
            __builtin_prefetch(x + (r + 2 * R) * block.stride + j, 0, 2);
            values[r] = load_part<Partial>(x + r * block.stride + j, left) - centers;
        }
#pragma GCC unroll 8
        for (int k = 0; k < K; ++k) {
            const V factors = load_part<Partial>(coefs[k] + j, left);
#pragma GCC unroll 8
            for (int r = 0; r < R; ++r) sums[k * R + r] += values[r] * factors;
        }
    };
    Index j = 0;
    for (; j + width <= block.cols; j += width) add.template operator()<false>(j);
    if (j < block.cols) add.template operator()<true>(j);
    double totals[padded];
#pragma GCC unroll 8
    for (int at = 0; at < padded; at += width) store(totals + at, sum_each(sums + at, count_lanes<width>()));
#pragma GCC unroll 8
    for (int k = 0; k < K; ++k) __builtin_memcpy(out[k] + i, totals + k * R, R * sizeof(double));
}

constexpr int columns_at_once = 8;

/// Adds the terms of some columns of a column-major block, for C vectors of rows from row i.
template <class T, int K, int C>
inline void combine_down(const DesignBlock<T>& block, Index i, const Index* columns, int count,
                         const double* const* coefs, double* const* out) {
    V sums[C][K];
    for (int c = 0; c < C; ++c) {
        for (int k = 0; k < K; ++k) sums[c][k] = load(out[k] + i + c * width);
    }
    for (int a = 0; a < count; ++a) {
        const Index j = columns[a];
        V values[C];
        for (int c = 0; c < C; ++c)
            values[c] = load_widened(block.data + j * block.stride + i + c * width) - block.centers[j];
        for (int k = 0; k < K; ++k) {
            for (int c = 0; c < C; ++c) sums[c][k] += values[c] * coefs[k][j];
        }
    }
    for (int c = 0; c < C; ++c) {
        for (int k = 0; k < K; ++k) store(out[k] + i + c * width, sums[c][k]);
    }
}

template <class T, int K = vector_registers / 4>
void combine(DesignBlock<T> block, const double* const* coefs, int count, double* const* out) {
    if constexpr (K > 1) {
        if (count < K) return combine<T, K - 1>(block, coefs, count, out);
    }
    constexpr int C = min(4, (vector_registers - 1) / (K + 1));
    if (block.column_major) {
        for (int k = 0; k < K; ++k) __builtin_memset(out[k], 0, block.rows * sizeof(double));
        for (Index j = 0; j < block.cols;) {
            Index columns[columns_at_once];
            int used = 0;
            for (; j < block.cols && used < columns_at_once; ++j) {
                bool is_used = false;
                for (int k = 0; k < K; ++k) is_used |= coefs[k][j] != 0;
                if (is_used) columns[used++] = j;
            }
            Index i = 0;
            for (; i + C * width <= block.rows; i += C * width)
                combine_down<T, K, C>(block, i, columns, used, coefs, out);
            for (; i < block.rows; ++i) {
                for (int a = 0; a < used; ++a) {
                    const double value =
                        block.data[columns[a] * block.stride + i] - block.centers[columns[a]];
                    for (int k = 0; k < K; ++k) out[k][i] += value * coefs[k][columns[a]];
                }
            }
        }
    } else {
        Index i = 0;
        for (; i + C <= block.rows; i += C) combine_across<T, K, C>(block, i, coefs, out);
        for (; i < block.rows; ++i) combine_across<T, K, 1>(block, i, coefs, out);
    }
    if (count > K) combine<T>(block, coefs + K, count - K, out + K);
}

// One loop scores a group of rows and adds up the group before it, which is in the cache. So the second
// product is done while the first waits for memory.
template <class T>
void curve(DesignBlock<T> block, const Index* rows, Index count, const double* coefs, double intercept,
           const double* h, const double* scale, double* scores, double* out) {
    constexpr int R = max(width, vector_registers / 4);
    const T *next[R], *last[R];
    double factors[R] = {};
    for (int r = 0; r < R; ++r) last[r] = block.data + rows[0] * block.stride;
    for (Index first = 0; first < count + R; first += R) {
        for (int r = 0; r < R; ++r) next[r] = block.data + rows[min(first + r, count - 1)] * block.stride;
        V sums[R] = {};
        const auto add = [&]<bool Partial>(Index j) __attribute__((always_inline)) {
            const Index left = block.cols - j;
            const V centers = load_part<Partial>(block.centers + j, left),
                    own = load_part<Partial>(coefs + j, left);
            V total = load_part<Partial>(out + j, left);
#pragma GCC unroll 8
            for (int r = 0; r < R; ++r) {
                sums[r] += (load_part<Partial>(next[r] + j, left) - centers) * own;
                total += (load_part<Partial>(last[r] + j, left) - centers) * factors[r];
            }
            store_part<Partial>(out + j, total, left);
        };
        Index j = 0;
        for (; j + width <= block.cols; j += width) add.template operator()<false>(j);
        if (j < block.cols) add.template operator()<true>(j);
        double totals[R];
#pragma GCC unroll 8
        for (int at = 0; at < R; at += width) store(totals + at, sum_each(sums + at, count_lanes<width>()));
        for (int r = 0; r < R; ++r) {
            last[r] = next[r], factors[r] = 0;
            if (first + r >= count) continue;
            const Index i = rows[first + r];
            scores[i] = totals[r] * scale_at(scale, i) + intercept;
            factors[r] = scores[i] * h[i] * scale_at(scale, i);
        }
    }
}

/// Calls body(x, centers, j) for C columns from column j, and then for those left one by one.
template <class T, int C = 4, class Body>
inline void for_column_runs(const DesignColumns<T>& columns, Body body, Index j = 0) {
    for (; j + C <= columns.cols; j += C) {
        const T* x[C];
        double centers[C];
        for (int c = 0; c < C; ++c) {
            x[c] = columns.starts[j + c] + columns.first_row;
            centers[c] = columns.centers[j + c];
        }
        body(x, centers, j);
    }
    if constexpr (C > 1) for_column_runs<T, 1>(columns, body, j);
}

template <class T>
void correlate_columns(DesignColumns<T> columns, const double* u, double* out) {
    const Index n = columns.rows;
    for_column_runs(columns, [=]<int C>(const T* const(&x)[C], const double (&centers)[C], Index j) {
        V sums[C] = {};
        Index i = 0;
        for (; i + width <= n; i += width) {
            for (int c = 0; c < C; ++c) sums[c] += (load_widened(x[c] + i) - centers[c]) * load(u + i);
        }
#pragma GCC unroll 4
        for (int c = 0; c < C; ++c) out[j + c] += sum_lanes<double>(sums[c]);
        for (; i < n; ++i) {
            for (int c = 0; c < C; ++c) out[j + c] += (x[c][i] - centers[c]) * u[i];
        }
    });
}

template <class T>
void add_columns(DesignColumns<T> columns, const double* coefs, double* out) {
    const Index n = columns.rows;
    for_column_runs(columns, [=]<int C>(const T* const(&x)[C], const double (&centers)[C], Index j) {
        double factors[C];
        for (int c = 0; c < C; ++c) factors[c] = coefs[j + c];
        Index i = 0;
        for (; i + width <= n; i += width) {
            V sum = load(out + i);
            for (int c = 0; c < C; ++c) sum += (load_widened(x[c] + i) - centers[c]) * factors[c];
            store(out + i, sum);
        }
        for (; i < n; ++i) {
            for (int c = 0; c < C; ++c) out[i] += (x[c][i] - centers[c]) * factors[c];
        }
    });
}

template <class T>
constexpr DesignKernels<T> table = {dot<T>,
                                    add<T>,
                                    moments<T>,
                                    correlate<T>,
                                    combine<T>,
                                    curve<T>,
                                    correlate_columns<T>,
                                    add_columns<T>,
                                    {pack<T, double>, add_gram<double>},
                                    {pack<T, T>, add_gram<T>}};

}  // namespace

STATBLITZ_DEFINE_KERNELS(ByPrecision<DesignKernels>, design_kernels) = {table<float>, table<double>};

}  // namespace statblitz::simd
