// Random survival forests (Ishwaran et al. 2008). A leaf keeps only its own rows' times, so a forest grows
// with its rows, and not with rows times event times.
#pragma once

#include "statblitz/forest/random_forest.hpp"
#include "statblitz/forest/risk_table.hpp"

namespace statblitz::forest {

/// The leaves' records, end to end, each leaf's in order of time.
///
/// A small leaf often has nobody left at risk, which would pass for no hazard. So a forest pools its leaves'
/// deaths and risk sets, and does not average their curves. A record at time t holds the share of the leaf
/// that dies at event time t - 1, and the change in the share at risk from event time t on.
template <template <class> class Array>
struct HazardArrays {
    Array<Index> starts;  // (leaves + 1) offsets into the records
    Array<std::int32_t> times;
    Array<double> deaths;
    Array<double> changes;
};

struct SurvivalForest {
    Trees trees;  // a leaf's value is its risk
    HazardArrays<Owned> hazards;
    std::vector<double> gains;  // as pool_gains gives them
};

/// It reads the search, the limits and the bins of `options`. `by_scores` is as for make_log_rank_scoring.
SurvivalForest grow_survival_forest(const DataMatrix& table, std::span<const std::int32_t> levels,
                                    const Lifetimes& lifetimes, const Bagging& bagging,
                                    std::span<const std::uint64_t> seeds, const ForestOptions& options,
                                    bool by_scores, Context& context);

/// Writes each row's cumulative hazard, or its Kaplan-Meier survival. `columns` has, for each event time, the
/// first column of `curves` that includes it, or their number.
void predict_curves(const StoredTrees& trees, const HazardArrays<Borrowed>& hazards, const DataMatrix& table,
                    std::span<const Index> columns, bool survival, MatrixView<double> curves,
                    Context& context);

}  // namespace statblitz::forest
