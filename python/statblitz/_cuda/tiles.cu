// Tiles of a Gram matrix, 64 x 64, and their reductions. Points pass through shared memory, entries live only
// in registers, and every sum is float64. A launch covers one rectangle; a block takes one column of tiles.
#include "common.cuh"
#include "profiles.cuh"

constexpr int span = 4, tile = side * span, depth = 16, most_orders = 256;

/// The rows or the columns of a matrix. The arrays are padded to whole tiles.
struct Side {
    const void* points;              // d x padded, with each tile in the order of a Line
    const double *groups, *offsets;  // or null
    Index size, padded;
};

struct Matrix {
    Side rows, columns;
    Index d;
    Formula formula;
    double shift;       // is added to every entry
    const void* given;  // the products from (top, left) on, of a Given kernel
    Index top, left, given_stride;
};

struct Rectangle {
    Index top, left, height, width;
    Index stripe;  // the rows that one block takes, in whole tiles

    __device__ Index column() const { return left + Index(blockIdx.x) * tile; }
    __device__ Index first_row() const { return top + blockIdx.y * stripe; }
    __device__ Index last_row() const { return least(first_row() + stripe, top + height); }
};

/// Two stages of coordinates: one is copied while the other is used.
struct alignas(16) Shared {
    double values[2][2 * depth * tile];
};

using Entries = double[span][span];

struct InOrder {
    static constexpr bool is_identity = true;
    __device__ Index operator()(Index i) const { return i; }
};

struct Permuted {
    static constexpr bool is_identity = false;
    const int* order;
    __device__ Index operator()(Index i) const { return order[i]; }
};

template <class Real>
__device__ inline Index packed_place(Index point) {
    return (point & -tile) + Line<Real, span>::place(point & (tile - 1));
}

/// Reads tiles one after another. All threads take part.
struct Reader {
    Shared& shared;
    Index column;
    int stage = 0;

    template <class Real>
    __device__ Line<Real, span>* lines() const {
        return reinterpret_cast<Line<Real, span>*>(shared.values[stage]);
    }

    /// Asks for a tile's coordinates from `first` on.
    template <class Kernel, class Order = InOrder>
    __device__ __forceinline__ void request(const Matrix& m, Index row, Index first = 0,
                                            Order order = {}) const {
        if constexpr (Kernel::is_given) return;
        using Real = typename Kernel::Real;
        using Coordinate = Line<Real, span>;
        const int count = least<Index>(depth, m.d - first);
        const auto line_of = [&](const Side& of, int c) {
            return static_cast<const Real*>(of.points) + (first + c) * of.padded;
        };
        if constexpr (Order::is_identity) {
            using Pack = typename Coordinate::Pack;
            constexpr int packs = tile / Coordinate::width, step = threads / packs;
            const int pack = threadIdx.x % packs;
            each<depth / step, 1>([&](int turn, int) {
                if (const int c = threadIdx.x / packs + turn * step; c < count) {
                    start_copy(lines<Real>()[c].packs + pack,
                               reinterpret_cast<const Pack*>(line_of(m.rows, c) + row) + pack);
                    start_copy(lines<Real>()[depth + c].packs + pack,
                               reinterpret_cast<const Pack*>(line_of(m.columns, c) + column) + pack);
                }
            });
        } else {
            const int point = threadIdx.x % tile;
            const Index i = packed_place<Real>(order(row + point)),
                        j = packed_place<Real>(order(column + point));
            for (int c = threadIdx.x / tile; c < count; c += threads / tile) {
                start_copy(&lines<Real>()[c][point], line_of(m.rows, c) + i);
                start_copy(&lines<Real>()[depth + c][point], line_of(m.columns, c) + j);
            }
        }
    }

    /// This thread's entries of the tile that was requested, which are 0 outside the matrix. `request_next`
    /// is called as soon as there is room.
    template <class Kernel, class Next, class Order = InOrder>
    __device__ __forceinline__ void read(const Matrix& m, Index row, Entries& entries, Next request_next,
                                         Order order = {});
};

