#include "statblitz/graphical/neighborhoods.hpp"

#include "statblitz/core/error.hpp"
#include "statblitz/linalg/vectors.hpp"
#include "statblitz/optim/fit_path.hpp"

namespace statblitz::graphical {
namespace {

void fit(MatrixView<const float> design, const Neighborhood& problem, double tol, Context& context) {
    const Index n = design.cols, width = length(problem.columns), n_outputs = problem.coefs.rows;
    require(length(problem.states) == n && problem.coefs.cols == width + 1 && n_outputs > 0 &&
                problem.residuals.rows == n_outputs && problem.residuals.cols == n,
            "a neighbourhood has the wrong shape");
    Buffer<float> columns(width * n);
    for (Index j = 0; j < width; ++j) {
        require(problem.columns[j] >= 0 && problem.columns[j] < design.rows, "a column is out of range");
        std::copy_n(design.row(problem.columns[j]), n, &columns[j * n]);
    }
    const std::vector<double> y(problem.states.begin(), problem.states.end());
    const optim::PathTask task{n_outputs == 1 ? optim::binomial : optim::multinomial,
                               {{y.data(), 1, n}, {}, {}, static_cast<double>(n_outputs)},
                               {{1, {problem.alpha}}}};
    const optim::PenaltyOptions penalty{
        .groups = problem.groups, .across_outputs = true, .group_weights = problem.group_weights};
    const optim::PathFit found =
        optim::fit_paths(linalg::DenseSource<float>{columns.matrix(width, n), true}, {&task, 1}, true,
                         penalty, {.tol = tol}, problem.coefs, context)[0];

    const optim::Path& path = found.paths[0];
    optim::Scores scores(n_outputs, {std::vector<double>(n)});
    for (Index k = 0; k < n_outputs; ++k) {
        std::fill_n(problem.coefs.row(k), width, 0);
        problem.coefs(k, width) = path.intercepts[k];
    }
    for (Index m = 0; m < length(path.coefs); ++m) {
        const Index k = path.columns[m] / width, j = path.columns[m] % width;
        problem.coefs(k, j) = path.coefs[m];
        problem.coefs(k, width) -= path.coefs[m] * found.column_means[j];
        linalg::add_scaled(&columns[j * n], path.coefs[m], scores[k].values.data(), n);
    }
    for (Index k = 0; k < n_outputs; ++k) {
        for (double& score : scores[k].values) score += problem.coefs(k, width);
    }
    const auto loss = task.loss(task.observations);
    loss->evaluate(scores, 0, scores, context);
    for (Index k = 0; k < n_outputs; ++k) {
        for (Index i = 0; i < n; ++i)
            problem.residuals(k, i) = static_cast<float>(-loss->slopes[k].values[i]);
    }
}

}  // namespace

void fit_neighborhoods(MatrixView<const float> design, std::span<const Neighborhood> problems, double tol,
                       Context& context) {
    context.parallel_for(length(problems), [&](Index t, int) { fit(design, problems[t], tol, context); });
}

}  // namespace statblitz::graphical
