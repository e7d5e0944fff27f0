#include "statblitz/forest/survival.hpp"

#include <bit>
#include <numeric>
#include <tuple>

#include "statblitz/forest/criteria/log_rank.hpp"
#include "statblitz/forest/routing.hpp"

namespace statblitz::forest {
namespace {

using Hazards = HazardArrays<Owned>;

/// The cumulative hazard of all rows, before each event time and after the last.
std::vector<double> overall_hazards(const Lifetimes& lifetimes, const Bagging& bagging) {
    std::vector<double> weights, targets;
    for (const Row row : bagging.usable()) {
        weights.push_back(bagging.weight(row));
        targets.push_back(lifetimes.target(row));
    }
    RiskTable table;
    table.fill({bagging.usable(), weights.data(), targets.data(), {}}, lifetimes);
    require(length(table.times) == lifetimes.n_times, "an event time has no event");
    return table.hazards;
}

/// In a tree's own Hazards, `starts` has only each leaf's count of records.
class HazardLeaves : public LeafRule {
public:
    HazardLeaves(const Lifetimes& lifetimes, std::span<const double> overall, std::span<Hazards> of_trees)
        : lifetimes_(lifetimes),
          overall_(overall),
          overall_risk_(std::reduce(overall.begin(), overall.end())),
          of_trees_(of_trees) {}

    void add_leaf(const Node& node, Index, Trees& tree) override {
        const Index before = length(own_.times);
        tree.leaf_weights.push_back(stored_weight(node.summary.weight));
        tree.leaf_values.push_back(add_rows(node));
        own_.starts.push_back(length(own_.times) - before);
    }

    void finish_tree(const Sample&, Index number, Trees&) override {
        of_trees_[number] = own_;  // a copy, which has no spare capacity
        own_ = {};
    }

private:
    /// The risk is that of all rows, times the leaf's observed over its expected events. One more of each
    /// steadies the ratio (LeBlanc and Crowley 1992).
    double add_rows(const Node& node) {
        double observed = 1 / static_cast<double>(node.size()), expected = observed;
        records_.assign(1, {0, 0, 0});  // the first gathers all who enter at the start
        for (Index i = 0; i < node.size(); ++i) {
            const Row row = node.rows[i];
            const std::int32_t entry = lifetimes_.entries.empty() ? 0 : lifetimes_.entries[row];
            const std::int32_t exit = lifetimes_.exits[row];
            const double share = node.weights[i] / node.summary.weight;
            if (entry == exit) continue;
            if (entry == 0)
                records_[0].change += share;
            else
                records_.push_back({entry, 0, share});
            records_.push_back({exit, share * lifetimes_.events[row], -share});
            observed += share * lifetimes_.events[row];
            expected += share * (overall_[exit] - overall_[entry]);
        }
        std::ranges::sort(records_, {},
                          [](const Record& r) { return std::tuple(r.time, r.death, r.change); });
        for (Index k = 0; k < length(records_); ++k) {
            if (k == 0 || records_[k].time != records_[k - 1].time) {
                own_.times.push_back(records_[k].time);
                own_.deaths.push_back(0);
                own_.changes.push_back(0);
            }
            own_.deaths.back() += records_[k].death;
            own_.changes.back() += records_[k].change;
        }
        return overall_risk_ * observed / expected;
    }

    struct Record {
        std::int32_t time;
        double death, change;
    };

    Lifetimes lifetimes_;
    std::span<const double> overall_;
    double overall_risk_;
    std::span<Hazards> of_trees_;
    Hazards own_;
    std::vector<Record> records_;
};

Hazards join(std::span<Hazards> parts) {
    Hazards whole{{0}, {}, {}, {}};
    const auto gather = [&](auto array) {
        std::size_t size = (whole.*array).size();
        for (const Hazards& part : parts) size += (part.*array).size();
        (whole.*array).reserve(size);
        for (Hazards& part : parts) {
            const auto own = std::move(part.*array);
            (whole.*array).insert((whole.*array).end(), own.begin(), own.end());
        }
    };
    gather(&Hazards::starts);
    gather(&Hazards::times);
    gather(&Hazards::deaths);
    gather(&Hazards::changes);
    std::partial_sum(whole.starts.begin(), whole.starts.end(), whole.starts.begin());
    return whole;
}

/// Makes one row's curve from its leaves. It sums steps: of the hazard, or of the chance to have died.
class CurveMaker {
public:
    CurveMaker(const HazardArrays<Borrowed>& hazards, std::span<const Index> columns, bool survival)
        : hazards_(hazards),
          columns_(columns),
          survival_(survival),
          pooled_(columns.size() + 1),
          used_(columns.size() / 64 + 1) {}

