#include "statblitz/simd/walk.hpp"

#include "statblitz/simd/kernels/vector.hpp"

#if defined(__AVX2__)
#include <immintrin.h>
#endif

namespace statblitz::simd {
namespace {

constexpr int batch = 256;
constexpr int padded = batch + 16;

/// Rows, by their place in the batch, and the node that each has reached.
struct alignas(64) Walkers {
    std::int32_t places[padded], nodes[padded];
    int size;
};

#if defined(__AVX2__) && !defined(__AVX512F__)
/// For each mask of eight lanes, the lanes that it selects, one in each byte.
constexpr struct Selections {
    std::uint64_t lanes[256] = {};
    constexpr Selections() {
        for (int mask = 0; mask < 256; ++mask) {
            for (int lane = 7; lane >= 0; --lane) {
                if (mask >> lane & 1) lanes[mask] = lanes[mask] << 8 | lane;
            }
        }
    }
} selections;
#endif

/// Moves the walkers that are at a leaf from `active` to the end of `arrived`.
inline void retire(Walkers& active, Walkers& arrived) {
    const int n = active.size;
    int kept = 0, done = arrived.size;
#if defined(__AVX2__)
    for (int i = 0; i < n; i += lanes<float>) {
        const auto places = load(active.places + i), nodes = load(active.nodes + i);
        const auto append = [&](unsigned mask, Walkers& to, int& size) {
#if defined(__AVX512F__)
            const auto select = [&](auto v) {
                return _mm512_mask_compress_epi32(__m512i(v), __mmask16(mask), __m512i(v));
            };
#else
            const __m256i order =
                _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(static_cast<long long>(selections.lanes[mask])));
            const auto select = [&](auto v) { return _mm256_permutevar8x32_epi32(__m256i(v), order); };
#endif
            store(to.places + size, Vec<std::int32_t>(select(places)));
            store(to.nodes + size, Vec<std::int32_t>(select(nodes)));
            size += __builtin_popcount(mask);
        };
#if defined(__AVX512F__)
        const unsigned at_leaf = _mm512_movepi32_mask(__m512i(nodes));
#else
        const unsigned at_leaf = _mm256_movemask_ps(__m256(nodes));
#endif
        const unsigned present = (1u << min(n - i, lanes<float>)) - 1;
        append(present & ~at_leaf, active, kept);
        append(present & at_leaf, arrived, done);
    }
#else
    for (int i = 0; i < n; ++i) {
        const std::int32_t place = active.places[i], node = active.nodes[i];
        active.places[kept] = arrived.places[done] = place;
        active.nodes[kept] = arrived.nodes[done] = node;
        kept += node >= 0;
        done += node < 0;
    }
#endif
    active.size = kept;
    arrived.size = done;
}

enum class TableKind { by_rows, by_columns, with_levels };

inline std::uint64_t bits_of(float value) {
    return __builtin_bit_cast(std::uint32_t, value);
}
inline std::uint64_t bits_of(double value) {
    return __builtin_bit_cast(std::uint64_t, value);
}

/// Level + 1, within a set's bits. It is read from the low bits of a sum: a cast is undefined for most
/// values.
template <class T>
unsigned level_bit(T level) {
    return min<unsigned>(static_cast<unsigned>(bits_of(level + (0x1.8p52 + 1))), level_limit<T> + 1);
}

/// All rows take a step before any takes the next. So many scattered loads are under way at once, and no
/// branch depends on the data.
template <class T, TableKind Kind>
void walk_batch(const Walk<T>& walk, const std::uint32_t* rows, int n, std::int32_t* leaves) {
    const T* starts[batch];
    Walkers active, arrived;
    active.size = n;
    arrived.size = 0;
    for (int i = 0; i < n; ++i) {
        starts[i] = walk.table + rows[i] * walk.row_stride;
        active.places[i] = i;
        active.nodes[i] = 0;
    }
    const Step<T>* steps = walk.steps;
    const Index stride = Kind == TableKind::by_rows ? 1 : walk.column_stride;
    while (const int size = active.size) {
#pragma GCC unroll 4
        for (Index i = 0; i < size; ++i) {
            const Step<T>& step = steps[active.nodes[i]];
            const T value = starts[active.places[i]][step.feature * stride];
            bool right = __builtin_isgreater(value, step.threshold);
            bool undecided = __builtin_isunordered(value, step.threshold);
            if constexpr (Kind == TableKind::with_levels) {
                const std::uint64_t bits = bits_of(step.threshold);
                right |= undecided & !(bits >> level_bit(value) & 1);
                undecided = value != value || bits == bits_of(T(__builtin_nan("")));
            }
            if (undecided) [[unlikely]] {
                right = !walk.goes_left(walk.tree, active.nodes[i], value);
            }
            active.nodes[i] = step.children[right];
        }
        retire(active, arrived);
    }
    for (int i = 0; i < n; ++i) leaves[arrived.places[i]] = ~arrived.nodes[i];
}

template <class T>
void walk(const Walk<T>& walk, const std::uint32_t* rows, Index n, std::int32_t* leaves) {
    const auto kernel = walk.has_level_sets       ? walk_batch<T, TableKind::with_levels>
                        : walk.column_stride == 1 ? walk_batch<T, TableKind::by_rows>
                                                  : walk_batch<T, TableKind::by_columns>;
    for (Index first = 0; first < n; first += batch) {
        kernel(walk, rows + first, static_cast<int>(min<Index>(batch, n - first)), leaves + first);
    }
}

}  // namespace

STATBLITZ_DEFINE_KERNELS(ByPrecision<WalkKernels>, walk_kernels) = {{walk<float>}, {walk<double>}};

}  // namespace statblitz::simd
