#pragma once

#include "statblitz/graphical/family_scores.hpp"

namespace statblitz::graphical {

struct SearchOptions {
    /// For each child, the parents that it must have, which form no cycle, and those that it may not have.
    std::vector<VariableSet> required, forbidden;
    Index max_parents = 0, n_restarts = 0;
    double max_table_size = 0;
    std::uint64_t seed = 0;
};

/// The parents of each variable, by iterated hill climbing. No addition, removal or reversal of one arc
/// raises their score.
std::vector<VariableSet> search_structure(FamilyScores& scores, const SearchOptions& options,
                                          Context& context);

}  // namespace statblitz::graphical
