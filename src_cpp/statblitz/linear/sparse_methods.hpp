// Least squares with at most so many non-zero coefficients.
#pragma once

#include "statblitz/linear/subset_fit.hpp"

namespace statblitz::linear {

struct SparseSolution {
    std::vector<Index> support;  // for the greedy methods, in the order of entry
    std::vector<double> coefs;
    double rss = 0;
    Index iterations = 0;
    bool converged = true;  // for best_subset: proved optimal
    double step = 0;  // hard thresholding's last step size, for the gradient divided by the total weight
};

/// Sets the support, the coefficients and the residual sum of squares.
void take_fit(SparseSolution& solution, SubsetFit& fit, Context& context);
SparseSolution solution_of(SubsetFit& fit, Context& context);

/// Adds columns one at a time, until there are `max_size` or the residual sum of squares is at most
/// `target_rss`.
SparseSolution greedy_selection(const Regression& regression, SubsetFit::Score score, Index max_size,
                                double target_rss, Context& context);

/// The positions of the k values of largest magnitude, in increasing order, in linear time. Ties go to the
/// lowest position.
template <Real T>
std::vector<Index> largest_magnitudes(std::span<const T> values, Index k);

struct ThresholdingOptions {
    Index size = 1;
    enum class Step { line_search, restricted_eigenvalue, given } rule = Step::line_search;
    double step = 0;  // if given
    bool standardize = false;
    bool refit = false;
    double tol = 1e-6;  // on the change in the fitted values, relative to the norm of y
    Index max_iter = 1000;
};

SparseSolution iterative_hard_thresholding(const Regression& regression, const ThresholdingOptions& options,
                                           Context& context);

/// Local search from two starts, then branch and bound for at most `max_nodes` nodes.
SparseSolution best_subset(const Regression& regression, Index size, Index max_nodes, Context& context);

}  // namespace statblitz::linear
