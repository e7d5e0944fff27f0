#include "statblitz/optim/fit_path.hpp"

#include "statblitz/optim/least_squares.hpp"
#include "statblitz/optim/newton.hpp"
#include "statblitz/optim/proximal_newton.hpp"

namespace statblitz::optim {
namespace {

void check_initial(MatrixView<const double> initial, Index n_rows, Index n_cols) {
    require(initial.rows == 0 || (initial.rows == n_rows && initial.cols == n_cols + 1),
            "the initial coefficients have the wrong shape");
}

Path smooth_path(const CenteredData& data, Loss& loss, const NullModel& null, const Penalty& penalty,
                 const Grid& grid, const PathOptions& options, MatrixView<const double> initial,
                 Context& context) {
    const Index n_outputs = length(loss.slopes), n_cols = data.design->cols();
    const std::span<const double> ridge_weights = penalty.l2_weights().first(n_cols);
    NewtonSolver solver(data, loss, ridge_weights, context);
    initial.rows > 0 ? solver.set_coefs(initial) : solver.set_intercepts(null.intercepts);
    Path path;
    path.null_loss = null.loss / data.total_weight;
    for (const double alpha : grid.alphas) {
        const bool has_free = alpha == 0 || std::ranges::count(ridge_weights, 0.0) > 0;
        const double wanted = options.tol * options.tol;
        const double l2 = std::min(alpha * data.total_weight, 1e300);
        if (!path.alphas.empty() && !has_free) solver.extrapolate(l2);
        NewtonSolver::Outcome outcome;
        const auto go_on_to = [&](double tolerance) {
            if (outcome.iterations == options.max_iter) return;
            const auto [iterations, converged] =
                solver.minimize(l2, tolerance, null.floor(), options.max_iter - outcome.iterations);
            outcome = {outcome.iterations + iterations, converged};
        };
        const auto some_row_moves = [&] {
            return is_moving(loss, solver.scores(), solver.last_direction(), data);
        };
        const auto moves = [&] { return has_free && some_row_moves(); };
        go_on_to(has_free ? std::max(wanted, divergence_tolerance) : wanted);
        // A far outlier that the model fits holds all of its column's curvature, and promises little, until
        // its score has grown. Only then does a step show what the other rows can gain.
        for (int round = 0; round < 20 && !has_free && solver.loss() > 1e-9 * null.loss && some_row_moves();
             ++round)
            go_on_to(wanted);
        if (wanted > divergence_tolerance && moves()) go_on_to(divergence_tolerance);
        const bool diverges = loss.is_near_overflow() || (outcome.converged && moves()) ||
                              (has_free && loss.can_separate() && solver.loss() < 1e-9 * null.loss);
        if (has_free && !diverges && wanted < 0.9 * divergence_tolerance) go_on_to(wanted);
        const MatrixView<const double> coefs = solver.centered_coefs();
        for (Index k = 0; k < n_outputs; ++k) {
            for (Index j = 0; j < n_cols; ++j) {
                if (coefs(k, j) == 0) continue;
                path.columns.push_back(k * n_cols + j);
                path.coefs.push_back(coefs(k, j));
            }
            path.intercepts.push_back(coefs(k, n_cols));
        }
        path.starts.push_back(length(path.coefs));
        path.alphas.push_back(alpha);
        path.gaps.push_back(0);
        path.losses.push_back(solver.loss() / data.total_weight);
        path.iterations.push_back(outcome.iterations);
        path.converged.push_back(outcome.converged);
        path.diverged.push_back(diverges);
        context.advance();
        if (diverges && options.saturation > 0) break;
    }
    return path;
}

/// The problems share a working set, for the sake of its Gram matrix.
PathFit fit_least_squares(linalg::Design& design, Penalty& penalty, const PathTask& task,
                          const PathOptions& options, MatrixView<const double> initial, Context& context) {
    const Observations& data = task.observations;
    const Index n_outputs = task.separately ? 1 : data.y.rows, n = data.y.cols;
    check_initial(initial, data.y.rows, design.cols());
    Index n_solves = 0;
    for (const Grid& grid : task.grids) n_solves += data.y.rows / n_outputs * length(grid.alphas);
    LeastSquares problem(design, n_outputs, penalty, n_solves, options, context);
    PathFit fit{{design.means().begin(), design.means().end()}, {}};
    for (Index first = 0; first < data.y.rows; first += n_outputs) {
        const auto offsets =
            data.offsets.empty() ? data.offsets : data.offsets.subspan(first * n, n_outputs * n);
        const auto start = initial.rows > 0 ? initial.block(first, 0, n_outputs, initial.cols) : initial;
        for (const Grid& grid : task.grids) {
            problem.set_response(data.y.block(first, 0, n_outputs, n), offsets, !grid.relative);
            fit.paths.push_back(follow_path(problem, penalty, design, design, grid, options, start, context));
        }
    }
    return fit;
}

PathFit fit_task(const linalg::MatrixSource& x, const PathTask& task, bool fit_intercept,
                 const PenaltyOptions& penalty, const PathOptions& options, MatrixView<const double> initial,
                 Context& context) {
    Observations observations = task.observations;
    if (task.loss == gaussian && !penalty.concavity.value && !penalty.has_finite_limits()) {
        const auto design = linalg::make_design(x, observations.weights, fit_intercept, context);
        Penalty terms(penalty, *design, task.separately ? 1 : observations.y.rows);
        return fit_least_squares(*design, terms, task, options, initial, context);
    }
    require(!task.separately, "only least squares takes separate targets");
    std::vector<double> weights(observations.weights.begin(), observations.weights.end());
    const double largest = weights.empty() ? 1 : std::ranges::max(weights);
    require(largest > 0, "all weights are zero");
    for (double& weight : weights) weight /= largest;
    if (std::ranges::count(weights, 1.0) == length(weights)) weights.clear();
    observations.weights = weights;
    const CenteredData data(x, weights, fit_intercept, context);
    require(observations.y.cols == data.design->rows(), "there must be one response for each row");
    std::unique_ptr<Loss> loss = task.loss(observations);
    // Scores near a y that is far from 0 would round the residuals away, so such a loss works on a centred
    // copy.
    std::vector<double> centers(loss->slopes.size()), y,
        start(initial.data, initial.data + initial.rows * initial.cols);
    check_initial(initial, length(centers), data.design->cols());
    if (fit_intercept && loss->is_of_residuals()) {
        centers = loss->initial_intercepts();
        for (Index k = 0; k < length(centers); ++k) {
            for (const double value : observations.y.row_span(k)) y.push_back(value - centers[k]);
            if (initial.rows > 0) start[(k + 1) * initial.cols - 1] -= centers[k];
        }
        observations.y.data = y.data();
        loss = task.loss(observations);
    }
    PathFit fit{{data.design->means().begin(), data.design->means().end()}, {}};
    for (const Grid& grid : task.grids) {
        Path path = fit_path(data, *loss, penalty, grid, options, {start.data(), initial.rows, initial.cols},
                             context);
        for (Index a = 0; a < length(path.intercepts); ++a)
            path.intercepts[a] += centers[a % length(centers)];
        fit.paths.push_back(std::move(path));
    }
    return fit;
}

}  // namespace

Path fit_path(const CenteredData& data, Loss& loss, const PenaltyOptions& penalty, const Grid& grid,
              const PathOptions& options, MatrixView<const double> initial, Context& context) {
    linalg::Design& design = *data.design;
    const Index n_outputs = length(loss.slopes), n_cols = design.cols();
    check_initial(initial, n_outputs, n_cols);
    std::vector<double> centered(initial.data, initial.data + initial.rows * initial.cols);
    for (Index k = 0; k < initial.rows; ++k) {
        double* row = &centered[k * initial.cols];
        row[n_cols] = data.intercept ? row[n_cols] + linalg::dot(row, design.means().data(), n_cols) : 0;
    }
    const MatrixView<const double> start(centered.data(), initial.rows, initial.cols);
    const bool is_smooth =
        penalty.lower.empty() && penalty.upper.empty() && !grid.relative &&
        std::ranges::all_of(grid.alphas, [&](double alpha) { return alpha * grid.l1_ratio == 0; });
    const bool needs_weights =
        data.total_weight != design.total_weight() && (penalty.standardize || !is_smooth);
    const auto reweighed =
        needs_weights ? linalg::make_design(data.source, data.weights, data.intercept, context) : nullptr;
    const linalg::Design& weighted = needs_weights ? *reweighed : design;
    const NullModel null(data, loss, context);
    if (is_smooth) {
        const Penalty ridge({.factors = penalty.factors, .standardize = penalty.standardize}, weighted, 1);
        return smooth_path(data, loss, null, ridge, grid, options, start, context);
    }
    Penalty terms(penalty, weighted, n_outputs);
    ProximalNewton problem(data, loss, null, terms, length(grid.alphas), options.saturation, context);
    return follow_path(problem, terms, design, weighted, grid, options, start, context);
}

std::vector<PathFit> fit_paths(const linalg::MatrixSource& x, std::span<const PathTask> tasks,
                               bool fit_intercept, const PenaltyOptions& penalty, const PathOptions& options,
                               MatrixView<const double> initial, Context& context) {
    std::vector<PathFit> fits(tasks.size());
    const auto fit = [&](Index t, int) {
        fits[t] = fit_task(x, tasks[t], fit_intercept, penalty, options, initial, context);
    };
    // Sweeps are serial, so whole tasks go to the threads for as long as most threads get one.
    const Index n = length(tasks), leftover = n % context.n_threads();
    const bool is_short = n == 0 || tasks[0].observations.y.cols < 10'000;
    const Index together = 2 * leftover > context.n_threads() || is_short ? n : n - leftover;
    context.parallel_for(together, fit);
    for (Index t = together; t < n; ++t) fit(t, 0);
    return fits;
}

}  // namespace statblitz::optim
