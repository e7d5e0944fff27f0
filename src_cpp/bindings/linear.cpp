#include "bindings/matrix_source.hpp"
#include "bindings/named_tuple.hpp"
#include "statblitz/linear/elastic_net.hpp"
#include "statblitz/linear/sparse_methods.hpp"

namespace statblitz::bindings {
namespace {

using Doubles = Array<double>;
using Grid = std::tuple<double, std::vector<double>, bool>;  // the named tuple of _numerics/elastic_net.py

NamedTuple sparse_path("Path", "alphas", "values", "columns", "starts", "gaps", "iterations", "converged");
NamedTuple path_fit("Fit", "x_means", "y_means", "paths");
NamedTuple sparse_solution("SparseSolution", "support", "coefs", "rss", "iterations", "converged", "step");
NamedTuple sparse_fit("SparseFit", "x_means", "y_means", "solutions");

MatrixView<const double> optional_matrix(const std::optional<Doubles>& array) {
    return array ? matrix_view(*array) : MatrixView<const double>();
}

py::tuple path_to_python(optim::Path& path) {
    return sparse_path(to_numpy(std::move(path.alphas)), to_numpy(std::move(path.coefs)),
                       to_numpy(std::move(path.columns)), to_numpy(std::move(path.starts)),
                       to_numpy(std::move(path.gaps)), to_numpy(std::move(path.iterations)),
                       to_numpy(std::move(path.converged)));
}

py::list elastic_net(const py::object& x, const Doubles& targets,
                     const std::vector<std::optional<Doubles>>& weightings,
                     const std::vector<Grid>& grid_tuples, const std::optional<Doubles>& initial,
                     bool fit_intercept, const std::optional<Doubles>& penalty_factors, bool standardize,
                     bool positive, double tol, Index max_iter, Context& context) {
    std::vector<std::span<const double>> weights;
    for (const auto& weighting : weightings) weights.push_back(view(weighting));
    std::vector<optim::PenaltyGrid> grids;
    for (const auto& [l1_ratio, alphas, relative] : grid_tuples)
        grids.push_back({l1_ratio, alphas, relative});
    const optim::PathOptions options{view(penalty_factors), standardize, positive, tol, max_iter};
    const auto y = matrix_view(targets), start = optional_matrix(initial);
    auto results = with_source(x, [&](const linalg::MatrixSource& source) {
        return linear::elastic_net(source, y, weights, fit_intercept, grids, options, start, context);
    });
    py::list output;
    for (linear::ElasticNetResult& result : results) {
        py::list paths;
        for (optim::Path& path : result.paths) paths.append(path_to_python(path));
        output.append(path_fit(to_numpy(std::move(result.column_means)),
                               to_numpy(std::move(result.target_means)), paths));
    }
    return output;
}

py::tuple multitask_elastic_net(const py::object& x, const Doubles& targets,
                                const std::optional<Doubles>& weights, const Grid& grid,
                                const std::optional<Doubles>& initial, double tol, Index max_iter,
                                Context& context) {
    const auto y = matrix_view(targets), start = optional_matrix(initial);
    const auto row_weights = view(weights);
    optim::Path path = with_source(x, [&](const linalg::MatrixSource& source) {
        return linear::multitask_elastic_net(source, y, row_weights,
                                             std::make_from_tuple<optim::PenaltyGrid>(grid),
                                             {{}, false, false, tol, max_iter}, start, context);
    });
    return path_to_python(path);
}

/// A sparse method with its options chosen.
struct SparseMethod {
    Index size;
    std::function<linear::SparseSolution(const linear::Regression&, Context&)> solve;
};

SparseMethod greedy(bool by_gain, Index size, double target_rss) {
    const auto score = by_gain ? linear::SubsetFit::Score::gain : linear::SubsetFit::Score::correlation;
    return {size, [=](const linear::Regression& regression, Context& context) {
                return linear::greedy_selection(regression, score, size, target_rss, context);
            }};
}

SparseMethod thresholding(Index size, bool line_search, std::optional<double> step, bool standardize,
                          bool refit, double tol, Index max_iter) {
    using Step = linear::ThresholdingOptions::Step;
    const Step rule = step ? Step::given : line_search ? Step::line_search : Step::restricted_eigenvalue;
    const linear::ThresholdingOptions options{size,  rule, step.value_or(0), standardize,
                                              refit, tol,  max_iter};
    return {size, [=](const linear::Regression& regression, Context& context) {
                return linear::iterative_hard_thresholding(regression, options, context);
            }};
}

SparseMethod best_subset(Index size, Index max_nodes) {
    return {size, [=](const linear::Regression& regression, Context& context) {
                return linear::best_subset(regression, size, max_nodes, context);
            }};
}

py::tuple fit_sparse(const py::object& x, const Doubles& targets, const std::optional<Doubles>& weights,
                     bool fit_intercept, const SparseMethod& method, Context& context) {
    const auto y = matrix_view(targets);
    const auto row_weights = view(weights);
    std::vector<double> column_means, target_means;
    auto solutions = with_source(x, [&](const linalg::MatrixSource& source) {
        const auto design = linalg::make_design(source, row_weights, fit_intercept, context);
        column_means.assign(design->means().begin(), design->means().end());
        linear::GramOperator gram(*design, method.size, context);
        std::vector<linear::SparseSolution> fitted;
        for (Index t = 0; t < y.rows; ++t) {
            const linear::Regression regression(gram, y.row_span(t), context);
            target_means.push_back(regression.response.mean);
            fitted.push_back(method.solve(regression, context));
        }
        return fitted;
    });
    py::list output;
    for (linear::SparseSolution& solution : solutions) {
        output.append(sparse_solution(to_numpy(std::move(solution.support)),
                                      to_numpy(std::move(solution.coefs)), solution.rss, solution.iterations,
                                      solution.converged, solution.step));
    }
    return sparse_fit(to_numpy(std::move(column_means)), to_numpy(std::move(target_means)), output);
}

Array<Index> largest_magnitudes(const py::array& values, Index k) {
    return to_numpy(with_precision(values, [&]<Real T>(T) {
        const Array<T> typed(values);
        const auto span = view(typed);
        return without_gil([&] { return linear::largest_magnitudes(span, k); });
    }));
}

const Submodule registration("linear", [](py::module_& module) {
    add_types(module, sparse_path, path_fit, sparse_solution, sparse_fit);
    module.def("elastic_net", &elastic_net, "X"_a, "targets"_a, "weightings"_a, "grids"_a, "initial"_a,
               "fit_intercept"_a, "penalty_factor"_a, "standardize"_a, "positive"_a, "tol"_a, "max_iter"_a,
               "context"_a);
    module.def("multitask_elastic_net", &multitask_elastic_net);
    py::class_<SparseMethod>(module, "SparseMethod");
    module.def("greedy", &greedy, "by_gain"_a, "size"_a, "target_rss"_a);
    module.def("thresholding", &thresholding, "size"_a, "line_search"_a, "step"_a, "standardize"_a, "refit"_a,
               "tol"_a, "max_iter"_a);
    module.def("best_subset", &best_subset, "size"_a, "max_nodes"_a);
    module.def("fit_sparse", &fit_sparse);
    module.def("largest_magnitudes", &largest_magnitudes);
});

}  // namespace
}  // namespace statblitz::bindings
