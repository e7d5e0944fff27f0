#include "statblitz/causal/causal_forest.hpp"

#include <cmath>
#include <numeric>

#include "statblitz/forest/cart.hpp"
#include "statblitz/forest/grower.hpp"
#include "statblitz/forest/routing.hpp"

namespace statblitz::causal {
namespace {

using namespace forest;

constexpr Index block_rows = 4096;

/// Labels each row with its influence on the node's slope of y on w.
class GradientRelabeller : public Relabeller {
public:
    GradientRelabeller(const CentredSample& sample, Index min_arm_rows)
        : sample_(sample), min_arm_rows_(min_arm_rows), gradients_(length(sample.y)) {}

    double target(Row row) const override { return sample_.y[row]; }

    bool relabel(const Node& node, Labels& labels) override {
        const Index n = node.size();
        Index n_treated = 0;
        double sum_w = 0, sum_ww = 0, sum_wy = 0;
        for (Index i = 0; i < n; ++i) {
            const double w = gradients_[i] = sample_.w[node.rows[i]];
            n_treated += sample_.treated[node.rows[i]];
            sum_w += w;
            sum_ww += w * w;
            sum_wy += w * (node.targets[i] - node.summary.mean);
        }
        const Index rarer = std::min(n_treated, n - n_treated);
        const double mean_w = sum_w / n, spread = sum_ww - sum_w * mean_w;
        if (rarer / 2 < min_arm_rows_ || spread <= 1e-12 * sum_ww) return false;
        const double slope = sum_wy / spread;
        double low = 0, high = 0;
        for (Index i = 0; i < n; ++i) {
            const double w = gradients_[i] - mean_w;
            gradients_[i] = w * (node.targets[i] - node.summary.mean - slope * w);
            low = std::min(low, gradients_[i]);
            high = std::max(high, gradients_[i]);
        }
        labels.responses = gradients_.data();
        labels.centers.assign(1, 0);
        labels.totals.assign(1, 0);
        labels.low = low;
        labels.high = high;
        // Noise favours cuts near a column's ends. A least child size that grows as the root of the node size
        // prevents them, and still lets a large sample single out a rare subgroup.
        labels.min_rows = std::max(min_arm_rows_ * n / rarer, static_cast<Index>(std::sqrt(n) / 2));
        return high - low > 1e-10;  // y has unit scale
    }

private:
    CentredSample sample_;
    Index min_arm_rows_;
    Buffer<double> gradients_;
};

/// Leaves are filled afterwards, from other rows.
class EmptyLeaves : public LeafRule {
public:
    void add_leaf(const Node&, Index, Trees&) override {}
};

StoredTrees borrowed(const Trees& trees, Index n_features, Index width) {
    StoredTrees stored;
    for_each_array([](const char*, auto& to, const auto& from) { to = from; }, stored, trees);
    stored.n_features = n_features;
    stored.n_outputs = stored.width = width;
    return stored;
}

/// Gives each leaf the means over those of `rows` that reach it; if none does, its nearest ancestor's.
void fill_leaves(Trees& tree, const DataMatrix& table, const CentredSample& sample, std::span<const Row> rows,
                 Context& context) {
    const Index n_splits = length(tree.features), n_leaves = n_splits + 1, width = sample.values.cols;
    tree.leaf_values.assign(n_leaves * width, 0);
    tree.leaf_weights.assign(n_leaves, 0);
    const StoredTrees stored = borrowed(tree, table.columns, width);
    std::vector<std::int32_t> leaves(rows.size());
    Router(stored, table, length(rows), context).route(0, rows, leaves.data());

    std::vector<double> storage((n_leaves + n_splits) * (width + 1));
    // Of a split, or of ~leaf. The count is last.
    const auto sums = [&](Index node) { return &storage[(n_leaves + node) * (width + 1)]; };
    for (Index i = 0; i < length(rows); ++i) {
        double* own = sums(~leaves[i]);
        const double* values = sample.values.row(rows[i]);
        for (Index k = 0; k < width; ++k) own[k] += values[k];
        ++own[width];
    }
    for (Index link = 2 * n_splits - 1; link >= 0; --link) {
        for (Index k = 0; k <= width; ++k) sums(link / 2)[k] += sums(tree.children[link])[k];
    }
    for (Index link = 0; link < 2 * n_splits; ++link) {
        if (double* child = sums(tree.children[link]); child[width] == 0)
            std::copy_n(sums(link / 2), width + 1, child);
    }
    for (Index leaf = 0; leaf < n_leaves; ++leaf) {
        const double* own = sums(~leaf);
        tree.leaf_weights[leaf] = static_cast<float>(own[width]);
        for (Index k = 0; k < width; ++k) tree.leaf_values[leaf * width + k] = own[k] / own[width];
    }
}

std::vector<Row> count_up(Index first, Index last) {
    std::vector<Row> rows(last - first);
    std::iota(rows.begin(), rows.end(), static_cast<Row>(first));
    return rows;
}

Features prepare(const DataMatrix& table, std::span<const std::int32_t> levels, const CentredSample& sample,
                 Context& context) {
    const Index n = table.rows;
    require(n > 0 && n < forest::row_limit, "a forest takes fewer than 2**30 rows, got ", n);
    require(length(sample.y) == n && length(sample.w) == n && length(sample.treated) == n &&
                length(sample.units) == n && sample.values.rows == n &&
                std::ranges::all_of(sample.units, [&](Index unit) { return unit >= 0 && unit < n; }),
            "the sample does not match the rows");
    return {table, levels, count_up(0, n), simd::missing_bin, context};
}

std::unique_ptr<Grower> make_grower(const Features& features, const CentredSample& sample,
                                    const CausalForestOptions& options, Context& context) {
    require(options.min_arm_rows > 0, "the split limits must be positive");
    Rules rules{std::make_unique<GradientRelabeller>(sample, options.min_arm_rows),
                make_cart_rule(features, {.max_features = options.max_features}, context),
                std::make_unique<EmptyLeaves>()};
    const bool has_clusters = std::ranges::max(sample.units) + 1 < length(sample.units);
    return std::make_unique<Grower>(features, std::move(rules), GrowthLimits{.max_depth = options.max_depth},
                                    context, has_clusters ? sample.units : std::span<const Index>());
}

/// Moves a random choice of `n` items to the front.
void draw_front(std::span<Row> items, Index n, RandomStream& random) {
    for (Index i = 0; i < n; ++i) std::swap(items[i], items[i + random.below(length(items) - i)]);
}

std::vector<double> out_of_bag_means(const Trees& grown, const DataMatrix& table, const CentredSample& sample,
                                     const std::vector<std::vector<bool>>& halves, Context& context) {
    const Index width = sample.values.cols;
    const StoredTrees trees = borrowed(grown, table.columns, width);
    const Router router(trees, table, table.rows, context);
    std::vector<double> means(table.rows * width);
    const Index chunk = std::min(block_rows, ceil_div(table.rows, context.n_threads()));
    context.parallel_chunks(table.rows, chunk, [&](Index first, Index last, int) {
        std::vector<Row> rows(last - first);
        std::vector<std::int32_t> leaves(rows.size()), counts(rows.size());
        for (Index pair = 0; pair < length(halves); ++pair) {
            context.checkpoint();
            Index n = 0;
            for (Index row = first; row < last; ++row) {
                rows[n] = static_cast<Row>(row);
                n += !halves[pair][sample.units[row]];
            }
            for (const Index tree : {2 * pair, 2 * pair + 1}) {
                router.route(tree, std::span(rows).first(n), leaves.data());
                const double* values = &trees.leaf_values[trees.first_leaf(tree) * width];
                for (Index i = 0; i < n; ++i) {
                    ++counts[rows[i] - first];
                    for (Index k = 0; k < width; ++k)
                        means[rows[i] * width + k] += values[leaves[i] * width + k];
                }
            }
        }
        for (Index k = first * width; k < last * width; ++k) means[k] /= counts[k / width - first];
    });
    return means;
}

}  // namespace

CausalForest grow_causal_forest(const DataMatrix& table, std::span<const std::int32_t> levels,
                                const CentredSample& sample, const CausalForestOptions& options,
                                Context& context) {
    const Features features = prepare(table, levels, sample, context);
    const Index n_units = std::ranges::max(sample.units) + 1, n_half = n_units / 2;
    require(n_half >= 2, "a causal forest needs at least 4 rows or groups, got ", n_units);
    const Index n_drawn = std::clamp(static_cast<Index>(options.sample_share * n_units), Index{2}, n_half);

    enum Role : std::uint8_t { unused, splits, estimates };
    std::vector<Trees> trees(2 * options.n_pairs);
    std::vector<std::vector<SplitGain>> evidence(trees.size());
    std::vector<std::vector<bool>> halves(options.n_pairs);
    std::vector<std::unique_ptr<Grower>> growers(context.n_threads());
    context.plan(options.n_pairs);
    context.parallel_for(options.n_pairs, [&](Index pair, int worker) {
        if (!growers[worker]) growers[worker] = make_grower(features, sample, options, context);
        // Neighbouring pairs take the two halves of one draw, so every row is left out equally often.
        RandomStream halving(options.seed, 2 * (pair / 2)), random(options.seed, 2 * pair + 1);
        std::vector<Row> order = count_up(0, n_units), estimating(table.rows);
        draw_front(order, n_half, halving);
        const auto half = std::span(order).subspan(pair % 2 * n_half, n_half);
        halves[pair].resize(n_units);
        for (const Row unit : half) halves[pair][unit] = true;
        std::vector<double> weights(table.rows);
        for (const Index t : {2 * pair, 2 * pair + 1}) {
            draw_front(half, n_drawn, random);
            std::vector<Role> roles(n_units);
            for (Index k = 0; k < n_drawn; ++k) roles[half[k]] = k % 2 ? estimates : splits;
            Index n_estimating = 0;
            for (Index row = 0; row < table.rows; ++row) {
                const Role role = roles[sample.units[row]];
                weights[row] = role == splits;
                estimating[n_estimating] = static_cast<Row>(row);
                n_estimating += role == estimates;
            }
            GrownTree grown = growers[worker]->grow(weights, random.bits(), t);
            fill_leaves(grown.tree, table, sample, std::span(estimating).first(n_estimating), context);
            trees[t] = std::move(grown.tree);
            evidence[t] = std::move(grown.evidence);
        }
        context.advance();
    });

    CausalForest result{join(trees, context), pool_gains(evidence, features), {}};
    result.out_of_bag = out_of_bag_means(result.trees, table, sample, halves, context);
    return result;
}

Trees grow_causal_tree(const DataMatrix& table, std::span<const std::int32_t> levels,
                       const CentredSample& sample, const CausalForestOptions& options, Context& context) {
    const Features features = prepare(table, levels, sample, context);
    const std::vector<double> weights(table.rows, 1);
    Trees tree = make_grower(features, sample, options, context)->grow(weights, options.seed, 0).tree;
    fill_leaves(tree, table, sample, count_up(0, table.rows), context);
    return tree;
}

std::vector<double> pair_variances(const StoredTrees& trees, const DataMatrix& table,
                                   MatrixView<const double> equations, Context& context) {
    require_intact(trees.width == leaf_width && !trees.holds_classes() && trees.n_trees() % 2 == 0, "shape");
    require(equations.rows == table.rows && equations.cols == leaf_width + 1, "one equation for each row");
    const Router router(trees, table, table.rows, context);
    std::vector<double> variances(2 * table.rows);
    const Index chunk = std::min(block_rows, ceil_div(table.rows, context.n_threads()));
    context.parallel_chunks(table.rows, chunk, [&](Index first, Index last, int) {
        const std::vector<Row> rows = count_up(first, last);
        std::vector<std::int32_t> left(rows.size()), right(rows.size());
        const auto score = [&](Index tree, Index leaf, const double* equation) {
            const double* values = &trees.leaf_values[(trees.first_leaf(tree) + leaf) * leaf_width];
            return std::inner_product(values, values + leaf_width, equation, equation[leaf_width]);
        };
        const double share = 0.5 / trees.n_trees();
        for (Index tree = 0; tree < trees.n_trees(); tree += 2) {
            context.checkpoint();
            router.route(tree, rows, left.data());
            router.route(tree + 1, rows, right.data());
            for (Index row = first; row < last; ++row) {
                const double a = score(tree, left[row - first], equations.row(row)),
                             b = score(tree + 1, right[row - first], equations.row(row));
                variances[2 * row] += share * (a + b) * (a + b);
                variances[2 * row + 1] += share * (a - b) * (a - b);
            }
        }
    });
    return variances;
}

}  // namespace statblitz::causal
