#include "statblitz/graphical/site_sampler.hpp"
#include "statblitz/graphical/variational.hpp"

namespace statblitz::graphical {
namespace {

class MeanField {
public:
    explicit MeanField(const FactorGraph& graph)
        : graph_(graph), starts_(graph.state_starts()), q(starts_.back()) {}

    std::span<double> of(Variable v) { return std::span(q).subspan(starts_[v], graph_.cardinalities[v]); }

    /// Adds the factor's expected log value to `out`: for each state of the variable in place `held`, or to
    /// out[0] if that is -1.
    void add_expectation(Index factor, Index held, std::span<double> out) {
        const auto scope = graph_.scopes[factor];
        states_.assign(scope.size(), 0);
        const double scale = graph_.scale(factor);
        for (const double value : graph_.table(factor)) {
            double weight = scale;
            bool reachable = true;  // kept apart from the weight, which may underflow
            for (Index a = 0; a < length(scope); ++a) {
                const double probability = a == held ? 1 : q[starts_[scope[a]] + states_[a]];
                weight *= probability;
                reachable &= probability > 0;
            }
            if (reachable) out[held < 0 ? 0 : states_[held]] += value == impossible ? value : weight * value;
            next_entry(graph_, scope, states_);
        }
    }

    double lower_bound() {
        double bound = 0;
        for (Index f = 0; f < graph_.n_factors(); ++f) add_expectation(f, -1, {&bound, 1});
        for (const double probability : q) bound -= probability > 0 ? probability * std::log(probability) : 0;
        return bound;
    }

private:
    const FactorGraph& graph_;
    std::vector<Index> starts_;
    std::vector<State> states_;

public:
    std::vector<double> q;
};

}  // namespace

VariationalResult mean_field(const FactorGraph& full_graph, std::span<const State> evidence,
                             const VariationalOptions& options, Context& context) {
    const FactorGraph graph = condition(full_graph, evidence);
    const SiteSampler sampler(graph, evidence);
    const Lists<Membership> members = memberships(graph);
    RandomStream random(options.seed);
    MeanField field(graph);

    // Near the uniform distribution, tilted to break symmetry. With zeros in the tables only a point is safe.
    std::vector<State> start = sampler.random_states(random);
    sampler.repair(start, random, context);
    for (Variable v = 0; v < graph.n_variables(); ++v) field.of(v)[start[v]] = 1;
    if (std::ranges::count(graph.log_values, impossible) == 0) {
        for (const Variable v : sampler.free_variables()) {
            for (double& probability : field.of(v))
                probability = 0.01 * probability + 0.99 / graph.cardinalities[v];
        }
    }

    VariationalResult result;
    std::vector<double> logits;
    while (!result.converged && result.iterations < options.max_iter) {
        double change = 0;
        for (const Variable v : sampler.free_variables()) {
            logits.assign(graph.cardinalities[v], 0);
            for (const Membership member : members[v])
                field.add_expectation(member.factor, member.slot - graph.scopes.starts[member.factor],
                                      logits);
            normalize_logs(logits);
            for (Index s = 0; s < length(logits); ++s) {
                change = std::max(change, std::abs(std::exp(logits[s]) - field.of(v)[s]));
                field.of(v)[s] = std::exp(logits[s]);
            }
            context.checkpoint();
        }
        result.converged = change <= options.tol;
        ++result.iterations;
    }
    result.log_partition = field.lower_bound();
    result.marginals = std::move(field.q);
    return result;
}

}  // namespace statblitz::graphical
