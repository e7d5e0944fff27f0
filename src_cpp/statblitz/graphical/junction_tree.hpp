#pragma once

#include "statblitz/core/context.hpp"
#include "statblitz/core/random.hpp"
#include "statblitz/graphical/factor_graph.hpp"

namespace statblitz::graphical {

struct Clique {
    /// In order of elimination: the clique's own variables, then the separator that it shares with its
    /// parent.
    std::vector<Variable> variables;
    Index n_own = 0;
    Index parent = -1;
    std::vector<Index> children, factors;

    std::span<const Variable> own() const { return std::span(variables).first(n_own); }
    std::span<const Variable> separator() const { return std::span(variables).subspan(n_own); }
};

struct JunctionTree {
    /// The maximal cliques of eliminating the graph's variables in this order. Throws if their tables would
    /// hold more than `max_entries`.
    JunctionTree(const FactorGraph& graph, std::span<const Variable> order, double max_entries);

    std::vector<Clique> cliques;   // children before their parents
    std::vector<Index> constants;  // the factors over no variable
    Index entries = 0;             // in the tables of all cliques and separators
};

/// What to compute for each row of evidence. An output without rows is not wanted.
struct Query {
    MatrixView<const State> evidence;
    std::span<double> log_weights;  // the log of the sum over all states that agree, or of the largest
    MatrixView<double> marginals;   // for each state of each variable
    MatrixView<double> joint;       // the posterior over the scope of the graph's last factor
    MatrixView<State> best;         // the most probable states; it excludes the two above
    /// Beside `marginals`: the posteriors over the scopes of all factors, summed where they share a table.
    MatrixView<double> expected_counts = {};
};

/// Hugin propagation, with rows on as many threads as `max_entries` has room for. A row of probability zero
/// gets the log weight `impossible`, and its other outputs are not set.
void propagate(const FactorGraph& graph, const JunctionTree& tree, const Query& query, double max_entries,
               Context& context);

/// Solves a graph again and again, as its tables change.
class TreeSolver {
public:
    TreeSolver(const FactorGraph& graph, const JunctionTree& tree, Context& context);
    ~TreeSolver();

    /// Flows towards the roots. Returns false if the tables allow no state.
    bool prepare_draws();
    /// An exact draw of all variables, on the way back.
    void draw(State* states, RandomStream& random) const;
    /// Adds the posterior of each entry of the tables to `counts`, and returns the log of the total weight.
    double count(std::span<double> counts);

private:
    struct Parts;
    std::unique_ptr<Parts> parts_;
};

}  // namespace statblitz::graphical
