// Elastic-net least squares along a sequence of penalties.
//
// solve_path drives coordinate descent on a WorkingSet, and sees X only as a linalg::Design.
#pragma once

#include "statblitz/optim/working_set.hpp"

namespace statblitz::optim {

/// The objective is |y - X b|^2 / (2 W) + alpha * sum_j f_j (l1_ratio |s_j b_j| + (1 - l1_ratio) (s_j b_j)^2
/// / 2), with W the total weight, f the penalty factors, and s_j the root mean square of column j or else 1.
struct PathOptions {
    std::span<const double> penalty_factors;  // empty for all 1; infinity excludes a column
    bool standardize = false;
    bool positive = false;
    double tol = 1e-4;  // on the duality gap, relative to |y|^2 / W
    Index max_iter = 1000;
};

struct PenaltyGrid {
    double l1_ratio = 1;
    std::vector<double> alphas;  // decreasing
    bool relative = false;  // whether they are multiples of the smallest alpha that zeroes every coefficient
};

/// One solution for each alpha, as the rows of a CSR matrix.
struct Path {
    std::vector<double> alphas, gaps;
    std::vector<Index> iterations;
    std::vector<std::uint8_t> converged;
    std::vector<Index> starts = {0}, columns;
    std::vector<double> coefs;
};

/// The gap at which to stop, in units of |r|^2 / 2.
inline double gap_tolerance(double tol, double squared_response) {
    constexpr double resolvable = 1e-14;
    return std::max(tol, resolvable) * squared_response;
}

/// `initial` is empty, or holds a starting coefficient for each column.
Path solve_path(WorkingSet& set, const linalg::Response& response, const PenaltyGrid& grid,
                const PathOptions& options, std::span<const double> initial, Context& context);

}  // namespace statblitz::optim
