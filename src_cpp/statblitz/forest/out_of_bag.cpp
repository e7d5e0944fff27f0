#include "statblitz/forest/out_of_bag.hpp"

#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <unordered_map>

namespace statblitz::forest {
namespace {

constexpr double none = std::numeric_limits<double>::quiet_NaN();

std::vector<Row> rows_left_out(const OutOfBag& forest, Index tree) {
    std::vector<double> counts(forest.table.rows);
    forest.bagging.count(forest.seeds[tree], counts);
    std::vector<Row> rows(counts.size());
    Index size = 0;
    for (Row row = 0; row < counts.size(); ++row) {
        rows[size] = row;
        size += counts[row] == 0;
    }
    rows.resize(size);
    return rows;
}

/// The error of the prediction sums / count for a row.
double error_of_sums(const Targets& targets, Row row, const double* sums, double count) {
    double error = 0;
    for (Index k = 0; k < targets.values.cols; ++k) {
        const double truth = targets.values(row, k);
        if (targets.are_classes()) {
            error += std::max_element(sums + targets.class_offsets[k], sums + targets.class_offsets[k + 1]) -
                         sums !=
                     truth;
        } else {
            error += (sums[k] / count - truth) * (sums[k] / count - truth);
        }
    }
    return error / static_cast<double>(targets.values.cols);
}

double error_of_leaf(const OutOfBag& forest, Row row, Index leaf) {
    const Targets& targets = forest.targets;
    if (!targets.are_classes())
        return error_of_sums(targets, row, &forest.trees.leaf_values[leaf * targets.width()], 1);
    double error = 0;
    for (Index k = 0; k < targets.values.cols; ++k) {
        error += forest.trees.vote(leaf, targets.class_offsets[k], targets.class_offsets[k + 1]) !=
                 targets.values(row, k);
    }
    return error / static_cast<double>(targets.values.cols);
}

constexpr Index n_folds = 32, least_folds = 5;
using FoldSums = std::array<double, n_folds>;

/// The features that one tree uses, and each fold's part of the rise in its error that shuffling one causes.
struct ErrorIncreases {
    std::vector<std::int32_t> features;
    std::vector<FoldSums> rises;
    FoldSums shares{};  // of the weight
    bool measured = false;
};

/// Related rows share a fold.
std::vector<std::uint8_t> deal_folds(const Bagging& bagging) {
    std::vector<std::uint8_t> folds(bagging.n_rows());
    Index place = 0;
    for (const Row row : bagging.usable())
        folds[row] =
            static_cast<std::uint8_t>((bagging.groups().empty() ? place++ : bagging.groups()[row]) % n_folds);
    return folds;
}

/// Of a feature's mean rise, by leaving out each fold from the rows that test the trees.
double fold_variance(const FoldSums& rises, const FoldSums& shares) {
    const double total = std::reduce(rises.begin(), rises.end()),
                 count = std::reduce(shares.begin(), shares.end());
    double variance = 0;
    for (Index fold = 0; fold < n_folds; ++fold) {
        const double move = (rises[fold] - total * shares[fold] / count) / (count - shares[fold]);
        variance += move * move;
    }
    return variance;
}

/// Only the features on a row's path can change its leaf, and only from their first split on. So the cost
/// depends on the depth, and not on the number of features.
template <class Cells>
ErrorIncreases shuffle_features(const OutOfBag& forest, const Cells& cells,
                                std::span<const std::uint8_t> folds, Index tree, Context& context) {
    const StoredTrees& trees = forest.trees;
    std::vector<Row> rows = rows_left_out(forest, tree);
    std::erase_if(rows, [&](Row row) { return forest.weights[row] == 0; });
    const Index n = length(rows), first_split = trees.tree_starts[tree], first_leaf = trees.first_leaf(tree);
    if (n < 2) return {};
    const auto used = trees.features.subspan(first_split, trees.n_splits(tree));
    ErrorIncreases result{{used.begin(), used.end()}, {}, {}, true};
    std::ranges::sort(result.features);
    result.features.erase(std::unique(result.features.begin(), result.features.end()), result.features.end());
    result.rises.resize(result.features.size());
    std::vector<Index> place_of_split, shifts, last_seen(result.features.size(), -1);
    for (const std::int32_t feature : used) {
        place_of_split.push_back(std::ranges::lower_bound(result.features, feature) -
                                 result.features.begin());
    }
    // In a random order of the rows, each takes the value of a row a fixed number of places later, so no row
    // keeps its own.
    RandomStream random(forest.seeds[tree], 2);
    random.shuffle(std::span(rows));
    for (Index k = 0; k < length(result.features); ++k) shifts.push_back(1 + random.below(n - 1));
    double total_weight = 0;
    for (Index i = 0; i < n; ++i) {
        if (i % 64 == 0) context.checkpoint();
        const Row row = rows[i];
        const auto own_value = [&](Index feature) { return cells(row, feature); };
        const double error =
            error_of_leaf(forest, row, first_leaf + trees.descend(tree, trees.root(tree), own_value));
        total_weight += forest.weights[row];
        result.shares[folds[row]] += forest.weights[row];
        for (std::int32_t node = trees.root(tree); node >= 0;) {
            const Index feature = used[node], place = place_of_split[node];
            const double value = own_value(feature);
            if (std::exchange(last_seen[place], i) != i) {
                const double borrowed = cells(rows[(i + shifts[place]) % n], feature);
                if (borrowed != value) {
                    const Index leaf = trees.descend(
                        tree, node, [&](Index f) { return f == feature ? borrowed : own_value(f); });
                    result.rises[place][folds[row]] +=
                        forest.weights[row] * (error_of_leaf(forest, row, first_leaf + leaf) - error);
                }
            }
            node = trees.child(tree, node, trees.goes_left(first_split + node, value));
        }
    }
    for (FoldSums& rises : result.rises)
        for (double& rise : rises) rise /= total_weight;
    for (double& share : result.shares) share /= total_weight;
    return result;
}

}  // namespace

void OutOfBag::validate() const {
    targets.validate(table.rows);
    require(length(seeds) == trees.n_trees() && bagging.n_rows() == table.rows &&
                length(weights) == table.rows && table.columns == trees.n_features &&
                targets.width() == trees.width && targets.are_classes() == trees.holds_classes(),
            "the data do not match the forest");
}

OutOfBagPredictions predict_out_of_bag(const OutOfBag& forest, Context& context) {
    const StoredTrees& trees = forest.trees;
    const Index n = forest.table.rows, width = trees.width, block = out_of_bag_block(n);
    const Index n_blocks = ceil_div(n, block);
    OutOfBagPredictions result{std::vector<double>(n * width), {}};
    std::vector<double> counts(n), errors(n);
    // By tree and block: the error of all rows so far, and the weight of those that the tree is first to see.
    std::vector<std::array<double, 2>> totals(trees.n_trees() * n_blocks);
    visit_out_of_bag(trees, forest.table, forest.sampler(), context, [&](const LeftOut& out) {
        double covered = 0;
        for (Index i = 0; i < length(out.rows); ++i) {
            const Row row = out.rows[i];
            double* sums = &result.means[row * width];
            trees.add_leaf(trees.first_leaf(out.tree) + out.leaves[i], 1, sums);
            if (counts[row]++ == 0) covered += forest.weights[row];
            if (forest.weights[row] > 0)
                errors[row] = forest.weights[row] * error_of_sums(forest.targets, row, sums, counts[row]);
        }
        const auto own = std::span(errors).subspan(out.block * block, std::min(block, n - out.block * block));
        totals[out.tree * n_blocks + out.block] = {std::reduce(own.begin(), own.end()), covered};
    });
    double covered = 0;
    for (Index tree = 0; tree < trees.n_trees(); ++tree) {
        double total = 0;
        for (const auto& [error, weight] : std::span(totals).subspan(tree * n_blocks, n_blocks)) {
            total += error;
            covered += weight;
        }
        result.errors.push_back(covered > 0 ? total / covered : none);
    }
    for (Index row = 0; row < n; ++row) {
        for (double& sum : std::span(result.means).subspan(row * width, width))
            sum = counts[row] > 0 ? sum / counts[row] : none;
    }
    return result;
}

void find_out_of_bag_leaves(const StoredTrees& trees, const DataMatrix& table, std::span<const Index> rows,
                            const Sampler& sampler, MatrixView<Index> leaves, Context& context) {
    std::fill_n(leaves.data, leaves.rows * leaves.cols, -1);
    const auto visit = [&](const LeftOut& out) {
        Index* own = leaves.row(out.tree - trees.n_trees() + sampler.n_trees());
        for (Index i = 0; i < length(out.rows); ++i)
            own[out.rows[i]] = trees.first_leaf(out.tree) + out.leaves[i];
    };
    visit_out_of_bag(trees, table, sampler, context, visit, rows);
}

Margins vote_margins(const OutOfBag& forest, Context& context) {
    require(forest.targets.are_classes() && forest.targets.values.cols == 1,
            "margins need one output of classes");
    const Index n = forest.table.rows, width = forest.trees.width;
    const StoredTrees& trees = forest.trees;
    const auto vote_of = [&](const LeftOut& out, Index i) {
        return trees.vote(trees.first_leaf(out.tree) + out.leaves[i], 0, width);
    };
    const auto class_of = [&](Index row) { return static_cast<Index>(forest.targets.values(row, 0)); };
    std::vector<std::int32_t> votes(n * width);
    visit_out_of_bag(trees, forest.table, forest.sampler(), context, [&](const LeftOut& out) {
        for (Index i = 0; i < length(out.rows); ++i) ++votes[out.rows[i] * width + vote_of(out, i)];
    });

    Margins result{std::vector<double>(n), {}};
    std::vector<Index> rivals(n, -1);
    for (Index row = 0; row < n; ++row) {
        const std::int32_t* own = &votes[row * width];
        double total = 0, rival_votes = 0;
        for (Index slot = 0; slot < width; ++slot) {
            total += own[slot];
            if (slot == class_of(row) || own[slot] <= rival_votes) continue;
            rivals[row] = slot;
            rival_votes = own[slot];
        }
        result.margins[row] = total > 0 ? (own[class_of(row)] - rival_votes) / total : none;
    }
    // By tree and block: the weight of the rows, of the right votes, and of the votes for the rival.
    const Index n_blocks = ceil_div(n, out_of_bag_block(n));
    std::vector<std::array<double, 3>> totals(trees.n_trees() * n_blocks);
    visit_out_of_bag(trees, forest.table, forest.sampler(), context, [&](const LeftOut& out) {
        double weight = 0, right = 0, misled = 0;
        for (Index i = 0; i < length(out.rows); ++i) {
            const Index row = out.rows[i], vote = vote_of(out, i);
            weight += forest.weights[row];
            right += forest.weights[row] * (vote == class_of(row));
            misled += forest.weights[row] * (vote == rivals[row]);
        }
        totals[out.tree * n_blocks + out.block] = {weight, right, misled};
    });
    for (Index tree = 0; tree < trees.n_trees(); ++tree) {
        double weight = 0, right = 0, misled = 0;
        for (const auto& block : std::span(totals).subspan(tree * n_blocks, n_blocks)) {
            weight += block[0];
            right += block[1];
            misled += block[2];
        }
        const double mean = (right - misled) / weight;
        result.deviations.push_back(
            weight > 0 ? std::sqrt(std::max(0.0, (right + misled) / weight - mean * mean)) : none);
    }
    return result;
}

PermutationImportances permutation_importances(const OutOfBag& forest, Context& context) {
    const Index p = forest.table.columns;
    std::vector<double> sums(p), squares(p);
    std::unordered_map<std::int32_t, FoldSums> by_fold;  // of the features in use
    FoldSums shares{};
    double count = 0;
    const std::vector<std::uint8_t> folds = deal_folds(forest.bagging);
    const auto add = [](FoldSums& total, const FoldSums& part) {
        std::ranges::transform(total, part, total.begin(), std::plus());
    };
    const auto shuffle = [&](Index tree) {
        forest.trees.check_tree(tree);
        return std::visit(
            [&](const auto& cells) { return shuffle_features(forest, cells, folds, tree, context); },
            forest.table.cells);
    };
    for_each_tree(forest.trees.n_trees(), context, shuffle, [&](Index, const ErrorIncreases& tree) {
        count += tree.measured;
        for (Index k = 0; k < length(tree.features); ++k) {
            const double rise = std::reduce(tree.rises[k].begin(), tree.rises[k].end());
            sums[tree.features[k]] += rise;
            squares[tree.features[k]] += rise * rise;
            add(by_fold[tree.features[k]], tree.rises[k]);
        }
        add(shares, tree.shares);
    });
    const bool is_measured =
        count > 1 && std::ranges::count_if(shares, [](double share) { return share > 0; }) >= least_folds;
    for (Index feature = 0; feature < p; ++feature) {
        const double mean = sums[feature] = count > 0 ? sums[feature] / count : none;
        const auto used = by_fold.find(static_cast<std::int32_t>(feature));
        const double of_folds = used == by_fold.end() ? 0 : fold_variance(used->second, shares);
        const double of_trees = std::max(0.0, squares[feature] / count - mean * mean) / (count - 1);
        // The folds' spread includes the trees' noise. The rest counts twice, since a row also lends its
        // value to others, and trains the trees that they test.
        const double of_sample = 2 * std::max(of_folds - of_trees, 0.0);
        squares[feature] = is_measured ? std::sqrt(of_sample + of_trees) : none;
    }
    return {std::move(sums), std::move(squares)};
}

}  // namespace statblitz::forest
