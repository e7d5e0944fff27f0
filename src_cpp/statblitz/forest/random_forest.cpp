#include "statblitz/forest/random_forest.hpp"

#include <cmath>
#include <numbers>
#include <numeric>

namespace statblitz::forest {
namespace {

/// The power of two that brings the largest response near 1.
double response_scale(const Targets& targets, std::span<const Row> usable) {
    if (targets.are_classes()) return 1;
    double largest = 0;
    for (const Row row : usable) {
        for (const double value : targets.values.row_span(row)) largest = std::max(largest, std::abs(value));
    }
    require(largest < 1e280, "y is too large to sum: rescale it to lie within 1e280");
    return std::ldexp(1, -std::max(-1000, largest > 0 ? std::ilogb(largest) : 0));
}

void balance_classes(const Targets& targets, std::span<double> weights) {
    std::vector<double> totals(targets.width());
    for (Index row = 0; row < length(weights); ++row) {
        for (const double slot : targets.values.row_span(row)) totals[Index(slot)] += weights[row];
    }
    std::vector<double> factors(targets.width());
    for (Index k = 0; k < targets.values.cols; ++k) {
        const auto first = totals.begin() + targets.class_offsets[k],
                   last = totals.begin() + targets.class_offsets[k + 1];
        const double share =
            std::accumulate(first, last, 0.0) / std::count_if(first, last, [](double t) { return t > 0; });
        for (auto total = first; total != last; ++total)
            factors[total - totals.begin()] = *total > 0 ? share / *total : 0;
    }
    for (Index row = 0; row < length(weights); ++row) {
        for (const double slot : targets.values.row_span(row)) weights[row] *= factors[Index(slot)];
    }
}

}  // namespace

ForestResult grow_forest(const DataMatrix& table, std::span<const std::int32_t> levels,
                         const Targets& targets, const Bagging& bagging, std::span<const std::uint64_t> seeds,
                         Trees earlier, const ForestOptions& options, Context& context) {
    targets.validate(table.rows);
    require(bagging.n_rows() == table.rows, "the bags do not match the rows");
    const Index n_earlier = earlier.n_trees(), n_new = length(seeds);
    const double scale = response_scale(targets, bagging.usable());
    GrowthLimits limits = options.limits;
    limits.min_gain *= static_cast<double>(targets.values.cols) * scale;
    limits.min_gain *= options.cart.score == Score::quadratic ? scale
                       : targets.are_classes()                ? std::numbers::ln2
                                                              : 1;

    std::vector<Trees> trees(n_new + 1);
    std::vector<double> pooled;
    trees[0] = std::move(earlier);
    context.plan(n_new);
    {
        const Features features(table, levels, bagging.usable(), options.max_bins, context);
        std::vector<std::vector<SplitGain>> gains(n_new);
        std::vector<std::unique_ptr<Grower>> growers(context.n_threads());
        std::vector<std::vector<double>> bags(context.n_threads());
        context.parallel_for(n_new, [&](Index t, int worker) {
            if (!growers[worker]) {
                Rules rules{make_relabeller(targets, options.cart.score, scale),
                            make_cart_rule(features, options.cart, context), make_leaf_rule(targets)};
                growers[worker] =
                    std::make_unique<Grower>(features, std::move(rules), limits, context, bagging.groups());
                bags[worker].resize(table.rows);
            }
            bagging.weigh(seeds[t], bags[worker]);
            if (options.balance_bags) balance_classes(targets, bags[worker]);
            GrownTree grown = growers[worker]->grow(bags[worker], seeds[t], n_earlier + t);
            trees[t + 1] = std::move(grown.tree);
            gains[t] = std::move(grown.evidence);
            context.advance();
        });
        pooled = pool_gains(gains, features);
    }
    return {join(trees, context), std::move(pooled)};
}

}  // namespace statblitz::forest
