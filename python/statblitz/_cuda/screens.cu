// Screens find the nearest centre in float16 or float32. As on the CPU, they bound their own rounding, and
// hand on the points whose two nearest centres they cannot tell apart, so labels are those of float64.
//
// A centre's score is |c|^2 - 2 x.c, which errs by at most its `error` + `slope` |x|. Screens compare scores
// less that, so a point is decided if the second exceeds the best by twice the best one's error.
#include "points.cuh"

/// Padded to a multiple of 128 centres.
struct Centers {
    const void* factors;                    // -2 c
    const float *starts, *slopes, *errors;  // starts are |c|^2 - error
    Index k;
    double longest;  // no longer point is decided
};

struct Verdicts {
    const float* lengths;  // |x|
    int* labels;
    Index* undecided;  // in no particular order
    unsigned* n_undecided;
};

struct TwoNearest {
    float best = __int_as_float(0x7f800000), second = best;
    int label = 0;

    __device__ void see(float score, int center) {
        second = fminf(second, fmaxf(best, score));
        label = score < best ? center : label;
        best = fminf(best, score);
    }

    /// Picks from an array without an index, which would move it out of the registers.
    __device__ void take_if(bool is_mine, const TwoNearest& other) {
        best = is_mine ? other.best : best;
        second = is_mine ? other.second : second;
        label = is_mine ? other.label : label;
    }

    template <int lanes>
    __device__ void merge() {
#pragma unroll
        for (int mask = lanes / 2; mask > 0; mask /= 2) {
            second = fminf(second, from_lane(second, mask));
            see(from_lane(best, mask), from_lane(label, mask));
        }
    }

    __device__ void decide(Index row, const Centers& centers, const Verdicts& out) const {
        const float length = out.lengths[row], error = centers.errors[label] + centers.slopes[label] * length;
        out.labels[row] = label;
        if (!(second - best > 2 * error && length < centers.longest))
            out.undecided[atomicAdd(out.n_undecided, 1u)] = row;
    }
};

struct alignas(16) EightHalves {
    unsigned pairs[4];
};

/// On the tensor cores. A warp takes 32 points against 64 centres at a time. `halves` and the factors are
/// rows of `chunks` x 32 coordinates, of which a thread reads 8: the order of a sum's terms does not matter.
__global__ void __launch_bounds__(threads, 2)
    screen_halves(const EightHalves* halves, Index chunks, Index first, Index end, Centers centers,
                  Verdicts out) {
    const int group = threadIdx.x % 32 / 4, part = threadIdx.x % 4;
    const Index top = first + Index(blockIdx.x) * threads + threadIdx.x / 32 * 32 + group,
                stride = 4 * chunks;
    const EightHalves* rows[4];
    float lengths[4];
    TwoNearest nearest[4];
    each<4, 1>([&](int i, int) {
        const Index row = least(top + 8 * i, end - 1);
        rows[i] = halves + row * stride + part;
        lengths[i] = out.lengths[row];
    });
    for (int left = 0; left < centers.k; left += 64) {
        float scores[4][8][2];
        each<8, 2>([&](int j, int h) {
            const int center = left + 8 * j + 2 * part + h;
            each<4, 1>([&](int i, int) {
                scores[i][j][h] = centers.starts[center] - centers.slopes[center] * lengths[i];
            });
        });
        const auto* factors =
            static_cast<const EightHalves*>(centers.factors) + (left + group) * stride + part;
        for (int at = 0; at < stride; at += 4) {
            const EightHalves x[4] = {rows[0][at], rows[1][at], rows[2][at], rows[3][at]};
            each<8, 1>([&](int j, int) {
                const EightHalves c = factors[8 * j * stride + at];
                each<4, 2>([&](int p, int i) {
                    add_products(scores[2 * i][j], scores[2 * i + 1][j], x[2 * i].pairs[p],
                                 x[2 * i + 1].pairs[p], c.pairs[p]);
                });
            });
        }
        each<16, 4>([&](int j, int i) { nearest[i].see(scores[i][j / 2][j % 2], left + j / 2 * 8 + j % 2); });
    }
    TwoNearest mine;
    each<4, 1>([&](int i, int) {
        nearest[i].label += 2 * part;
        nearest[i].merge<4>();
        mine.take_if(part == i, nearest[i]);
    });
    if (top + 8 * part < end) mine.decide(top + 8 * part, centers, out);
}

/// In float32. A block takes 128 of the `listed` points, or of all if that is null. The factors are d x k.
template <class T>
__global__ void __launch_bounds__(threads, 2)
    screen_floats(Points<T> points, const T* origin, const Index* listed, Index first, Index end,
                  Centers centers, Verdicts out) {
    constexpr int span = 8, tile = side * span, depth = 32;
    __shared__ Line<float, span, 1> xs[depth];
    __shared__ Line<float, span> cs[depth];
    __shared__ Index rows[tile];
    __shared__ float lengths[tile];
    const Index top = first + Index(blockIdx.x) * tile;
    if (threadIdx.x < tile) {
        const Index place = least(top + threadIdx.x, end - 1);
        lengths[threadIdx.x] = out.lengths[rows[threadIdx.x] = listed ? listed[place] : place];
    }
    __syncthreads();
    const T scale = points.scale;
    TwoNearest nearest[span];
    for (int left = 0; left < centers.k; left += tile) {
        float scores[span][span];
        each<span>([&](int i, int j) {
            const int center = left + thread_column() + side * j;
            scores[i][j] = centers.starts[center] - centers.slopes[center] * lengths[thread_row() + side * i];
        });
        for (Index begin = 0; begin < points.d; begin += depth) {
            const int count = least<Index>(depth, points.d - begin), point = threadIdx.x % tile;
            __syncthreads();
            for (int c = threadIdx.x / tile; c < count; c += threads / tile) {
                start_copy(&cs[c][point], static_cast<const float*>(centers.factors) +
                                              (begin + c) * centers.k + left + point);
            }
            if (const int c = threadIdx.x % depth; (left == 0 || points.d > depth) && c < count) {
                const T middle = origin[begin + c];
#pragma unroll 8
                for (int p = threadIdx.x / depth; p < tile; p += threads / depth) {
                    xs[c][p] = (points(rows[p], begin + c) - middle) * scale;
                }
            }
            finish_copies();
#pragma unroll 8
            for (int c = 0; c < count; ++c) {
                float x[span], y[span];
                xs[c].read(thread_row(), x);
                cs[c].read(thread_column(), y);
                each<span>([&](int i, int j) { scores[i][j] += x[i] * y[j]; });
            }
        }
        each<span>([&](int i, int j) { nearest[i].see(scores[i][j], left + side * j); });
    }
    TwoNearest mine;
    each<span, 1>([&](int i, int) {
        nearest[i].label += thread_column();
        nearest[i].template merge<side>();
        mine.take_if(thread_column() == i, nearest[i]);
    });
    const int p = thread_row() + side * thread_column();
    if (p < tile && top + p < end) mine.decide(rows[p], centers, out);
}
