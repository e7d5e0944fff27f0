// The C interface to sparse and penalised regression.
#include "statblitz/capi/calls.hpp"
#include "statblitz/linear/sparse_methods.hpp"
#include "statblitz/optim/fit_path.hpp"

namespace statblitz::capi {

/// Writes a row of `coefs`, and an intercept unless those are null, for each alpha.
static void fit_path(Matrix X, const optim::PathTask& task, const optim::PenaltyOptions& penalty,
                     const optim::PathOptions& options, double* coefs, double* intercepts, Context& context) {
    require(options.tol >= 0 && options.max_iter > 0, "tol must be at least 0, and max_iter at least 1");
    const std::vector<double>& alphas = task.grids[0].alphas;
    require(alphas.back() >= 0 && std::isfinite(alphas[0]), "alpha must be finite and at least 0");
    const auto out = matrix(coefs, length(alphas), X.cols, "coef");
    const auto fit = optim::fit_paths(linalg::DenseSource<double>{X}, {&task, 1}, intercepts != nullptr,
                                      penalty, options, {}, context)[0];
    const optim::Path& path = fit.paths[0];
    std::fill_n(coefs, out.rows * out.cols, 0);
    for (Index a = 0; a < length(path.alphas); ++a) {
        for (Index e = path.starts[a]; e < path.starts[a + 1]; ++e) out(a, path.columns[e]) = path.coefs[e];
        if (intercepts)
            intercepts[a] = path.intercepts[a] - linalg::dot(out.row(a), fit.column_means.data(), X.cols);
    }
    if (std::ranges::count(path.diverged, 1))
        throw NotConverged("the coefficients grow without bound; raise alpha");
    if (std::ranges::count(path.converged, 1) < out.rows)
        throw NotConverged("the fit did not converge; raise max_iter or tol");
}

int lasso(const double* X, const double* y, int64_t n, int64_t p, double alpha, double tol, int64_t max_iter,
          int n_threads, double* coef, double* intercept) {
    return guarded(n_threads, [&](Context& context) {
        const optim::PathTask task{optim::gaussian, {finite(y, 1, n, "y", context), {}, {}}, {{1, {alpha}}}};
        fit_path(finite(X, n, p, "X", context), task, {}, {tol, max_iter}, coef, intercept, context);
    });
}

/// The loss of a family whose parameter and responses are in range.
static optim::MakeLoss loss_of(int family, double parameter, std::span<const double> y) {
    const auto [least, most] = std::ranges::minmax(y);
    const bool is_positive = parameter > 0 && std::isfinite(parameter), are_counts = least >= 0 && most > 0;
    const std::tuple<optim::MakeLoss, bool, const char*> families[] = {
        {optim::gaussian, true, ""},
        {optim::binomial, are_counts && most <= 1 && least < 1, "y from 0 to 1, and not all 0 or all 1"},
        {optim::poisson, are_counts, "y of at least 0, and not all 0"},
        {optim::negative_binomial, are_counts && is_positive,
         "y of at least 0, not all 0, and a parameter above 0"},
        {optim::gamma, least > 0, "y above 0"},
        {optim::tweedie, are_counts && parameter > 1 && parameter < 2,
         "y of at least 0, not all 0, and a parameter between 1 and 2"},
        {optim::huber, is_positive, "a parameter above 0"},
    };
    require(family >= 0 && family < std::ssize(families), "family is not a statblitz_family");
    const auto [loss, is_in_range, demand] = families[family];
    require(is_in_range, "this family needs ", demand);
    return loss;
}

int glm_path(const statblitz_glm* glm, const double* alphas, int64_t n_alphas, int n_threads, double* coefs,
             double* intercepts) {
    return guarded(n_threads, [&](Context& context) {
        require(glm && glm->l1_ratio >= 0 && glm->l1_ratio <= 1,
                "glm is null, or l1_ratio is not from 0 to 1");
        const auto per_row = [&](const double* values, const char* name) {
            return values ? finite(values, 1, glm->n, name, context).row_span(0) : std::span<const double>();
        };
        const Matrix y = finite(glm->y, 1, glm->n, "y", context);
        const auto weights = per_row(glm->weights, "weights"),
                   grid = finite(alphas, 1, n_alphas, "alphas", context).row_span(0);
        require(weights.empty() || std::ranges::min(weights) > 0, "weights must be above 0");
        require(std::ranges::is_sorted(grid, std::greater()), "alphas must decrease");
        const optim::PathTask task{loss_of(glm->family, glm->parameter, y.row_span(0)),
                                   {y, weights, per_row(glm->offsets, "offsets"), glm->parameter},
                                   {{glm->l1_ratio, {grid.begin(), grid.end()}}}};
        optim::PenaltyOptions penalty;
        penalty.standardize = glm->standardize;
        fit_path(finite(glm->X, glm->n, glm->p, "X", context), task, penalty,
                 {glm->tol, glm->max_iter, 0, false}, coefs, intercepts, context);
    });
}

int hard_threshold(double* x, int64_t n, int64_t k) {
    return guarded(1, [&](Context& context) {
        require(k >= 0, "k must be at least 0");
        const auto kept =
            linear::largest_magnitudes(finite(x, 1, n, "x", context).row_span(0), std::min(k, n));
        for (Index i = 0, next = 0; i < n; ++i) {
            if (next < length(kept) && kept[next] == i) {
                ++next;
            } else {
                x[i] = 0;
            }
        }
    });
}

}  // namespace statblitz::capi
