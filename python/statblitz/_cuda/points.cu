// The passes of k-means in float64: distances, and the means of clusters.
#include "points.cuh"

/// Calls visit(i, centre, squared distance) for this thread's points i of the 64 that `row_of` numbers.
template <class T, class RowOf, class Visit>
__device__ __forceinline__ void measure(const Points<T>& points, RowOf row_of, const double* centers, Index k,
                                        Visit visit) {
    constexpr int span = 4, tile = side * span, depth = side;
    __shared__ Line<double, span, 1> xs[depth], cs[depth];
    for (Index left = 0; left < k; left += tile) {
        double sums[span][span] = {};
        for (Index begin = 0; begin < points.d; begin += depth) {
            const int count = least<Index>(depth, points.d - begin);
            __syncthreads();
            for (int p = thread_row(), c = thread_column(); p < tile && c < count; p += side) {
                xs[c][p] = points(row_of(p), begin + c);
                cs[c][p] = centers[least(left + p, k - 1) * points.d + begin + c];
            }
            __syncthreads();
            for (int c = 0; c < count; ++c) {
                double x[span], y[span];
                xs[c].read(thread_row(), x);
                cs[c].read(thread_column(), y);
                each<span>([&](int i, int j) {
                    const double gap = (x[i] - y[j]) * points.scale;
                    sums[i][j] += gap * gap;
                });
            }
        }
        each<span>([&](int i, int j) {
            if (const Index center = left + thread_column() + side * j; center < k)
                visit(i, center, sums[i][j]);
        });
    }
}

/// Labels the listed points in float64. Of equally near centres, the lowest wins.
template <class T>
__global__ void __launch_bounds__(threads)
    nearest(Points<T> points, const Index* rows, Index count, const double* centers, Index k, int* labels) {
    const Index top = Index(blockIdx.x) * 64;
    double best[4];
    int label[4] = {};
    each<4, 1>([&](int i, int) { best[i] = __hiloint2double(0x7ff00000, 0); });
    measure(
        points, [&](int p) { return rows[least(top + p, count - 1)]; }, centers, k,
        [&](int i, Index center, double square) {
            if (square < best[i]) best[i] = square, label[i] = center;
        });
    each<4, 1>([&](int i, int) {
#pragma unroll
        for (int mask = side / 2; mask > 0; mask /= 2) {
            const double other = from_lane(best[i], mask);
            const int other_label = from_lane(label[i], mask);
            if (other < best[i] || (other == best[i] && other_label < label[i]))
                best[i] = other, label[i] = other_label;
        }
        const Index place = top + thread_row() + side * i;
        if (thread_column() == 0 && place < count) labels[rows[place]] = label[i];
    });
}

/// The distances from `count` points to every centre, in the data's own units.
template <class T, class Out>
__global__ void __launch_bounds__(threads)
    distances(Points<T> points, Index first, Index count, const double* centers, Index k, Out* out) {
    const Index top = Index(blockIdx.x) * 64;
    const double unit = 1 / points.scale;
    measure(
        points, [&](int p) { return first + least(top + p, count - 1); }, centers, k,
        [&](int i, Index center, double square) {
            if (const Index place = top + thread_row() + side * i; place < count)
                out[place * k + center] = sqrt(square) * unit;
        });
}

/// The squared distance from each point to its centre, or without labels to the first. Eight threads share
/// one.
template <class T>
__global__ void __launch_bounds__(threads)
    own_squares(Points<T> points, const double* centers, const int* labels, double* out) {
    const Index place = (Index(blockIdx.x) * threads + threadIdx.x) / 8, i = least(place, points.size - 1);
    const double* center = centers + (labels ? labels[i] : 0) * points.d;
    double sum = 0;
#pragma unroll 4
    for (Index c = threadIdx.x % 8; c < points.d; c += 8) {
        const double gap = (points(i, c) - center[c]) * points.scale;
        sum += gap * gap;
    }
    sum = lane_sum<8>(sum);
    if (threadIdx.x % 8 == 0 && place == i) out[i] = sum;
}

/// The points in the order of their labels, cut into pieces that each lie within one cluster.
struct Pieces {
    const Index* order;
    const Index* starts;        // k + 1: where each cluster begins in `order`
    const Index* first_pieces;  // k + 1
    Index k, size;
};

/// Each piece's weighted sum of (point - the cluster's first point) scale, which is exactly 0 for equal
/// points, and after it the weight. `sums` is pieces x (d + 1). A block takes 32 columns of a piece.
template <class T>
__global__ void __launch_bounds__(threads)
    piece_sums(Points<T> points, const double* weights, Pieces pieces, double* sums) {
    constexpr int turns = threads / 32;
    __shared__ double of_columns[turns][32], of_weights[turns];
    const Index across = (points.d + 31) / 32, piece = blockIdx.x / across;
    if (piece >= pieces.first_pieces[pieces.k]) return;
    Index cluster = 0;
    for (Index end = pieces.k; end - cluster > 1;) {
        const Index middle = (cluster + end) / 2;
        (pieces.first_pieces[middle] <= piece ? cluster : end) = middle;
    }
    const Index start = pieces.starts[cluster],
                begin = start + (piece - pieces.first_pieces[cluster]) * pieces.size;
    const Index end = least(begin + pieces.size, pieces.starts[cluster + 1]);
    const int lane = threadIdx.x % 32, turn = threadIdx.x / 32;
    const Index column = blockIdx.x % across * 32 + lane, c = least(column, points.d - 1);
    const double anchor = points(pieces.order[start], c);
    double sum = 0, total = 0;
#pragma unroll 8
    for (Index place = begin + turn; place < end; place += turns) {
        const Index i = pieces.order[place];
        const double weight = weights ? weights[i] : 1;
        sum += weight * ((points(i, c) - anchor) * points.scale);
        total += weight;
    }
    of_columns[turn][lane] = sum;
    if (lane == 0) of_weights[turn] = total;
    __syncthreads();
    if (turn > 0) return;
    for (int other = 1; other < turns; ++other) sum += of_columns[other][lane], total += of_weights[other];
    if (column == c) sums[piece * (points.d + 1) + c] = sum;
    if (column == 0) sums[piece * (points.d + 1) + points.d] = total;
}

/// Moves each centre that has points to their mean, and marks those whose mean is not their first point.
template <class T>
__global__ void __launch_bounds__(threads)
    move_to_means(Points<T> points, Pieces pieces, const double* sums, double* centers, bool* is_mixed) {
    const Index place = Index(blockIdx.x) * threads + threadIdx.x, cluster = place / points.d,
                c = place % points.d;
    if (cluster >= pieces.k) return;
    double sum = 0, weight = 0;
#pragma unroll 8
    for (Index piece = pieces.first_pieces[cluster]; piece < pieces.first_pieces[cluster + 1]; ++piece) {
        sum += sums[piece * (points.d + 1) + c];
        weight += sums[piece * (points.d + 1) + points.d];
    }
    if (weight > 0)
        centers[place] = points(pieces.order[pieces.starts[cluster]], c) + sum / weight / points.scale;
    is_mixed[place] = sum != 0;
}
