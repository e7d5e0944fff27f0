#include "bindings/matrix_source.hpp"
#include "bindings/named_tuple.hpp"
#include "statblitz/linear/nodewise.hpp"
#include "statblitz/linear/sparse_methods.hpp"

namespace statblitz::bindings::THIS_FILE {
namespace {

using Doubles = Array<double>;

NamedTuple sparse_solution("SparseSolution", "support", "coefs", "rss", "iterations", "converged", "step");
NamedTuple sparse_fit("SparseFit", "x_means", "y_means", "solutions");
NamedTuple neighborhoods("Neighborhoods", "coefs", "columns", "starts");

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

/// For each target, a solution by each method. They share the cache of Gram products.
py::tuple fit_sparse(const py::object& x, const Doubles& targets, const std::optional<Doubles>& weights,
                     bool fit_intercept, const std::vector<SparseMethod>& methods, Context& context) {
    require(!methods.empty(), "expected a method");
    const auto y = matrix_view(targets);
    const auto row_weights = view(weights);
    std::vector<double> column_means, target_means;
    auto solutions = with_source(x, [&](const linalg::MatrixSource& source) {
        const auto design = linalg::make_design(source, row_weights, fit_intercept, context);
        column_means.assign(design->means().begin(), design->means().end());
        linear::GramOperator gram(*design, std::ranges::max(methods, {}, &SparseMethod::size).size, context);
        std::vector<linear::SparseSolution> fitted;
        for (Index t = 0; t < y.rows; ++t) {
            const linear::Regression regression(gram, y.row_span(t), context);
            target_means.push_back(regression.response.mean);
            for (const SparseMethod& method : methods) fitted.push_back(method.solve(regression, context));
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

py::tuple nodewise(const py::object& x, double rate, Index max_size, double relax, bool earlier_only,
                   Context& context) {
    auto found = with_source(x, [&](const linalg::MatrixSource& source) {
        const auto design = linalg::make_design(source, {}, false, context);
        return linear::nodewise_regressions(*design, {rate, max_size, relax, earlier_only}, context);
    });
    return neighborhoods(to_numpy(std::move(found.coefs)), to_numpy(std::move(found.columns)),
                         to_numpy(std::move(found.starts)));
}

Array<Index> largest_magnitudes(const py::array& values, Index k) {
    return to_numpy(with_precision(values, [&]<Real T>(T) {
        const Array<T> typed(values);
        const auto span = view(typed);
        return without_gil([&] { return linear::largest_magnitudes(span, k); });
    }));
}

const Submodule registration("linear", [](py::module_& module) {
    add_types(module, sparse_solution, sparse_fit, neighborhoods);
    py::class_<SparseMethod>(module, "SparseMethod");
    module.def("greedy", &greedy, "by_gain"_a, "size"_a, "target_rss"_a);
    module.def("thresholding", &thresholding, "size"_a, "line_search"_a, "step"_a, "standardize"_a, "refit"_a,
               "tol"_a, "max_iter"_a);
    module.def("best_subset", &best_subset, "size"_a, "max_nodes"_a);
    module.def("fit_sparse", &fit_sparse);
    module.def("nodewise", &nodewise, "X"_a, "rate"_a, "max_size"_a, "relax"_a, "earlier_only"_a,
               "context"_a);
    module.def("largest_magnitudes", &largest_magnitudes);
});

}  // namespace
}  // namespace statblitz::bindings::THIS_FILE
