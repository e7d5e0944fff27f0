// The one representation of a discrete model: a product of tables.
//
// Every model is a FactorGraph of log tables, and condition() slices evidence out of it. The vector sampler
// recognises binary pairwise graphs here, whatever class built them. A fitted junction tree stores only its
// elimination order.
#pragma once

#include <cmath>
#include <limits>

#include "statblitz/core/array.hpp"

namespace statblitz::graphical {

using Variable = std::int32_t;
using State = std::int32_t;
constexpr State unobserved = -1;
constexpr double impossible = -std::numeric_limits<double>::infinity();

/// Lists of varying length in one array.
template <class T>
struct Lists {
    std::vector<Index> starts = {0};
    std::vector<T> items;

    Index size() const { return length(starts) - 1; }
    std::span<const T> operator[](Index i) const {
        return {items.data() + starts[i], items.data() + starts[i + 1]};
    }
    void end_list() { starts.push_back(length(items)); }
};

/// In a factor's table, the last variable of its scope varies fastest. Factors may share a table, and
/// each may scale its log values, as the edges of a Potts model do.
struct FactorGraph {
    std::vector<State> cardinalities;
    Lists<Variable> scopes;
    std::vector<Index> table_starts;
    std::vector<double> log_values;
    std::vector<double> scales = {};  // one for each factor, or none

    Index n_variables() const { return length(cardinalities); }
    Index n_factors() const { return scopes.size(); }
    Index table_size(Index factor) const;
    double scale(Index factor) const { return scales.empty() ? 1 : scales[factor]; }
    /// Before scaling.
    std::span<const double> table(Index factor) const {
        return {&log_values[table_starts[factor]], static_cast<std::size_t>(table_size(factor))};
    }
    /// Where each variable's states begin in a list of all states, and at the end their number.
    std::vector<Index> state_starts() const;
    /// The factor's entry for these states of all variables.
    double log_value(Index factor, const State* states) const {
        Index entry = 0;
        for (const Variable v : scopes[factor]) entry = entry * cardinalities[v] + states[v];
        return scale(factor) * log_values[table_starts[factor] + entry];
    }
    /// The log of the unnormalised probability.
    double log_weight(const State* states) const;

    /// Throws unless the arrays describe a model.
    void validate() const;
};

/// Throws unless `evidence` holds a state or `unobserved` for each variable.
void validate_evidence(const FactorGraph& graph, std::span<const State> evidence);

/// The same variables and factors, with observed and single-state variables sliced out of every scope.
FactorGraph condition(const FactorGraph& graph, std::span<const State> evidence);

/// The same model without scales, which the junction tree does not read.
FactorGraph with_scales_applied(FactorGraph graph);

struct Membership {
    Index factor;
    Index slot;  // into scopes.items
};

/// For each variable, the factors that it is in.
Lists<Membership> memberships(const FactorGraph& graph);

/// Steps `states`, one for each variable of `scope`, to the next entry of its table.
inline void next_entry(const FactorGraph& graph, std::span<const Variable> scope, std::span<State> states) {
    for (Index a = length(scope) - 1; a >= 0 && ++states[a] == graph.cardinalities[scope[a]]; --a)
        states[a] = 0;
}

inline double log_add(double a, double b) {
    if (a < b) std::swap(a, b);
    return b == impossible ? a : a + std::log1p(std::exp(b - a));
}

/// Makes exp(values) sum to 1, and returns the log of what they summed to.
double normalize_logs(std::span<double> values);

}  // namespace statblitz::graphical
