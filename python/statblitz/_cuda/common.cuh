// What the CUDA kernels share. A block is a square of 16 x 16 threads, and each holds a few rows and columns
// of a tile in its registers. Nothing is summed by atomic operations, so a run gives the same bits each time.

using Index = long long;

constexpr int side = 16, threads = side * side;

__device__ inline int thread_row() {
    return threadIdx.x / side;
}
__device__ inline int thread_column() {
    return threadIdx.x % side;
}

template <class T>
__device__ inline T least(T a, T b) {
    return a < b ? a : b;
}

/// The value of the thread whose number differs in the bits of `mask`.
template <class T>
__device__ inline T from_lane(T value, int mask) {
    return __shfl_xor_sync(0xffffffff, value, mask);
}

/// The sum over each `lanes` neighbouring threads, in all of them.
template <int lanes>
__device__ inline double lane_sum(double value) {
#pragma unroll
    for (int mask = lanes / 2; mask > 0; mask /= 2) value += from_lane(value, mask);
    return value;
}

/// One coordinate of side * span points in shared memory. Thread t owns the points t, t + side, and so on.
/// They lie so that it reads them 16 bytes at a time, from other banks than its neighbours.
template <class Real, int span, int padding = 0>
struct Line {
    static constexpr int width = 16 / sizeof(Real);
    struct alignas(16) Pack {
        Real values[width];
    };
    Pack packs[side * span / width + padding];

    __device__ static unsigned place(unsigned point) {
        const unsigned turn = point / side;
        return (turn / width * side + point % side) * width + turn % width;
    }

    __device__ Real& operator[](int point) { return reinterpret_cast<Real*>(packs)[place(point)]; }

    __device__ void read(int thread, Real (&values)[span]) const {
#pragma unroll
        for (int p = 0; p < span / width; ++p) {
            const Pack pack = packs[p * side + thread];
#pragma unroll
            for (int w = 0; w < width; ++w) values[p * width + w] = pack.values[w];
        }
    }
};

/// body(i, j) for each of a thread's entries, unrolled so that arrays stay in registers.
template <int rows, int columns = rows, class Body>
__device__ __forceinline__ void each(Body body) {
#pragma unroll
    for (int i = 0; i < rows; ++i) {
#pragma unroll
        for (int j = 0; j < columns; ++j) body(i, j);
    }
}

/// Starts a copy from global to shared memory. Older cards finish it at once.
template <class T>
__device__ inline void start_copy(T* target, const T* source) {
#if __CUDA_ARCH__ >= 800
    const unsigned address = __cvta_generic_to_shared(target);
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(address), "l"(source), "n"(sizeof(T))
                 : "memory");
#else
    *target = *source;
#endif
}

/// Waits for the copies of the whole block.
__device__ inline void finish_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    __syncthreads();
}

/// A warp's tensor core adds the products of 16 rows and 8 columns over 8 float16 coordinates. Lane 4 g + t
/// gives two coordinates, the t-th pair, of rows g and g + 8 and of column g. It gets those rows' columns 2
/// t, 2 t + 1.
__device__ inline void add_products(float (&upper)[2], float (&lower)[2], unsigned of_upper,
                                    unsigned of_lower, unsigned of_column) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])
        : "r"(of_upper), "r"(of_lower), "r"(of_column));
}