template <class Kernel, class Next, class Order>
__device__ __forceinline__ void Reader::read(const Matrix& m, Index row, Entries& entries, Next request_next,
                                             Order order) {
    using Real = typename Kernel::Real;
    const auto row_at = [&](int i) { return row + thread_row() + side * i; };
    const auto column_at = [&](int j) { return column + thread_column() + side * j; };
    Real sums[span][span] = {};
    if constexpr (Kernel::is_given) {
        request_next();
        each<span>([&](int i, int j) {
            const Index y = packed_place<Real>(row_at(i) - m.top),
                        x = packed_place<Real>(column_at(j) - m.left);
            sums[i][j] = static_cast<const Real*>(m.given)[y * m.given_stride + x];
        });
    } else {
        Index first = 0;
        do {
            finish_copies();
            const auto *xs = lines<Real>(), *ys = xs + depth;
            const int count = least<Index>(depth, m.d - first);
            stage ^= 1;
            (first += depth) < m.d ? request<Kernel>(m, row, first, order) : request_next();
#pragma unroll 2
            for (int c = 0; c < count; ++c) {
                Real x[span], y[span];
                xs[c].read(thread_row(), x);
                ys[c].read(thread_column(), y);
                each<span>([&](int i, int j) { sums[i][j] = Kernel::step(sums[i][j], x[i], y[j]); });
            }
        } while (first < m.d);
    }
    each<span>([&](int i, int j) { entries[i][j] = Kernel::of(sums[i][j], m.formula) + m.shift; });
    if (m.rows.groups) {
        each<span>([&](int i, int j) {
            if (m.rows.groups[order(row_at(i))] != m.columns.groups[order(column_at(j))])
                entries[i][j] = m.shift;
        });
    }
    if (m.rows.offsets) {
        each<span>([&](int i, int j) {
            entries[i][j] += m.rows.offsets[order(row_at(i))] + m.columns.offsets[order(column_at(j))];
        });
    }
    if (row + tile > m.rows.size || column + tile > m.columns.size) {
        each<span>([&](int i, int j) {
            if (row_at(i) >= m.rows.size || column_at(j) >= m.columns.size) entries[i][j] = 0;
        });
    }
}

/// Calls visit(row, entries) for each of the block's tiles.
template <class Kernel, class Visit>
__device__ __forceinline__ void for_tiles(const Matrix& m, const Rectangle& r, Shared& shared, Visit visit) {
    Reader reader{shared, r.column()};
    reader.request<Kernel>(m, r.first_row());
    for (Index row = r.first_row(); row < r.last_row(); row += tile) {
        Entries entries;
        reader.read<Kernel>(m, row, entries, [&] {
            if (row + tile < r.last_row()) reader.request<Kernel>(m, row + tile);
        });
        visit(row, entries);
    }
}

/// Adds up the threads' sums of their columns. Thread j < tile gets that of column j.
__device__ inline double column_total(const double (&sums)[span], Shared& shared) {
    __syncthreads();
    each<span, 1>(
        [&](int j, int) { shared.values[0][thread_row() * tile + thread_column() + side * j] = sums[j]; });
    __syncthreads();
    double total = 0;
    for (int r = 0; r < side; ++r) total += shared.values[0][r * tile + threadIdx.x % tile];
    return total;
}

/// Adds to `columns` this thread's sums, and writes the tile's row sums, times `share`.
__device__ __forceinline__ void add_margins(const Entries& entries, double share, double (&columns)[span],
                                            double* rows) {
    double sums[span] = {};
    each<span>([&](int i, int j) {
        columns[j] += entries[i][j];
        sums[i] += entries[i][j];
    });
    // In each exchange a thread hands over half of its rows, so that four sums take five exchanges.
    const bool high = threadIdx.x & 8, odd = threadIdx.x & 4;
    const double first = (high ? sums[2] : sums[0]) + from_lane(high ? sums[0] : sums[2], 8);
    const double second = (high ? sums[3] : sums[1]) + from_lane(high ? sums[1] : sums[3], 8);
    const double total = lane_sum<4>((odd ? second : first) + from_lane(odd ? first : second, 4));
    if (threadIdx.x % 4 == 0) rows[thread_row() + side * (2 * high + odd)] = share * total;
}

/// `out` starts at the rectangle's corner.
template <class Kernel, class Out>
__global__ void __launch_bounds__(threads, 2) fill(Matrix m, Rectangle r, Out* out, Index stride) {
    __shared__ Shared shared;
    for_tiles<Kernel>(m, r, shared, [&](Index row, const Entries& entries) {
        each<span>([&](int i, int j) {
            const Index y = row - r.top + thread_row() + side * i,
                        x = r.column() - r.left + thread_column() + side * j;
            if (y < r.height && x < r.width) out[y * stride + x] = entries[i][j];
        });
    });
}

template <class Kernel>
__global__ void __launch_bounds__(threads, 2) diagonal(Matrix m, Index first, double* out) {
    __shared__ Shared shared;
    const Index row = first + Index(blockIdx.x) * tile;
    Entries entries;
    Reader reader{shared, row};
    reader.request<Kernel>(m, row);
    reader.read<Kernel>(m, row, entries, [] {});
    if (thread_row() != thread_column()) return;
    each<span, 1>([&](int i, int) { out[row + thread_row() + side * i] = entries[i][i]; });
}

