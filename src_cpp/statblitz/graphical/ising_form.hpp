// A binary pairwise model as fields and couplings of spins. State 0 is the spin -1.
#pragma once

#include <optional>

#include "statblitz/graphical/factor_graph.hpp"

namespace statblitz::graphical {

struct IsingForm {
    /// Empty unless the conditioned graph is such a model over its `free` variables, without zeros.
    static std::optional<IsingForm> of(const FactorGraph& graph, std::span<const Variable> free);

    double constant = 0;
    std::vector<double> fields;     // by variable
    std::vector<double> couplings;  // by factor
    std::vector<Index> degrees;
    double largest_field = 0;  // that any variable can feel, with its neighbours' part
};

}  // namespace statblitz::graphical
