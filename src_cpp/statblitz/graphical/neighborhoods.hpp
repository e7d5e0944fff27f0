// Regressions of variables on some of the others under the group Lasso, by the engine of penalised models.
#pragma once

#include "statblitz/core/context.hpp"
#include "statblitz/graphical/factor_graph.hpp"

namespace statblitz::graphical {

/// A variable of two states has one output, its log odds; any other has one for each state.
struct Neighborhood {
    std::span<const State> states;  // of the variable, in each sample
    std::span<const Index> columns, groups;
    std::span<const double> group_weights;  // by label, and as long as `columns`
    double alpha;
    MatrixView<double> coefs;     // outputs x (columns + 1): the start, and then the solution
    MatrixView<float> residuals;  // outputs x samples: each state's indicator less its probability
};

/// `design` has a row for each of its columns.
void fit_neighborhoods(MatrixView<const float> design, std::span<const Neighborhood> problems, double tol,
                       Context& context);

}  // namespace statblitz::graphical
