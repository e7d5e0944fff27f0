#pragma once

#include "statblitz/graphical/factor_graph.hpp"

namespace statblitz::graphical {

/// Some of a model's variables, given the others: each factor is read at the slice that those others select.
struct Subgraph {
    /// It sorts both lists, and drops repeated factors.
    Subgraph(const FactorGraph& model, std::vector<Variable> variables, std::vector<Index> factors);

    /// Where the slice of factor k starts among the model's values.
    Index slice(const FactorGraph& model, Index k, const State* states) const {
        Index start = model.table_starts[factors[k]];
        for (const auto& [v, stride] : outside[k]) start += states[v] * stride;
        return start;
    }

    /// Calls visit(entry among the subgraph's values, entry among the model's) over a slice of factor k.
    template <class Visit>
    void for_entries(Index k, Index slice, Visit visit) const {
        for (Index entry = offsets.starts[k]; entry < offsets.starts[k + 1]; ++entry)
            visit(entry, slice + offsets.items[entry]);
    }

    std::vector<Variable> variables;
    std::vector<Index> factors;                 // of the model, one for each of `graph`
    FactorGraph graph;                          // over those variables, with tables of zeros
    Lists<std::pair<Variable, Index>> outside;  // each factor's other variables, and their strides
    Lists<Index> offsets;                       // of each factor's entries within its slice
};

}  // namespace statblitz::graphical
