#include "statblitz/causal/causal_forest.hpp"

#include <numeric>

#include "statblitz/causal/gradients.hpp"
#include "statblitz/forest/cart.hpp"
#include "statblitz/forest/grower.hpp"
#include "statblitz/forest/routing.hpp"

namespace statblitz::causal {
namespace {

using namespace forest;

constexpr Index block_rows = 4096;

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

/// Leaves are filled from the estimation rows, when the tree has all its splits.
class HonestLeaves : public LeafRule {
public:
    HonestLeaves(const DataMatrix& table, const CentredSample& sample, Context& context)
        : table_(table), sample_(sample), context_(context) {}

    void add_leaf(const Node&, Index, Trees&) override {}

    void finish_tree(const Sample& drawn, Index, Trees& tree) override {
        fill_leaves(tree, table_, sample_, drawn.estimation_rows, context_);
    }

private:
    const DataMatrix& table_;
    const CentredSample& sample_;
    Context& context_;
};

std::vector<Row> count_up(Index first, Index last) {
    std::vector<Row> rows(last - first);
    std::iota(rows.begin(), rows.end(), static_cast<Row>(first));
    return rows;
}

void check_units(std::span<const Index> units, Index n) {
    require(n > 0 && length(units) == n &&
                std::ranges::all_of(units, [&](Index unit) { return unit >= 0 && unit < n; }),
            "the groups do not match the rows");
}

Features prepare(const DataMatrix& table, std::span<const std::int32_t> levels, const CentredSample& sample,
                 Context& context) {
    const Index n = table.rows;
    require(n > 0 && n < forest::row_limit, "a forest takes fewer than 2**30 rows, got ", n);
    const auto is_arm = [&](Index arm) { return arm <= sample.w.cols; };
    require(length(sample.y) == n && sample.w.rows == n && sample.w.cols > 0 && length(sample.arms) == n &&
                std::ranges::all_of(sample.arms, is_arm) && sample.values.rows == n &&
                (sample.z.empty() || (length(sample.z) == n && sample.w.cols == 1)) &&
                (sample.weights.empty() || length(sample.weights) == n),
            "the sample does not match the rows");
    check_units(sample.units, n);
    return {table, levels, count_up(0, n), simd::missing_bin, context};
}

std::unique_ptr<Grower> make_grower(const Features& features, const CentredSample& sample,
                                    const CausalForestOptions& options, Context& context) {
    require(options.min_arm_rows > 0, "the split limits must be positive");
    Rules rules{make_gradient_relabeller(sample, options.min_arm_rows),
                make_cart_rule(features, {.max_features = options.max_features},
                               std::make_unique<SumCriterion>(), context),
                std::make_unique<HonestLeaves>(features.table(), sample, context)};
    const bool has_clusters = std::ranges::max(sample.units) + 1 < length(sample.units);
    return std::make_unique<Grower>(features, std::move(rules), GrowthLimits{.max_depth = options.max_depth},
                                    context, has_clusters ? sample.units : std::span<const Index>());
}

/// Moves a random choice of `n` items to the front.
void draw_front(std::span<Row> items, Index n, RandomStream& random) {
    for (Index i = 0; i < n; ++i) std::swap(items[i], items[i + random.below(length(items) - i)]);
}

/// Little bags: two trees draw from the same half of the units, and each parts its draw into the units that
/// choose its splits and those that fill its leaves.
class HalfSampler : public Sampler {
public:
    HalfSampler(std::span<const Index> units, const CausalForestOptions& options)
        : units_(units), options_(options), n_units_(std::ranges::max(units) + 1) {
        require(n_units_ >= 4, "a causal forest needs at least 4 rows or groups, got ", n_units_);
    }

    Index n_rows() const override { return length(units_); }
    Index n_bags() const override { return options_.n_pairs; }
    Index bag_size() const override { return 2; }

    void draw(Index bag, Sample& sample, const std::function<void()>& grow) const override {
        enum Role : std::uint8_t { unused, splits, estimates };
        std::vector<Row> half = half_of(bag);
        const Index n_drawn =
            std::clamp(static_cast<Index>(options_.sample_share * n_units_), Index{2}, length(half));
        RandomStream random(options_.seed, 2 * bag + 1);
        for (Index member = 0; member < bag_size(); ++member) {
            draw_front(half, n_drawn, random);
            std::vector<Role> roles(n_units_);
            for (Index k = 0; k < n_drawn; ++k) roles[half[k]] = k % 2 ? estimates : splits;
            sample.estimation_rows.resize(units_.size());
            Index n_estimating = 0;
            for (Index row = 0; row < length(units_); ++row) {
                const Role role = roles[units_[row]];
                sample.weights[row] = role == splits;
                sample.estimation_rows[n_estimating] = static_cast<Row>(row);
                n_estimating += role == estimates;
            }
            sample.estimation_rows.resize(n_estimating);
            sample.seed = random.bits();
            grow();
        }
    }

