#pragma once

#include "statblitz/core/context.hpp"
#include "statblitz/core/random.hpp"
#include "statblitz/graphical/factor_graph.hpp"

namespace statblitz::graphical {

/// Updates of one variable given the rest, on a conditioned graph.
class SiteSampler {
public:
    SiteSampler(const FactorGraph& graph, std::span<const State> evidence);

    /// The unobserved variables with more than one state.
    std::span<const Variable> free_variables() const { return free_; }
    /// Groups of free variables, of which no two in a group share a factor.
    Lists<Variable> color_classes() const;

    /// A draw from the variable's conditional distribution. `logits` is scratch space.
    State gibbs(Variable v, const State* states, RandomStream& random, std::vector<double>& logits) const;
    /// Proposes a state uniformly, and returns it or the present one.
    State metropolis(Variable v, const State* states, RandomStream& random) const;

    /// Uniform states that agree with the evidence.
    std::vector<State> random_states(RandomStream& random) const;
    /// Changes states until they have positive probability. Throws if a bounded search finds none.
    void repair(std::vector<State>& states, RandomStream& random, Context& context) const;

    /// A state in proportion to exp(logits), which it overwrites.
    static State draw(std::vector<double>& logits, RandomStream& random);

private:
    /// The entry of a factor's table with `member` at state 0, and the stride between that variable's states.
    std::pair<const double*, Index> slice(Membership member, const State* states) const;

    const FactorGraph& graph_;
    std::span<const State> evidence_;
    Lists<Membership> memberships_;
    std::vector<Index> strides_;  // for each slot of each scope
    std::vector<Variable> free_;
};

}  // namespace statblitz::graphical
