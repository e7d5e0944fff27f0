#include "statblitz/graphical/subgraph.hpp"

#include <utility>

namespace statblitz::graphical {

Subgraph::Subgraph(const FactorGraph& model, std::vector<Variable> own_variables,
                   std::vector<Index> own_factors)
    : variables(std::move(own_variables)), factors(std::move(own_factors)) {
    std::ranges::sort(variables);
    std::ranges::sort(factors);
    factors.erase(std::ranges::unique(factors).begin(), factors.end());
    for (const Variable v : variables) graph.cardinalities.push_back(model.cardinalities[v]);
    for (const Index f : factors) {
        std::vector<Index> own = {0}, longer;
        Index stride = model.table_size(f);
        for (const Variable v : model.scopes[f]) {
            stride /= model.cardinalities[v];
            const auto place = std::ranges::lower_bound(variables, v);
            if (place == variables.end() || *place != v) {
                outside.items.emplace_back(v, stride);
                continue;
            }
            graph.scopes.items.push_back(static_cast<Variable>(place - variables.begin()));
            for (const Index offset : own) {
                for (State state = 0; state < model.cardinalities[v]; ++state)
                    longer.push_back(offset + state * stride);
            }
            own = std::exchange(longer, {});
        }
        graph.table_starts.push_back(length(offsets.items));
        std::ranges::copy(own, back_inserter(offsets.items));
        outside.end_list();
        offsets.end_list();
        graph.scopes.end_list();
    }
    graph.log_values.resize(offsets.items.size());
}

}  // namespace statblitz::graphical
