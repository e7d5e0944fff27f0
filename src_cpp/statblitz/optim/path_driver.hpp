// Follows a decreasing sequence of alphas, growing a working set until each solution passes a check of all
// columns.
#pragma once

#include "statblitz/optim/subproblem.hpp"

namespace statblitz::optim {

struct Grid {
    double l1_ratio = 1;
    std::vector<double> alphas;  // decreasing
    bool relative =
        false;  // whether they are multiples of the smallest alpha that zeroes every penalised term
};

struct PathOptions {
    double tol = 1e-4;  // see LeastSquares and ProximalNewton
    Index max_iter = 1000;
    /// If positive, the path ends at an alpha that diverges, or whose loss is below this share of the null's
    /// with half as many coefficients as rows.
    double saturation = 0;
    /// Whether least squares stops by its duality gap, rather than as the other losses do.
    bool by_gap = true;
};

/// One solution for each alpha that was reached, as the rows of a CSR matrix whose columns are coordinates.
/// Losses and gaps are means over the weights.
struct Path {
    std::vector<double> alphas, gaps, losses;
    std::vector<double> intercepts;  // alphas x outputs, for the centred columns
    std::vector<Index> iterations;
    std::vector<std::uint8_t> converged, diverged;
    std::vector<Index> starts = {0}, columns;
    std::vector<double> coefs;
    double null_loss = 0;
};

/// `initial` is empty, or holds for each output its coefficients and then its intercept for the centred
/// columns. `design` is the one whose correlate() takes the subproblem's residuals, and `weighted` that of
/// the penalty.
Path follow_path(Subproblem& problem, Penalty& penalty, linalg::Design& design,
                 const linalg::Design& weighted, const Grid& grid, const PathOptions& options,
                 MatrixView<const double> initial, Context& context);

}  // namespace statblitz::optim
