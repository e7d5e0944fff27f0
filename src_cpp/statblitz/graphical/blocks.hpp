#pragma once

#include <optional>

#include "statblitz/graphical/junction_tree.hpp"
#include "statblitz/graphical/subgraph.hpp"

namespace statblitz::graphical {

/// Joint updates of the variables that single-site updates could leave stuck, on a conditioned graph.
///
/// A factor's strength is about its largest log odds ratio, and is infinite if it holds a zero. The blocks
/// are
///  - each connected part that has a strongly coupled variable, if its junction tree is small;
///  - elsewhere, the variables that tight factors link, in overlapping pieces if they are too many.
/// Before either, variables that sum out of the model, as childless ones do in a Bayesian network, are set
/// aside to be drawn last.
class Blocks {
public:
    /// With `enabled` false there are no blocks, only `trapping()`.
    Blocks(const FactorGraph& graph, bool enabled, Context& context);

    /// Those that an update reads or writes.
    std::span<const Variable> variables() const { return touched_; }
    /// For each variable, the summed strength of the factors that could still hold it in place. It is
    /// infinite beside a tight factor that no block has resolved.
    const std::vector<double>& trapping() const { return trapping_; }

    class Chain {
    public:
        Chain(const Blocks& blocks, Context& context);

        /// Draws each block given the other variables. One that they make impossible stays as it is.
        void update(State* states, RandomStream& random);

    private:
        struct Work {
            FactorGraph graph;
            std::optional<TreeSolver> sampler;
            std::vector<Index> slices;  // where each factor's was last read
            bool possible = false;
        };

        const Blocks& blocks_;
        std::vector<Work> work_;
        std::vector<State> drawn_;
        std::vector<double> logits_;
    };

private:
    class Finder;

    struct Block : Subgraph {
        JunctionTree tree;
    };

    const FactorGraph& graph_;
    std::vector<Block> blocks_;
    std::vector<std::pair<Variable, Index>> summed_out_;  // each with its one factor, in order of removal
    std::vector<Variable> touched_;
    std::vector<double> trapping_;
};

}  // namespace statblitz::graphical