    void count(Index bag, std::span<double> counts) const override {
        std::vector<std::uint8_t> is_drawn(n_units_);
        for (const Row unit : half_of(bag)) is_drawn[unit] = true;
        for (Index row = 0; row < length(units_); ++row) counts[row] = is_drawn[units_[row]];
    }

private:
    /// Neighbouring bags take the two halves of one draw, so every row is left out equally often.
    std::vector<Row> half_of(Index bag) const {
        const Index n_half = n_units_ / 2;
        RandomStream random(options_.seed, 2 * (bag / 2));
        std::vector<Row> order = count_up(0, n_units_);
        draw_front(order, n_half, random);
        return {order.begin() + bag % 2 * n_half, order.begin() + (bag % 2 + 1) * n_half};
    }

    std::span<const Index> units_;
    const CausalForestOptions& options_;
    Index n_units_;
};

}  // namespace

CausalForest grow_causal_forest(const DataMatrix& table, std::span<const std::int32_t> levels,
                                const CentredSample& sample, const CausalForestOptions& options,
                                Context& context) {
    const Features features = prepare(table, levels, sample, context);
    const HalfSampler sampler(sample.units, options);
    Ensemble grown =
        grow_ensemble(sampler, [&] { return make_grower(features, sample, options, context); }, context);
    std::vector<double> means =
        out_of_bag_means(borrowed(grown.trees, table.columns, sample.values.cols), table, sampler, context);
    return {std::move(grown.trees), pool_gains(grown.evidence, features), std::move(means)};
}

Trees grow_causal_tree(const DataMatrix& table, std::span<const std::int32_t> levels,
                       const CentredSample& sample, const CausalForestOptions& options, Context& context) {
    const Features features = prepare(table, levels, sample, context);
    const Sample all_rows{options.seed, std::vector<double>(table.rows, 1), count_up(0, table.rows)};
    return make_grower(features, sample, options, context)->grow(all_rows, 0).tree;
}

std::vector<double> left_out_means(const StoredTrees& trees, const DataMatrix& table, const Bags& bags,
                                   Context& context) {
    check_units(bags.units, table.rows);
    return out_of_bag_means(trees, table, HalfSampler(bags.units, bags.options), context);
}

std::vector<double> pair_variances(const StoredTrees& trees, const DataMatrix& table,
                                   MatrixView<const double> equations, const Bags* bags, Context& context) {
    const Index width = trees.width;
    require_intact(!trees.holds_classes() && trees.n_trees() % 2 == 0, "shape");
    require(equations.rows == table.rows && equations.cols == width + 1, "one equation for each row");
    std::vector<double> variances(2 * table.rows), firsts(table.rows), counts(table.rows);
    const auto add_tree = [&](Index tree, std::span<const Row> rows, const std::int32_t* leaves) {
        for (const Row row : rows) {
            const double *values = &trees.leaf_values[(trees.first_leaf(tree) + *leaves++) * width],
                         *equation = equations.row(row);
            const double a = firsts[row], b = firsts[row] = std::inner_product(values, values + width,
                                                                               equation, equation[width]);
            if (tree % 2 == 0) continue;
            variances[2 * row] += (a + b) * (a + b);
            variances[2 * row + 1] += (a - b) * (a - b);
            ++counts[row];
        }
    };
    if (bags) {
        check_units(bags->units, table.rows);
        visit_out_of_bag(trees, table, HalfSampler(bags->units, bags->options), context,
                         [&](const LeftOut& out) { add_tree(out.tree, out.rows, out.leaves); });
    } else {
        const Router router(trees, table, table.rows, context);
        const Index chunk = std::min(block_rows, ceil_div(table.rows, context.n_threads()));
        context.parallel_chunks(table.rows, chunk, [&](Index first, Index last, int) {
            const std::vector<Row> rows = count_up(first, last);
            std::vector<std::int32_t> leaves(rows.size());
            for (Index tree = 0; tree < trees.n_trees(); ++tree) {
                context.checkpoint();
                router.route(tree, rows, leaves.data());
                add_tree(tree, rows, leaves.data());
            }
        });
    }
    for (Index k = 0; k < length(variances); ++k) variances[k] /= 4 * counts[k / 2];
    return variances;
}

}  // namespace statblitz::causal
