#include "statblitz/graphical/site_sampler.hpp"

#include <numeric>

#include "statblitz/core/error.hpp"

namespace statblitz::graphical {

SiteSampler::SiteSampler(const FactorGraph& graph, std::span<const State> evidence)
    : graph_(graph),
      evidence_(evidence),
      memberships_(memberships(graph)),
      strides_(graph.scopes.items.size()) {
    for (Index f = 0; f < graph.n_factors(); ++f) {
        for (Index slot = graph.scopes.starts[f + 1] - 1, stride = 1; slot >= graph.scopes.starts[f];
             --slot) {
            strides_[slot] = stride;
            stride *= graph.cardinalities[graph.scopes.items[slot]];
        }
    }
    for (Variable v = 0; v < graph.n_variables(); ++v) {
        if (evidence[v] == unobserved && graph.cardinalities[v] > 1) free_.push_back(v);
    }
}

Lists<Variable> SiteSampler::color_classes() const {
    std::vector<Index> colors(graph_.n_variables(), -1);
    std::vector<Variable> blocked_for;  // by colour: the last variable that has a neighbour in it
    std::vector<std::vector<Variable>> classes;
    for (const Variable v : free_) {
        for (const Membership member : memberships_[v]) {
            for (const Variable u : graph_.scopes[member.factor]) {
                if (colors[u] >= 0) blocked_for[colors[u]] = v;
            }
        }
        colors[v] =
            std::ranges::find_if(blocked_for, [&](Variable u) { return u != v; }) - blocked_for.begin();
        if (colors[v] == length(classes)) {
            classes.emplace_back();
            blocked_for.push_back(-1);
        }
        classes[colors[v]].push_back(v);
    }
    Lists<Variable> lists;
    for (const auto& members : classes) {
        lists.items.insert(lists.items.end(), members.begin(), members.end());
        lists.end_list();
    }
    return lists;
}

std::pair<const double*, Index> SiteSampler::slice(Membership member, const State* states) const {
    Index entry = graph_.table_starts[member.factor];
    for (Index slot = graph_.scopes.starts[member.factor]; slot < graph_.scopes.starts[member.factor + 1];
         ++slot) {
        entry += slot == member.slot ? 0 : states[graph_.scopes.items[slot]] * strides_[slot];
    }
    return {&graph_.log_values[entry], strides_[member.slot]};
}

State SiteSampler::draw(std::vector<double>& logits, RandomStream& random) {
    const double largest = std::ranges::max(logits);
    double total = 0;
    for (double& value : logits) value = total += value == largest ? 1 : std::exp(value - largest);
    const double target = random.uniform() * total;
    return static_cast<State>(
        std::ranges::count_if(logits, [&](double cumulative) { return cumulative <= target; }));
}

State SiteSampler::gibbs(Variable v, const State* states, RandomStream& random,
                         std::vector<double>& logits) const {
    logits.assign(graph_.cardinalities[v], 0);
    for (const Membership member : memberships_[v]) {
        const auto [values, stride] = slice(member, states);
        const double scale = graph_.scale(member.factor);
        for (Index s = 0; s < length(logits); ++s) logits[s] += scale * values[s * stride];
    }
    return draw(logits, random);
}

State SiteSampler::metropolis(Variable v, const State* states, RandomStream& random) const {
    // Proposing the present state too keeps a sweep over equally likely binary states from being periodic.
    const State present = states[v], proposed = static_cast<State>(random.below(graph_.cardinalities[v]));
    if (proposed == present) return present;
    double log_ratio = 0;
    for (const Membership member : memberships_[v]) {
        const auto [values, stride] = slice(member, states);
        log_ratio += graph_.scale(member.factor) * (values[proposed * stride] - values[present * stride]);
    }
    return log_ratio >= 0 || random.uniform() < std::exp(log_ratio) ? proposed : present;
}

std::vector<State> SiteSampler::random_states(RandomStream& random) const {
    std::vector<State> states(evidence_.begin(), evidence_.end());
    for (Variable v = 0; v < graph_.n_variables(); ++v) {
        if (states[v] == unobserved) states[v] = static_cast<State>(random.below(graph_.cardinalities[v]));
    }
    return states;
}

void SiteSampler::repair(std::vector<State>& states, RandomStream& random, Context& context) const {
    // A variable in a zero factor favours the states with fewer of them. On alternate sweeps the
    // others wander without making new ones.
    const Index max_sweeps = std::max<Index>(100, 20'000'000 / (length(graph_.scopes.items) + 1000));
    std::vector<double> logits;
    for (Index sweep = 0; graph_.log_weight(states.data()) == impossible; ++sweep) {
        require(sweep < max_sweeps,
                "found no state of positive probability, so the evidence may have probability zero. "
                "JunctionTree can tell, and its most_probable() gives a start to pass as initial=.");
        for (const Variable v : free_) {
            logits.assign(graph_.cardinalities[v], 0);
            for (const Membership member : memberships_[v]) {
                const auto [values, stride] = slice(member, states.data());
                for (Index s = 0; s < length(logits); ++s) logits[s] -= values[s * stride] == impossible;
            }
            if (logits[states[v]] == 0 && sweep % 2 == 0) continue;
            const double strictness = logits[states[v]] == 0 ? 1000 : 1.5;
            for (double& value : logits) value *= strictness;
            states[v] = draw(logits, random);
        }
        context.checkpoint();
    }
}

}  // namespace statblitz::graphical