    void write(std::span<const Index> leaves, std::span<double> curve) {
        steps_.assign(curve.size() + 1, 0);
        for (const Index leaf : leaves) pool(leaf);
        add_steps();
        double total = 0;
        for (Index k = 0; k < length(curve); ++k) {
            total += steps_[k];
            curve[k] = survival_ ? std::max(0.0, 1 - total) : total;
        }
        require_intact(std::isfinite(total), "deaths");
    }

private:
    void pool(Index leaf) {
        const Index first = hazards_.starts[leaf], last = hazards_.starts[leaf + 1];
        require_intact(first >= 0 && last <= length(hazards_.times), "starts");
        for (Index k = first; k < last; ++k) {
            const Index time = hazards_.times[k];
            require_intact(time >= 0 && time < length(pooled_), "times");
            pooled_[time].deaths += hazards_.deaths[k];
            pooled_[time].change += hazards_.changes[k];
            used_[time / 64] |= std::uint64_t{1} << time % 64;
        }
    }

    /// Visits only the times that were pooled, and clears them.
    void add_steps() {
        double at_risk = 0, alive = 1;
        for (Index word = 0; word < length(used_); ++word) {
            for (std::uint64_t& bits = used_[word]; bits; bits &= bits - 1) {
                const Index time = 64 * word + std::countr_zero(bits);
                const auto [deaths, change] = std::exchange(pooled_[time], {});
                if (deaths != 0 && time > 0) {
                    const double hazard = deaths / std::max(at_risk, deaths);
                    steps_[columns_[time - 1]] += alive * hazard;
                    if (survival_) alive *= 1 - hazard;
                }
                at_risk += change;
            }
        }
    }

    struct Pooled {
        double deaths = 0, change = 0;
    };

    const HazardArrays<Borrowed>& hazards_;
    std::span<const Index> columns_;
    bool survival_;
    std::vector<Pooled> pooled_;
    std::vector<std::uint64_t> used_;  // a bit for each time
    std::vector<double> steps_;
};

}  // namespace

SurvivalForest grow_survival_forest(const DataMatrix& table, std::span<const std::int32_t> levels,
                                    const Lifetimes& lifetimes, const Bagging& bagging,
                                    std::span<const std::uint64_t> seeds, const ForestOptions& options,
                                    bool by_scores, Context& context) {
    lifetimes.validate(table.rows);
    require(bagging.n_rows() == table.rows, "the bags do not match the rows");
    const Features features(table, levels, bagging.usable(), options.max_bins, context);
    const std::vector<double> overall = overall_hazards(lifetimes, bagging);
    std::vector<Hazards> hazards(seeds.size());
    const auto make_grower = [&] {
        auto [relabeller, criterion] = make_log_rank_scoring(lifetimes, by_scores);
        Rules rules{std::move(relabeller),
                    make_cart_rule(features, options.search, std::move(criterion), context),
                    std::make_unique<HazardLeaves>(lifetimes, overall, hazards)};
        return std::make_unique<Grower>(features, std::move(rules), options.limits, context,
                                        bagging.groups());
    };
    Ensemble grown = grow_ensemble(Bootstrap(bagging, seeds), make_grower, context);
    return {std::move(grown.trees), join(hazards), pool_gains(grown.evidence, features)};
}

void predict_curves(const StoredTrees& trees, const HazardArrays<Borrowed>& hazards, const DataMatrix& table,
                    std::span<const Index> columns, bool survival, MatrixView<double> curves,
                    Context& context) {
    require_intact(hazards.starts.size() == trees.leaf_sizes.size() + 1, "starts");
    require_intact(hazards.deaths.size() == hazards.times.size(), "deaths");
    require_intact(hazards.changes.size() == hazards.times.size(), "changes");
    require(std::ranges::all_of(columns, [&](Index column) { return column >= 0 && column <= curves.cols; }),
            "a time is out of range");
    const Router router(trees, table, table.rows, context);
    const Index n_trees = trees.n_trees();
    const Index block = std::min<Index>(ceil_div(table.rows, context.n_threads()), chunk_size(n_trees));
    context.parallel_chunks(table.rows, block, [&](Index first, Index last, int) {
        std::vector<Row> rows(last - first);
        std::iota(rows.begin(), rows.end(), static_cast<Row>(first));
        std::vector<std::int32_t> found(rows.size());
        std::vector<Index> leaves(rows.size() * n_trees);
        for (Index tree = 0; tree < n_trees; ++tree) {
            router.route(tree, rows, found.data());
            for (Index i = 0; i < length(rows); ++i)
                leaves[i * n_trees + tree] = trees.first_leaf(tree) + found[i];
        }
        CurveMaker maker(hazards, columns, survival);
        for (Index i = 0; i < length(rows); ++i) {
            context.checkpoint();
            maker.write(std::span(leaves).subspan(i * n_trees, n_trees), curves.row_span(first + i));
        }
    });
}

}  // namespace statblitz::forest
