#include "bindings/factor_graph.hpp"
#include "bindings/named_tuple.hpp"
#include "statblitz/graphical/gibbs.hpp"
#include "statblitz/graphical/incomplete_rows.hpp"
#include "statblitz/graphical/junction_tree.hpp"
#include "statblitz/graphical/triangulation.hpp"
#include "statblitz/graphical/variational.hpp"

namespace statblitz::bindings::THIS_FILE {
namespace {

using namespace graphical;
using States = Array<State>;

NamedTuple triangulation("Triangulation", "order", "entries");
NamedTuple tree_description("TreeDescription", "cliques", "entries");
NamedTuple query_result("QueryResult", "log_weights", "answer");
NamedTuple gibbs_result("GibbsResult", "draws", "log_weights", "acceptance", "counts", "trapping");
NamedTuple variational_result("VariationalResult", "marginals", "log_partition", "n_iter", "converged");
NamedTuple expected_counts("ExpectedCounts", "counts", "log_likelihood");

/// Single-state variables would add edges to a triangulation, and nothing else.
FactorGraph to_reduced_graph(const py::tuple& factors) {
    const FactorGraph graph = with_scales_applied(to_graph(factors));
    return condition(graph, std::vector<State>(graph.n_variables(), unobserved));
}

py::tuple find_order(const py::tuple& factors, std::uint64_t seed, Context& context) {
    const FactorGraph graph = to_reduced_graph(factors);
    Triangulation result = without_gil([&] { return triangulate(graph, seed, context); });
    return triangulation(to_numpy(std::move(result.order)), result.entries);
}

py::tuple describe_tree(const py::tuple& factors, const Array<Variable>& order, double max_entries) {
    const JunctionTree tree(to_reduced_graph(factors), view(order), max_entries);
    py::list cliques;
    for (const Clique& clique : tree.cliques) cliques.append(py::cast(clique.variables));
    return tree_description(cliques, tree.entries);
}

py::tuple query_tree(const py::tuple& factors, const Array<Variable>& order, const States& evidence,
                     const std::string& wanted, double max_entries, Context& context) {
    const FactorGraph graph = to_reduced_graph(factors);
    const JunctionTree tree(graph, view(order), max_entries);
    Query query{matrix_view(evidence), {}, {}, {}, {}};
    const Index n_rows = query.evidence.rows;
    std::vector<double> log_weights(n_rows);
    query.log_weights = log_weights;
    const auto output = [&]<class T>(MatrixView<T>& target, Index width, T value) -> py::object {
        Buffer<T> values(n_rows * width, value);
        target = values.matrix(n_rows, width);
        return to_numpy(std::move(values), {n_rows, width});
    };
    py::object answer = py::none();
    if (wanted == "marginals") answer = output(query.marginals, graph.state_starts().back(), 0.0);
    if (wanted == "joint" && graph.n_factors() > 0)
        answer = output(query.joint, graph.table_size(graph.n_factors() - 1), 1.0);
    if (wanted == "best") answer = output(query.best, graph.n_variables(), unobserved);
    without_gil([&] { propagate(graph, tree, query, max_entries, context); });
    return query_result(to_numpy(std::move(log_weights)), answer);
}

py::tuple run_gibbs(const py::tuple& factors, const States& evidence, const std::optional<States>& initial,
                    Index n_chains, Index n_warmup, Index n_draws, Index thin, bool sequential,
                    bool metropolis, bool block, bool store_draws, std::uint64_t seed, Context& context) {
    const FactorGraph graph = to_graph(factors);
    const GibbsOptions options{
        n_chains, n_warmup,   n_draws,
        thin,     sequential, metropolis,
        block,    seed,       initial ? matrix_view(*initial) : MatrixView<const State>()};
    const auto observed = view(evidence);
    const Index n = graph.n_variables(), n_stored = store_draws ? n_draws : 0;
    const auto run = [&]<class Code>(Code) -> py::tuple {
        Buffer<Code> draws(n_chains * n_stored * n);
        GibbsResult result = without_gil(
            [&] { return gibbs(graph, observed, options, draws.matrix(n_chains * n_stored, n), context); });
        return gibbs_result(to_numpy(std::move(draws), {n_chains, n_stored, n}),
                            to_numpy(std::move(result.log_weights), {n_chains, n_draws}),
                            to_numpy(std::move(result.acceptance)),
                            to_numpy(std::move(result.counts), {n_chains, 2, graph.state_starts().back()}),
                            to_numpy(std::move(result.trapping)));
    };
    return std::ranges::all_of(graph.cardinalities, [](State count) { return count <= 128; })
               ? run(std::int8_t{})
               : run(State{});
}

template <auto method>
py::tuple run_variational(const py::tuple& factors, const States& evidence, double tol, Index max_iter,
                          double damping, std::uint64_t seed, Context& context) {
    const FactorGraph graph = to_graph(factors);
    const auto observed = view(evidence);
    VariationalResult result = without_gil(
        [&] { return method(graph, observed, VariationalOptions{tol, max_iter, damping, seed}, context); });
    return variational_result(to_numpy(std::move(result.marginals)), result.log_partition, result.iterations,
                              result.converged);
}

struct Expectation {
    IncompleteRows rows;
    Index n_entries;
};

Expectation make_expectation(const py::tuple& factors, const States& codes, double max_entries,
                             Context& context) {
    const FactorGraph graph = to_graph(factors);
    const auto rows = matrix_view(codes);
    return without_gil(
        [&] { return Expectation{{graph, rows, max_entries, context}, length(graph.log_values)}; });
}

py::tuple expect(const Expectation& expectation, const Array<double>& log_values, Context& context) {
    require(log_values.size() == expectation.n_entries, "expected a value for each entry of the tables");
    const auto values = view(log_values);
    std::vector<double> counts(values.size());
    const double log_likelihood =
        without_gil([&] { return expectation.rows.expect(values, counts, context); });
    return expected_counts(to_numpy(std::move(counts)), log_likelihood);
}

const Submodule registration("graphical", [](py::module_& module) {
    add_types(module, triangulation, tree_description, query_result, gibbs_result, variational_result,
              expected_counts);
    module.def("find_order", &find_order);
    module.def("describe_tree", &describe_tree);
    module.def("query_tree", &query_tree);
    module.def("gibbs", &run_gibbs, "factors"_a, "evidence"_a, "initial"_a, "n_chains"_a, "n_warmup"_a,
               "n_draws"_a, "thin"_a, "sequential"_a, "metropolis"_a, "block"_a, "store_draws"_a, "seed"_a,
               "context"_a);
    py::class_<Expectation>(module, "IncompleteRows").def(py::init(&make_expectation)).def("expect", &expect);
    module.def("mean_field", &run_variational<mean_field>);
    module.def("belief_propagation", &run_variational<belief_propagation>);
});

}  // namespace
}  // namespace statblitz::bindings::THIS_FILE
