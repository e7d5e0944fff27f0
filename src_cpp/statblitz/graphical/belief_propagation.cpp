#include "statblitz/graphical/variational.hpp"

namespace statblitz::graphical {
namespace {

/// A sum of logs from which a term can be taken again, even if that term is the log of 0.
struct LogProduct {
    double finite = 0;
    Index zeros = 0;

    void add(double term, int sign) {
        term == impossible ? void(zeros += sign) : void(finite += sign * term);
    }
    double value() const { return zeros > 0 ? impossible : finite; }
    double without(double term) const {
        LogProduct rest = *this;
        rest.add(term, -1);
        return rest.value();
    }
};

class Messages {
public:
    Messages(const FactorGraph& graph, bool maximize)
        : graph_(graph),
          maximize_(maximize),
          state_starts_(graph.state_starts()),
          beliefs_(state_starts_.back()) {
        for (const Variable v : graph.scopes.items)
            starts_.push_back(starts_.back() + graph.cardinalities[v]);
        messages_.resize(starts_.back());
    }

    /// Computes the factor's messages afresh, without sending them, and returns the log of its belief's sum.
    double prepare(Index factor) {
        const auto scope = graph_.scopes[factor];
        const Index* starts = &starts_[graph_.scopes.starts[factor]];
        const Index n = length(scope), first = starts[0];
        incoming_.clear();
        for (Index a = 0; a < n; ++a) {
            for (Index s = 0; s < graph_.cardinalities[scope[a]]; ++s) {
                incoming_.push_back(beliefs_[state_starts_[scope[a]] + s].without(messages_[starts[a] + s]));
            }
        }
        outgoing_.assign(incoming_.size(), impossible);
        states_.assign(n, 0);
        before_.resize(n + 1);
        const double scale = graph_.scale(factor);
        for (const double value : graph_.table(factor)) {
            before_[0] = scale * value;
            for (Index a = 0; a < n; ++a)
                before_[a + 1] = before_[a] + incoming_[starts[a] - first + states_[a]];
            double after = 0;
            for (Index a = n - 1; a >= 0; --a) {
                const Index i = starts[a] - first + states_[a];
                outgoing_[i] = maximize_ ? std::max(outgoing_[i], before_[a] + after)
                                         : log_add(outgoing_[i], before_[a] + after);
                after += incoming_[i];
            }
            next_entry(graph_, scope, states_);
        }
        if (n == 0) return scale * graph_.table(factor)[0];
        double log_sum = impossible;
        for (Index s = 0; s < graph_.cardinalities[scope[0]]; ++s)
            log_sum = log_add(log_sum, outgoing_[s] + incoming_[s]);
        return log_sum;
    }

    /// Adds the belief of the prepared factor, whose sum is exp(log_sum), to `counts`.
    void add_belief(Index factor, double log_sum, double* counts) {
        const auto scope = graph_.scopes[factor];
        const Index* starts = &starts_[graph_.scopes.starts[factor]];
        for (double value : graph_.table(factor)) {
            value *= graph_.scale(factor);
            for (Index a = 0; a < length(scope); ++a) value += incoming_[starts[a] - starts[0] + states_[a]];
            *counts++ += std::exp(value - log_sum);
            next_entry(graph_, scope, states_);
        }
    }

    /// Sends the prepared messages, and returns the largest change of a log value.
    double send(Index factor, double damping) {
        double change = 0;
        const Index first_slot = graph_.scopes.starts[factor];
        for (Index slot = first_slot; slot < graph_.scopes.starts[factor + 1]; ++slot) {
            const Variable v = graph_.scopes.items[slot];
            const auto fresh =
                std::span(outgoing_).subspan(starts_[slot] - starts_[first_slot], graph_.cardinalities[v]);
            normalize_logs(fresh);
            for (Index s = 0; s < length(fresh); ++s) {
                double& message = messages_[starts_[slot] + s];
                if (message == fresh[s]) continue;
                change = std::max(change, std::abs(fresh[s] - message));
                LogProduct& belief = beliefs_[state_starts_[v] + s];
                belief.add(message, -1);
                message = message == impossible || fresh[s] == impossible
                              ? impossible
                              : damping * message + (1 - damping) * fresh[s];
                belief.add(message, 1);
            }
        }
        return change;
    }

    /// Writes a variable's marginal into the list of all states, and returns the log of its belief's sum.
    double write_marginal(Variable v, State observed, std::span<double> marginals) const {
        const auto out = marginals.subspan(state_starts_[v], graph_.cardinalities[v]);
        for (Index s = 0; s < length(out); ++s)
            out[s] =
                observed == unobserved || observed == s ? beliefs_[state_starts_[v] + s].value() : impossible;
        const double log_sum = normalize_logs(out);
        for (double& value : out) value = std::exp(value);
        return log_sum;
    }

private:
    const FactorGraph& graph_;
    bool maximize_;
    std::vector<Index> state_starts_, starts_ = {0};
    std::vector<LogProduct> beliefs_;
    std::vector<double> messages_, incoming_, outgoing_, before_;
    std::vector<State> states_;
};

}  // namespace

VariationalResult belief_propagation(const FactorGraph& full_graph, std::span<const State> evidence,
                                     const VariationalOptions& options, Context& context) {
    const FactorGraph graph = condition(full_graph, evidence);
    Messages messages(graph, options.maximize);
    VariationalResult result;
    while (!result.converged && result.iterations < options.max_iter) {
        double change = 0;
        for (Index i = 0; i < graph.n_factors(); ++i) {
            // Alternating the direction carries messages along a chain both ways in two sweeps.
            const Index factor = result.iterations % 2 ? graph.n_factors() - 1 - i : i;
            messages.prepare(factor);
            change = std::max(change, messages.send(factor, options.damping));
            context.checkpoint();
        }
        result.converged = change <= options.tol;
        ++result.iterations;
    }

    // Bethe: each factor's log sum, less each variable's once for every factor after its first.
    const Lists<Membership> members = memberships(graph);
    result.marginals.resize(graph.state_starts().back());
    for (Index f = 0; f < graph.n_factors(); ++f) {
        const double log_sum = messages.prepare(f);
        result.log_partition += log_sum;
        if (!options.expected_counts.empty())
            messages.add_belief(f, log_sum, &options.expected_counts[graph.table_starts[f]]);
    }
    for (Variable v = 0; v < graph.n_variables() && result.log_partition != impossible; ++v) {
        result.log_partition -=
            (length(members[v]) - 1) * messages.write_marginal(v, evidence[v], result.marginals);
    }
    return result;
}

}  // namespace statblitz::graphical
