#include "statblitz/causal/bart.hpp"
#include "statblitz/simd/bart.hpp"

namespace statblitz::causal {
namespace {

using namespace forest;

simd::BartTree tree_at(const StoredTrees& trees, Index tree) {
    const Index first = trees.tree_starts[tree];
    return {trees.n_splits(tree),
            trees.features.data() + first,
            trees.children.data() + 2 * first,
            trees.thresholds.data() + first,
            trees.leaf_values.data() + trees.first_leaf(tree),
            trees.flags.data() + first};
}

void check(const StoredTrees& trees, Context& context) {
    require_intact(trees.width == 1 && !trees.holds_classes(), "shape");
    require_intact(std::ranges::all_of(trees.flags, [](auto flag) { return flag <= missing_goes_left; }),
                   "flags");
    context.parallel_chunks(trees.n_trees(), 1 << 14, [&](Index first, Index last, int) {
        for (Index tree = first; tree < last; ++tree) {
            require_intact(trees.n_splits(tree) < simd::bart_max_leaves, "tree_starts");
            trees.check_tree(tree);
        }
    });
}

}  // namespace

void sum_trees(const StoredTrees& trees, const DataMatrix& table, MatrixView<double> sums, Context& context) {
    require(table.columns == trees.n_features, "X does not have the model's number of columns");
    require_intact(sums.rows > 0 && trees.n_trees() % sums.rows == 0, "tree_starts");
    check(trees, context);
    const Index run = trees.n_trees() / sums.rows;
    const auto add_tree = simd::bart_kernels().add_tree;
    context.parallel_chunks(table.rows, simd::bart_block, [&](Index first, Index last, int) {
        Buffer<double> columns(table.columns * simd::bart_block, 0);
        std::visit(
            [&](const auto& cells) {
                for (Index j = 0; j < table.columns; ++j) {
                    for (Index row = first; row < last; ++row)
                        columns[j * simd::bart_block + row - first] = cells(row, j);
                }
            },
            table.cells);
        for (Index draw = 0, tree = 0; draw < sums.rows; ++draw) {
            alignas(64) double block[simd::bart_block] = {};
            for (; tree < (draw + 1) * run; ++tree) {
                if (tree % 4096 == 0) context.checkpoint();
                add_tree(tree_at(trees, tree), columns.data(), block);
            }
            std::copy_n(block, last - first, sums.row(draw) + first);
        }
    });
}

}  // namespace statblitz::causal
