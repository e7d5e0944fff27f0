#include "statblitz/linear/elastic_net.hpp"

#include <optional>

namespace statblitz::linear {

std::vector<ElasticNetResult> elastic_net(const linalg::MatrixSource& x, MatrixView<const double> targets,
                                          std::span<const std::span<const double>> weightings,
                                          bool fit_intercept, std::span<const optim::PenaltyGrid> grids,
                                          const optim::PathOptions& options, MatrixView<const double> initial,
                                          Context& context) {
    require(initial.rows == 0 || initial.rows == targets.rows,
            "expected initial coefficients for each target");
    Index n_solves = 0;
    for (const optim::PenaltyGrid& grid : grids) n_solves += targets.rows * length(grid.alphas);
    std::vector<ElasticNetResult> results(weightings.size());
    const auto fit = [&](Index w, int) {
        const auto design = linalg::make_design(x, weightings[w], fit_intercept, context);
        std::optional<optim::WorkingSet> set;  // shared, for the sake of its Gram matrix
        ElasticNetResult& result = results[w];
        result.column_means.assign(design->means().begin(), design->means().end());
        for (Index t = 0; t < targets.rows; ++t) {
            const linalg::Response response = design->response(targets.row_span(t));
            result.target_means.push_back(response.mean);
            const auto start = initial.rows > 0 ? initial.row_span(t) : std::span<const double>();
            for (const optim::PenaltyGrid& grid : grids) {
                if (!set || grid.relative) set.emplace(*design, n_solves, context, options.tol >= 1e-4);
                result.paths.push_back(optim::solve_path(*set, response, grid, options, start, context));
            }
        }
    };
    // Sweeps are serial, so whole weightings go to the threads for as long as most threads get one.
    const Index n = length(weightings), leftover = n % context.n_threads();
    const Index together = 2 * leftover > context.n_threads() || targets.cols < 10'000 ? n : n - leftover;
    context.parallel_for(together, fit);
    for (Index w = together; w < n; ++w) fit(w, 0);
    return results;
}

}  // namespace statblitz::linear
