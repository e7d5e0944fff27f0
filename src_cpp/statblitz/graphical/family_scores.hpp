// The BIC and BDeu scores of a variable given its parents.
//
// Both are F(parents and child) - F(parents), for a sum F over the cells of a set's contingency table. So
// results are kept by set, and one pass over the data gives F of a set with each other variable added.
#pragma once

#include <map>

#include "statblitz/core/context.hpp"
#include "statblitz/graphical/factor_graph.hpp"

namespace statblitz::graphical {

/// In increasing order.
using VariableSet = std::vector<Variable>;

/// With `v` added, or removed if it is there.
VariableSet toggled(VariableSet set, Variable v);

class FamilyScores {
public:
    /// `codes` has a row for each variable, and is read for as long as this lives. `prior_size` is BDeu's
    /// equivalent sample size, or 0 for the BIC.
    FamilyScores(std::vector<State> cardinalities, MatrixView<const State> codes, double prior_size);

    Index n_variables() const { return length(cardinalities_); }
    Index n_samples() const { return codes_.cols; }
    double table_size(const VariableSet& set) const;
    double table_size(Variable v) const { return cardinalities_[v]; }
    double score(Variable child, const VariableSet& parents);

    /// Makes `extensions` ready for these sets, in parallel. It may forget other sets.
    void prepare(std::vector<VariableSet> sets, Context& context);
    /// F(set and v) for each v outside the set.
    const std::vector<double>& extensions(const VariableSet& set) const { return extensions_.at(set); }

private:
    class CellTerms;

    double total(const VariableSet& set);
    /// The cell of each sample, and the number of samples in each cell, some of which may be empty.
    std::pair<std::vector<std::uint64_t>, std::vector<Index>> find_cells(const VariableSet& set) const;
    std::vector<double> extend(const VariableSet& set, Context& context) const;

    std::vector<State> cardinalities_;
    MatrixView<const State> codes_;
    double prior_size_;
    std::vector<double> count_logs_;  // n log n
    /// For each sample, its states other than their variables' commonest, whose counts follow by subtraction.
    Lists<std::int32_t> rare_states_;
    std::vector<Variable> variable_of_;  // by state
    std::map<VariableSet, double> totals_;
    std::map<VariableSet, std::vector<double>> extensions_;
};

}  // namespace statblitz::graphical
