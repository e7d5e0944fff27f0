#pragma once

#include <map>

#include "statblitz/graphical/junction_tree.hpp"
#include "statblitz/graphical/subgraph.hpp"

namespace statblitz::graphical {

/// The expectation step of EM. The blanks of a row fall into groups that share no factor, and each is solved
/// by itself, so the cost follows the blanks and not the width of the model. Equal cases are solved once.
class IncompleteRows {
public:
    /// The state of a variable whose own table, the factor of its number, is to be left out of a row.
    static constexpr State summed_out = -2;

    IncompleteRows(const FactorGraph& model, MatrixView<const State> rows, double max_entries,
                   Context& context);

    /// Adds the expected count of each entry of the tables that a blank touches, and returns their part of
    /// the log likelihood.
    double expect(std::span<const double> log_values, std::span<double> counts, Context& context) const;

private:
    struct Gap : Subgraph {
        JunctionTree tree;
        std::map<std::vector<Index>, double> cases;  // the factors' slices, and the rows that have them
    };

    std::vector<Gap> gaps_;
};

}  // namespace statblitz::graphical