/// factor' m, for a factor of `count` x padded rows. `parts` is stripes x count x the launch's columns.
template <class Kernel, int count>
__global__ void __launch_bounds__(threads, count > 4 ? 1 : 2)
    multiply(Matrix m, Rectangle r, const double* factor, double* parts) {
    __shared__ Shared shared;
    double sums[count][span] = {};
    for_tiles<Kernel>(m, r, shared, [&](Index row, const Entries& entries) {
        each<count, span>([&](int k, int i) {
            const double weight = factor[k * m.rows.padded + row + thread_row() + side * i];
            each<span, 1>([&](int j, int) { sums[k][j] += weight * entries[i][j]; });
        });
    });
    each<count, 1>([&](int k, int) {
        const double total = column_total(sums[k], shared);
        if (threadIdx.x < tile)
            parts[((Index(blockIdx.y) * count + k) * gridDim.x + blockIdx.x) * tile + threadIdx.x] = total;
    });
}

/// Sums over the lower triangles of the symmetric matrices a and, if count is 2, b. Tiles on the diagonal
/// count half. Each block writes its own part of `rows` (blocks across x count x padded height), of `columns`
/// (stripes x count x padded width) and of `products` (4 x blocks: ab, aa, bb, 0).
template <class A, class B, int count>
__global__ void __launch_bounds__(threads, 2)
    triangle_sums(Matrix a, Matrix b, Rectangle r, double* rows, double* columns, double* products) {
    __shared__ Shared shared;
    const Index column = r.column(), height = (r.height + tile - 1) / tile * tile;
    double down[count][span] = {}, sums[4] = {};
    Reader reader{shared, column};
    const auto request_a = [&](Index row) {
        if (row < r.last_row()) reader.request<A>(a, row);
    };
    const Index first = r.first_row() > column ? r.first_row() : column;
    request_a(first);
    for (Index row = first; row < r.last_row(); row += tile) {
        const double share = row == column ? 0.5 : 1;
        double* across = rows + blockIdx.x * count * height + (row - r.top);
        Entries x, y;
        reader.read<A>(a, row, x, [&] { count == 2 ? reader.request<B>(b, row) : request_a(row + tile); });
        add_margins(x, share, down[0], across);
        if constexpr (count == 2) {
            reader.read<B>(b, row, y, [&] { request_a(row + tile); });
            add_margins(y, share, down[1], across + height);
            each<span>([&](int i, int j) {
                sums[0] += x[i][j] * y[i][j];
                sums[1] += x[i][j] * x[i][j];
                sums[2] += y[i][j] * y[i][j];
            });
        }
        if (row == column) {  // it is the block's first tile
            each<count, span>([&](int k, int j) { down[k][j] *= 0.5; });
            each<4, 1>([&](int k, int) { sums[k] *= 0.5; });
        }
    }
    each<count, 1>([&](int k, int) {
        const double total = column_total(down[k], shared);
        if (threadIdx.x < tile)
            columns[((Index(blockIdx.y) * count + k) * gridDim.x + blockIdx.x) * tile + threadIdx.x] = total;
    });
    const double total = lane_sum<side>(column_total(sums, shared));
    if (threadIdx.x < tile && thread_column() == 0) {
        products[(Index(thread_row()) * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x] = total;
    }
}

/// The sums of a * b[p][:, p] for symmetric matrices, over one tile of the lower triangle and its mirror
/// image. `orders` is count x padded rows, and `parts` is blocks x count.
template <class A, class B>
__global__ void __launch_bounds__(threads, 2)
    permuted_sums(Matrix a, Matrix b, Rectangle r, const int* orders, Index count, double* parts) {
    __shared__ Shared shared;
    __shared__ double of_warps[threads / 32][most_orders];
    const Index row = r.first_row(), column = r.column();
    if (row < column) return;
    Entries x, y;
    Reader reader{shared, column};
    const auto order = [&](int p) { return Permuted{orders + p * a.rows.padded}; };
    const auto request_b = [&](int p) {
        if (p < count) reader.request<B>(b, row, 0, order(p));
    };
    reader.request<A>(a, row);
    reader.read<A>(a, row, x, [&] { request_b(0); });
    for (int p = 0; p < count; ++p) {
        reader.read<B>(b, row, y, [&] { request_b(p + 1); }, order(p));
        double sum = 0;
        each<span>([&](int i, int j) { sum += x[i][j] * y[i][j]; });
        sum = lane_sum<32>(sum);
        if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32][p] = sum;
    }
    __syncthreads();
    if (threadIdx.x >= count) return;
    double total = 0;
    for (int warp = 0; warp < threads / 32; ++warp) total += of_warps[warp][threadIdx.x];
    parts[(Index(blockIdx.y) * gridDim.x + blockIdx.x) * count + threadIdx.x] =
        row == column ? total : 2 * total;
}
