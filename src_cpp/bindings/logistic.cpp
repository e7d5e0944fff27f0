#include "statblitz/linear/logistic.hpp"
#include "bindings/matrix_source.hpp"
#include "bindings/named_tuple.hpp"

namespace statblitz::bindings {
namespace {

using Doubles = Array<double>;

NamedTuple logistic_path("LogisticPath", "coefs", "iterations", "converged", "separated");

struct LogisticTask {
    Array<Index> labels;
    std::optional<Doubles> weights;
    Index n_classes;
    std::vector<std::pair<double, double>> penalties;  // l1, l2
};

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
        output.append(logistic_path(to_numpy(std::move(path.coefs)), to_numpy(std::move(path.iterations)),
                                    to_numpy(std::move(path.converged)), path.separated));
    }
    return output;
}

const Submodule registration("logistic", [](py::module_& module) {
    py::class_<LogisticTask>(module, "Task")
        .def(py::init<Array<Index>, std::optional<Doubles>, Index, std::vector<std::pair<double, double>>>(),
             "labels"_a, "weights"_a, "n_classes"_a, "penalties"_a);
    add_types(module, logistic_path);
    module.def("logistic_paths", &logistic_paths, "X"_a, "tasks"_a, py::kw_only(), "initial"_a,
               "fit_intercept"_a, "tol"_a, "max_iter"_a, "context"_a);
});

}  // namespace
}  // namespace statblitz::bindings
