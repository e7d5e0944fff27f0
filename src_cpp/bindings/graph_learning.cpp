#include "bindings/factor_graph.hpp"
#include "bindings/named_tuple.hpp"
#include "statblitz/graphical/junction_tree.hpp"
#include "statblitz/graphical/log_linear.hpp"
#include "statblitz/graphical/neighborhoods.hpp"
#include "statblitz/graphical/structure_search.hpp"

namespace statblitz::bindings::THIS_FILE {
namespace {

using namespace graphical;
using States = Array<State>;
using Doubles = Array<double>;

NamedTuple value_and_gradient("ValueAndGradient", "value", "gradient");

Doubles statistics(const py::tuple& factors, Index n_tables, const States& codes, const Doubles& multipliers,
                   Context& context) {
    const FactorGraph graph = to_graph(factors);
    const auto samples = matrix_view(codes);
    const auto each = view(multipliers);
    return to_numpy(without_gil([&] { return sum_statistics(graph, n_tables, samples, each, context); }));
}

Doubles sample_log_weights(const py::tuple& factors, const States& codes, Context& context) {
    const FactorGraph graph = to_graph(factors);
    const auto samples = matrix_view(codes);
    return to_numpy(without_gil([&] { return log_weights(graph, samples, context); }));
}

py::tuple log_partition(const py::tuple& factors, const Array<Variable>& order, double max_entries,
                        Context& context) {
    const FactorGraph graph = to_graph(factors);
    require(graph.scales.empty(), "expected a table for each factor");
    const JunctionTree tree(graph, view(order), max_entries);
    std::vector<double> counts(graph.log_values.size());
    const double value = without_gil([&] { return TreeSolver(graph, tree, context).count(counts); });
    return value_and_gradient(value, to_numpy(std::move(counts)));
}

struct Conditionals {
    States codes;
    PseudoLikelihood loss;
};

Conditionals make_conditionals(const py::tuple& factors, Index n_tables, const States& codes,
                               Context& context) {
    FactorGraph graph = to_graph(factors);
    const auto samples = matrix_view(codes);
    return {codes,
            without_gil([&] { return PseudoLikelihood(std::move(graph), n_tables, samples, context); })};
}

py::tuple evaluate(Conditionals& self, const Doubles& weights, Context& context) {
    const auto values = view(weights);
    std::vector<double> gradient(values.size());
    const double loss = without_gil([&] { return self.loss.evaluate(values, gradient, context); });
    return value_and_gradient(loss, to_numpy(std::move(gradient)));
}

Doubles importances(Conditionals& self, const Doubles& weights, Context& context) {
    const auto values = view(weights);
    return to_numpy(without_gil([&] { return self.loss.importances(values, context); }));
}

/// Each problem is a Regression of graphical/_neighborhoods.py, whose last two arrays are written.
void neighborhoods(const Array<float>& design, const py::list& given, double tol, Context& context) {
    using Regression = std::tuple<States, Array<Index>, Array<Index>, Doubles, double, Doubles, Array<float>>;
    auto arrays = given.cast<std::vector<Regression>>();
    std::vector<Neighborhood> problems;
    for (auto& [states, columns, groups, weights, alpha, coefs, residuals] : arrays) {
        problems.push_back({view(states), view(columns), view(groups), view(weights), alpha,
                            mutable_matrix_view(coefs), mutable_matrix_view(residuals)});
    }
    const auto columns = matrix_view(design);
    without_gil([&] { fit_neighborhoods(columns, problems, tol, context); });
}

void check_sets(const std::vector<VariableSet>& sets, Index n) {
    require(length(sets) == n, "expected a set for each variable");
    for (const VariableSet& set : sets) {
        require(std::ranges::is_sorted(set) && (set.empty() || (set.front() >= 0 && set.back() < n)),
                "a set of variables is out of order or out of range");
    }
}

Doubles family_scores(const std::vector<State>& cardinalities, const States& codes, double prior_size,
                      const std::vector<VariableSet>& parents, Context& context) {
    check_sets(parents, length(cardinalities));
    const auto samples = matrix_view(codes);
    return to_numpy(without_gil([&] {
        FamilyScores scores(cardinalities, samples, prior_size);
        std::vector<double> values;
        for (Variable v = 0; v < length(parents); ++v, context.checkpoint())
            values.push_back(scores.score(v, parents[v]));
        return values;
    }));
}

std::vector<VariableSet> search(const std::vector<State>& cardinalities, const States& codes,
                                double prior_size, const std::vector<VariableSet>& required,
                                const std::vector<VariableSet>& forbidden, Index max_parents,
                                double max_table_size, Index n_restarts, std::uint64_t seed,
                                Context& context) {
    check_sets(required, length(cardinalities));
    check_sets(forbidden, length(cardinalities));
    const auto samples = matrix_view(codes);
    return without_gil([&] {
        FamilyScores scores(cardinalities, samples, prior_size);
        return search_structure(scores, {required, forbidden, max_parents, n_restarts, max_table_size, seed},
                                context);
    });
}

const Submodule registration("graph_learning", [](py::module_& module) {
    add_types(module, value_and_gradient);
    module.def("statistics", &statistics);
    module.def("log_weights", &sample_log_weights);
    module.def("log_partition", &log_partition);
    py::class_<Conditionals>(module, "PseudoLikelihood")
        .def(py::init(&make_conditionals))
        .def("evaluate", &evaluate)
        .def("importances", &importances);
    module.def("fit_neighborhoods", &neighborhoods);
    module.def("family_scores", &family_scores);
    module.def("search_structure", &search, "cardinalities"_a, "codes"_a, "prior_size"_a, py::kw_only(),
               "required"_a, "forbidden"_a, "max_parents"_a, "max_table_size"_a, "n_restarts"_a, "seed"_a,
               "context"_a);
});

}  // namespace
}  // namespace statblitz::bindings::THIS_FILE
