// What the trees say about the rows that they did not draw.
#pragma once

#include "statblitz/forest/bagging.hpp"
#include "statblitz/forest/routing.hpp"
#include "statblitz/forest/targets.hpp"

namespace statblitz::forest {

/// A forest with its training data. Errors are squared errors or misclassifications, averaged over the
/// outputs and over the rows by `weights`.
struct OutOfBag {
    const StoredTrees& trees;
    const DataMatrix& table;
    const Targets& targets;
    const Bagging& bagging;
    std::span<const std::uint64_t> seeds;
    std::span<const double> weights;

    void validate() const;
    Bootstrap sampler() const { return {bagging, seeds}; }
};

struct OutOfBagPredictions {
    std::vector<double> means;   // rows x width; NaN for a row that every tree drew
    std::vector<double> errors;  // of the first 1, 2, ... trees, over the rows that they have left out
};

OutOfBagPredictions predict_out_of_bag(const OutOfBag& forest, Context& context);

/// For the last trees, which are the sampler's, writes as trees x rows the leaf of each of `rows` among the
/// forest's, or -1 where the tree drew that row. `table` holds only those rows.
void find_out_of_bag_leaves(const StoredTrees& trees, const DataMatrix& table, std::span<const Index> rows,
                            const Sampler& sampler, MatrixView<Index> leaves, Context& context);

struct Margins {
    std::vector<double> margins;     // each row's share of votes for its class, less the best rival's; or NaN
    std::vector<double> deviations;  // of each tree's raw margin, 1[votes for the class] - 1[for that rival]
};

/// For one output of classes (Breiman 2001, appendix II).
Margins vote_margins(const OutOfBag& forest, Context& context);

struct PermutationImportances {
    std::vector<double> means,
        standard_errors;  // for each feature; the errors are against the rise on new rows
};

/// The rise in a tree's error when a feature is shuffled among the rows that the tree left out.
PermutationImportances permutation_importances(const OutOfBag& forest, Context& context);

}  // namespace statblitz::forest
