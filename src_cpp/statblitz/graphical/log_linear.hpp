// A factor graph as an exponential family: its statistics, and its pseudo-likelihood.
//
// The first `n_tables` factors have a table each, whose entries are weights of the family. Each later factor
// has a fixed table and one weight, its scale, as an edge of a Potts model does. Data have a row for each
// variable.
#pragma once

#include "statblitz/core/context.hpp"
#include "statblitz/graphical/factor_graph.hpp"

namespace statblitz::graphical {

/// Throws unless `codes` has a row of states for each variable.
void validate_codes(std::span<const State> cardinalities, MatrixView<const State> codes);

/// For each weight, the sum over the samples of its statistic times `multipliers`.
std::vector<double> sum_statistics(const FactorGraph& graph, Index n_tables, MatrixView<const State> codes,
                                   std::span<const double> multipliers, Context& context);

/// The log of each sample's unnormalised probability.
std::vector<double> log_weights(const FactorGraph& graph, MatrixView<const State> codes, Context& context);

/// Minus the sum of log p(variable | the rest) over variables and samples. Samples that agree on a variable
/// and its neighbours are one case, so on a sparse graph an evaluation does not grow with the samples.
class PseudoLikelihood {
public:
    /// It reads `codes` for as long as it lives.
    PseudoLikelihood(FactorGraph graph, Index n_tables, MatrixView<const State> codes, Context& context);

    /// Returns the loss, and writes its gradient.
    double evaluate(std::span<const double> weights, std::span<double> gradient, Context& context);
    /// For each factor, how far the loss rises if its effect on each variable is replaced by its mean.
    std::vector<double> importances(std::span<const double> weights, Context& context);

private:
    struct Case {
        std::int32_t sample, count;
    };
    class Conditional;

    std::vector<Case> find_cases(Variable v) const;
    void set_weights(std::span<const double> weights);

    FactorGraph graph_;
    MatrixView<const State> codes_;
    Index n_tables_;
    std::vector<Index> weight_starts_;  // by factor
    std::vector<Index> slot_starts_;    // of each slot's own share of the gradient
    Lists<Membership> members_;
    std::vector<std::vector<Case>> cases_;
};

}  // namespace statblitz::graphical
