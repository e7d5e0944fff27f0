#include "statblitz/graphical/incomplete_rows.hpp"

#include <utility>

#include "statblitz/core/error.hpp"
#include "statblitz/graphical/triangulation.hpp"

namespace statblitz::graphical {

IncompleteRows::IncompleteRows(const FactorGraph& model, MatrixView<const State> rows, double max_entries,
                               Context& context) {
    require(rows.cols == model.n_variables() && rows.cols == model.n_factors(),
            "expected a table and a column for each variable");
    const Lists<Membership> members = memberships(model);
    std::map<std::pair<std::vector<Variable>, std::vector<Index>>, Index> numbers;
    std::vector<Index> reached_in(rows.cols, -1), slices;
    for (Index r = 0; r < rows.rows; ++r) {
        context.checkpoint();
        const State* row = rows.row(r);
        for (Variable first = 0; first < rows.cols; ++first) {
            if (row[first] != unobserved || std::exchange(reached_in[first], r) == r) continue;
            std::vector<Variable> variables = {first};
            std::vector<Index> factors;
            for (Index k = 0; k < length(variables); ++k) {
                for (const Membership member : members[variables[k]]) {
                    if (row[member.factor] == summed_out) continue;
                    factors.push_back(member.factor);
                    for (const Variable v : model.scopes[member.factor]) {
                        require(row[v] >= unobserved && row[v] < model.cardinalities[v], "row ", r,
                                " has a bad state");
                        if (row[v] == unobserved && std::exchange(reached_in[v], r) != r)
                            variables.push_back(v);
                    }
                }
            }
            const auto [place, is_new] = numbers.try_emplace({variables, factors}, length(gaps_));
            if (is_new) {
                Subgraph part(model, std::move(variables), std::move(factors));
                Triangulation found = triangulate(part.graph, 0, context, 0);
                if (found.order.empty() || found.entries > 1e5) found = triangulate(part.graph, 0, context);
                require(!found.order.empty() && found.entries <= max_entries, "Row ", r, " has ",
                        length(part.variables),
                        " blanks that depend on each other too densely to sum over. Drop it, or use fewer "
                        "parents.");
                JunctionTree tree(part.graph, found.order, max_entries);
                gaps_.push_back({std::move(part), std::move(tree), {}});
            }
            Gap& gap = gaps_[place->second];
            slices.resize(gap.factors.size());
            for (Index k = 0; k < length(slices); ++k) slices[k] = gap.slice(model, k, row);
            ++gap.cases[slices];
        }
    }
}

double IncompleteRows::expect(std::span<const double> log_values, std::span<double> counts,
                              Context& context) const {
    double log_likelihood = 0;
    std::vector<double> posteriors;
    for (const Gap& gap : gaps_) {
        FactorGraph graph = gap.graph;
        TreeSolver solver(graph, gap.tree, context);
        for (const auto& [slices, n_rows] : gap.cases) {
            context.checkpoint();
            for (Index k = 0; k < length(slices); ++k)
                gap.for_entries(k, slices[k],
                                [&](Index own, Index entry) { graph.log_values[own] = log_values[entry]; });
            posteriors.assign(graph.log_values.size(), 0);
            const double weight = n_rows;
            log_likelihood += weight * solver.count(posteriors);
            for (Index k = 0; k < length(slices); ++k)
                gap.for_entries(k, slices[k],
                                [&](Index own, Index entry) { counts[entry] += weight * posteriors[own]; });
        }
    }
    return log_likelihood;
}

}  // namespace statblitz::graphical
