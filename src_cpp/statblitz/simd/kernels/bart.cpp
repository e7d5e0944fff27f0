#include "statblitz/simd/bart.hpp"

#include "statblitz/simd/kernels/vector.hpp"

namespace statblitz::simd {
namespace {

using Floats = Vec<float>;
using Ints = Vec<std::int32_t>;
constexpr int width = lanes<float>;
/// Sums are carried in float32 for this many rows, and then in float64.
constexpr Index stretch = 2048;

inline Ints byte_of(Ints words, int k) {
    return words >> (8 * k) & 0xff;
}

inline Ints load_bytes(const std::uint8_t* bytes) {
    Ints words;
    __builtin_memcpy(&words, bytes, sizeof words);
    return words;
}

/// Calls visit(offset of the residuals, offset of the bytes, which byte) for each vector of rows in a range.
template <class Visit>
inline void for_vectors(Index first, Index last, Visit visit) {
    for (Index block = first; block < last; block += bart_block) {
        for (Index lane = 0; lane < bart_block / 4; lane += width) {
#pragma GCC unroll 4
            for (int k = 0; k < 4; ++k) visit(block + k * (bart_block / 4) + lane, block + 4 * lane, k);
        }
    }
}

template <bool is_weighted>
double sum_leaf(const BartRows& rows, std::uint8_t leaf) {
    const Index n = rows.n;
    double total = 0;
    for (Index first = 0; first < n; first += stretch) {
        Floats sums[4] = {};
        for_vectors(first, min(n, first + stretch), [&](Index i, Index bytes, int k) {
            Floats residuals = load(rows.residuals + i);
            if constexpr (is_weighted) residuals *= load(rows.weights + i);
            sums[k] += byte_of(load_bytes(rows.leaves + bytes), k) == int{leaf} ? residuals : Floats{};
        });
        total += sum_lanes<float>(sums[0] + sums[1] + sums[2] + sums[3]);
    }
    return total;
}

double sum_leaf(const BartRows& rows, std::uint8_t leaf) {
    return rows.weights ? sum_leaf<true>(rows, leaf) : sum_leaf<false>(rows, leaf);
}

template <bool is_weighted>
BartSums try_cut(const BartRows& rows, const BartCut& cut, float left_value, float right_value) {
    const int left = cut.left, right = cut.right, shift = cut.shift, last = cut.last;
    BartSums total = {};
    for (Index first = 0; first < rows.n; first += stretch) {
        Floats sums[4] = {};
        Floats weights = {};
        Ints counts = {};
        for_vectors(first, min(rows.n, first + stretch), [&](Index i, Index bytes, int k) {
            const Ints code = (byte_of(load_bytes(cut.codes + bytes), k) + shift) & 0xff;
            Ints leaf = code <= last ? byte_of(load_bytes(rows.leaves + bytes), k) : Ints{} - 1;
            const Floats value = leaf == left ? broadcast(left_value) : broadcast(right_value);
            leaf = leaf == right ? Ints{} + left : leaf;
            Floats residuals = load(rows.residuals + i) + value;
            if constexpr (is_weighted) {
                residuals *= load(rows.weights + i);
                weights += leaf == left ? load(rows.weights + i) : Floats{};
            }
            sums[k] += leaf == left ? residuals : Floats{};
            counts = leaf == left ? counts + 1 : counts;
        });
        total.residuals += sum_lanes<float>(sums[0] + sums[1] + sums[2] + sums[3]);
        total.rows += sum_lanes<std::int32_t>(counts);
        if constexpr (is_weighted) total.weight += sum_lanes<float>(weights);
    }
    if constexpr (!is_weighted) total.weight = static_cast<double>(total.rows);
    return total;
}

BartSums try_cut(const BartRows& rows, const BartCut& cut, float left_value, float right_value) {
    return rows.weights ? try_cut<true>(rows, cut, left_value, right_value)
                        : try_cut<false>(rows, cut, left_value, right_value);
}

void apply_cut(const BartRows& rows, const BartCut& cut, std::uint8_t to_right) {
    using Bytes = Vec<std::uint8_t>;
    const BartCut own = cut;
    std::uint8_t* leaves = rows.leaves;
    for (Index i = 0, n = rows.n; i < n; i += vector_bytes) {
        const Bytes leaf = load(leaves + i), code = load(own.codes + i) + own.shift;
        const Bytes side = code <= own.last ? Bytes{} + own.left : Bytes{} + to_right;
        store(leaves + i, leaf == own.left ? side : leaf == own.right ? side : leaf);
    }
}

void shift_leaf(const BartRows& rows, std::uint8_t leaf, float amount) {
    const BartRows own = rows;
    for_vectors(0, own.n, [&](Index i, Index bytes, int k) {
        const Floats before = load(own.residuals + i);
        store(own.residuals + i,
              byte_of(load_bytes(own.leaves + bytes), k) == int{leaf} ? before + amount : before);
    });
}

/// Works from the last split to the root, so that each split only selects between its children's values.
void add_tree(const BartTree& tree, const double* columns, double* sums) {
    using V = Vec<double>;
    constexpr int count = bart_block / lanes<double>;
    V values[bart_max_leaves][count];
    if (tree.n_splits == 0) {
        for (V& value : values[0]) value = broadcast(tree.leaf_values[0]);
    }
    for (Index split = tree.n_splits - 1; split >= 0; --split) {
        const std::int32_t left = tree.children[2 * split], right = tree.children[2 * split + 1];
        const double* column = columns + tree.features[split] * bart_block;
        const V threshold = broadcast(tree.thresholds[split]);
        const V left_leaf = broadcast(tree.leaf_values[left < 0 ? ~left : 0]),
                right_leaf = broadcast(tree.leaf_values[right < 0 ? ~right : 0]);
        const bool missing_left = tree.missing_left[split];
        for (int k = 0; k < count; ++k) {
            const V x = load(column + k * lanes<double>);
            const V a = left < 0 ? left_leaf : values[left][k], b = right < 0 ? right_leaf : values[right][k];
            values[split][k] = missing_left ? (x > threshold ? b : a) : (x <= threshold ? a : b);
        }
    }
    for (int k = 0; k < count; ++k)
        store(sums + k * lanes<double>, load(sums + k * lanes<double>) + values[0][k]);
}

}  // namespace

STATBLITZ_DEFINE_KERNELS(BartKernels, bart_kernels) = {sum_leaf, try_cut, apply_cut, shift_leaf, add_tree};

}  // namespace statblitz::simd
