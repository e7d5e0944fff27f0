#include "statblitz/linear/logistic.hpp"
#include "bindings/matrix_source.hpp"

namespace statblitz::bindings {
namespace {

using Doubles = Array<double>;

/// Labels, weights, the number of classes, and rows (l1, l2) of penalties.
using LogisticTask =
    std::tuple<Array<Index>, std::optional<Doubles>, Index, std::vector<std::pair<double, double>>>;

py::list logistic_paths(const py::object& x, const std::vector<LogisticTask>& tasks,
                        const std::optional<Doubles>& initial, bool fit_intercept, double tol, Index max_iter,
                        Context& context) {
    std::vector<linear::LogisticPath> paths(tasks.size());
    with_source(x, [&](const linalg::MatrixSource& source) {
        const auto fit = [&](Index t, int) {
            const auto& [labels, weights, n_classes, pairs] = tasks[t];
            std::vector<linear::LogisticPenalty> penalties;
            for (const auto& [l1, l2] : pairs) penalties.push_back({l1, l2});
            paths[t] = linear::logistic_path(source, view(labels), view(weights), penalties, view(initial),
                                             {n_classes, fit_intercept, tol, max_iter}, context);
        };
        context.parallel_for(length(tasks), fit);
    });
    py::list output;
    for (linear::LogisticPath& path : paths) {
        output.append(py::make_tuple(to_numpy(std::move(path.coefs)), to_numpy(std::move(path.iterations)),
                                     to_numpy(std::move(path.converged)), path.separated));
    }
    return output;
}

const Submodule registration("logistic",
                             [](py::module_& module) { module.def("logistic_paths", &logistic_paths); });

}  // namespace
}  // namespace statblitz::bindings
