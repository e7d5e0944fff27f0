#include <cmath>

#include "statblitz/linear/branch_and_bound.hpp"
#include "statblitz/linear/sparse_methods.hpp"

namespace statblitz::linear {
namespace {

void grow(SubsetFit& fit, Index size) {
    while (fit.size() < size && fit.add_best(SubsetFit::Score::gain)) {
    }
}

bool is_progress(const Regression& regression, double rss, double before) {
    return rss < before * (1 - 1e-9) - regression.negligible();
}

// Searches end after a few rounds. On nearly dependent columns, rounding could fake progress for ever.
constexpr int max_rounds = 100;

/// The exchanges that a search may still try. One costs size * columns operations, and a round tries `size`,
/// so a large subset gets only a few rounds, or one. What they leave is a small gain among columns that fit
/// noise.
struct Budget {
    Budget(Index size, Index n_columns)
        : tries(std::max(size, Index{400'000'000} / std::max<Index>(1, size * n_columns))) {}

    Index tries;
};

/// Ends at a subset that no exchange of one column improves, if the budget lasts.
void swap_while_better(const Regression& regression, SubsetFit& fit, Index size, Budget& budget,
                       Context& context) {
    grow(fit, size);
    for (int round = 0; round < max_rounds && budget.tries > 0; ++round) {
        SubsetFit before = fit;
        // A swap puts the newcomer last, so the next member to try takes the place of the one that left.
        for (Index tried = 0, position = 0; tried < size && position < fit.size(); ++tried) {
            position += !fit.try_swap(position);
            context.checkpoint();
        }
        budget.tries -= size;
        grow(fit, size);
        if (!is_progress(regression, fit.rss(), before.rss())) {
            fit = std::move(before);
            return;
        }
    }
}

/// Alternates single swaps with moves that add several columns and then drop as many.
SubsetFit local_search(const Regression& regression, std::span<const Index> start, Index size,
                       Context& context) {
    SubsetFit best(regression);
    Budget budget(size, length(regression.correlations));
    for (const Index column : start) best.add(column);
    swap_while_better(regression, best, size, budget, context);
    for (int round = 0; round < max_rounds && budget.tries > 0; ++round) {
        SubsetFit trial = best;
        grow(trial, size + std::min<Index>(16, 2 + size / 4));
        while (trial.size() > size) trial.remove_weakest();
        if (!std::ranges::is_permutation(trial.support(), best.support()))
            swap_while_better(regression, trial, size, budget, context);
        if (!is_progress(regression, trial.rss(), best.rss())) break;
        best = std::move(trial);
    }
    return best;
}

/// Replaces `fit` if branch and bound finds better. Returns whether the search was exhaustive.
bool prove_or_improve(const Regression& regression, SubsetFit& fit, Index size, Index max_nodes,
                      Context& context) {
    const linalg::Design& design = regression.gram.design();
    std::vector<Index> columns;
    std::vector<double> norms, correlations;
    const double total = regression.response.squared_norm;
    for (Index j = 0; j < design.cols(); ++j) {
        if (design.squared_norms()[j] == 0) continue;
        columns.push_back(j);
        norms.push_back(std::sqrt(design.squared_norms()[j]));
        correlations.push_back(regression.correlations[j] / norms.back() / std::sqrt(total));
    }
    const Index p = length(columns);
    Buffer<double> storage(p * p);
    const MatrixView<double> gram = storage.matrix(p, p);
    design.gram(columns, columns, gram, context);
    for (Index a = 0; a < p; ++a) {
        for (Index b = 0; b < p; ++b) gram(a, b) /= norms[a] * norms[b];
    }
    const SubsetSearch search =
        branch_and_bound(gram, correlations, size, design.rows(), fit.rss() / total, max_nodes, context);
    if (!search.support.empty()) {
        SubsetFit found(regression);
        for (const Index a : search.support) found.add(columns[a]);
        if (found.rss() < fit.rss()) fit = std::move(found);
    }
    // A subset that won only by rounding error may have pruned better ones, so optimality is not proved.
    return search.exhaustive && fit.rss() / total <= search.rss + 1e-9;
}

}  // namespace

SparseSolution best_subset(const Regression& regression, Index size, Index max_nodes, Context& context) {
    SubsetFit fit = local_search(regression, {}, size, context);
    const Index n_varying =
        std::ranges::count_if(regression.gram.design().squared_norms(), [](double norm) { return norm > 0; });
    bool optimal = size == 1 || size >= n_varying || fit.rss() <= 10 * regression.negligible();
    if (!optimal) {
        ThresholdingOptions options;
        options.size = size;
        options.standardize = true;
        options.max_iter = 10;
        const SparseSolution start = iterative_hard_thresholding(regression, options, context);
        SubsetFit other = local_search(regression, start.support, size, context);
        if (is_progress(regression, other.rss(), fit.rss())) fit = std::move(other);
        optimal = max_nodes > 0 && prove_or_improve(regression, fit, size, max_nodes, context);
    }
    SparseSolution solution = solution_of(fit, context);
    solution.converged = optimal;
    return solution;
}

}  // namespace statblitz::linear
