// The one entry to penalised models: design x loss x penalty, along a sequence of alphas.
//
// It minimises loss / total weight + penalty. A smooth penalty needs no working set, and goes to
// NewtonSolver. Any other goes to follow_path, over LeastSquares if that can bound its gap and otherwise over
// ProximalNewton.
#pragma once

#include "statblitz/optim/curvature.hpp"
#include "statblitz/optim/losses/families.hpp"
#include "statblitz/optim/path_driver.hpp"

namespace statblitz::optim {

/// `initial` is empty, or holds for each output its coefficients and then its intercept.
Path fit_path(const CenteredData& data, Loss& loss, const PenaltyOptions& penalty, const Grid& grid,
              const PathOptions& options, MatrixView<const double> initial, Context& context);

/// The paths under one weighting of the rows. A cross-validation fold is a weighting that is zero on the
/// held-out rows, so X is never copied.
struct PathTask {
    MakeLoss loss = gaussian;
    Observations observations;  // whose weights may have any scale
    std::vector<Grid> grids;
    /// Whether each row of a Gaussian y is a problem of its own, with a row of `initial`, rather than an
    /// output.
    bool separately = false;
};

struct PathFit {
    std::vector<double> column_means;
    std::vector<Path> paths;  // for each problem, for each grid
};

/// fit_path for each task, in parallel.
std::vector<PathFit> fit_paths(const linalg::MatrixSource& x, std::span<const PathTask> tasks,
                               bool fit_intercept, const PenaltyOptions& penalty, const PathOptions& options,
                               MatrixView<const double> initial, Context& context);

}  // namespace statblitz::optim
