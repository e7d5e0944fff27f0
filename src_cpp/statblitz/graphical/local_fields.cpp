#include "statblitz/graphical/local_fields.hpp"

#include <numeric>
#include <utility>

#include "statblitz/linalg/vectors.hpp"

namespace statblitz::graphical {

LocalFields::LocalFields(const FactorGraph& graph, const IsingForm& form, std::span<const Variable> order)
    : constant_(form.constant), order_(order) {
    const Index n = graph.n_variables();
    // On this grid every update is exact, so a state's fields and weight do not depend on the way to it.
    const double unit = std::ldexp(1.0, std::ilogb(1 + form.largest_field) - 50);
    const auto on_grid = [&](double value) { return unit * std::rint(value / unit); };
    std::ranges::transform(form.fields, std::back_inserter(fields_), on_grid);
    const bool is_dense = 4 * std::reduce(form.degrees.begin(), form.degrees.end()) > n * n;
    matrix_.resize(is_dense ? n * n : 0);
    const Lists<Membership> members = memberships(graph);
    for (Variable v = 0; v < n; ++v) {
        for (const Membership member : members[v]) {
            for (const Variable u : graph.scopes[member.factor]) {
                if (u == v) continue;
                if (is_dense) {
                    matrix_[v * n + u] += on_grid(form.couplings[member.factor]);
                } else {
                    neighbors_.items.emplace_back(u, on_grid(form.couplings[member.factor]));
                }
            }
        }
        neighbors_.end_list();
    }
}

void LocalFields::spread(Variable v, double change, std::span<double> fields) const {
    const Index n = length(fields);
    if (!matrix_.empty()) linalg::add_scaled(&matrix_[v * n], change, fields.data(), n);
    for (const auto& [u, coupling] : neighbors_[v]) fields[u] += change * coupling;
}

LocalFields::Chain::Chain(const LocalFields& system, std::vector<State> states, RandomStream& random)
    : system_(system),
      random_(random.bits()),
      states_(std::move(states)),
      fields_(system.fields_),
      ups_(states_.size()) {
    for (const Variable v : system.order_) system.spread(v, 2 * states_[v] - 1, fields_);
}

void LocalFields::Chain::set(Variable v, State state) {
    if (state == states_[v]) return;
    states_[v] = state;
    system_.spread(v, state ? 2 : -2, fields_);
}

void LocalFields::Chain::sweep(Context&) {
    for (const Variable v : system_.order_) set(v, random_.uniform() * (1 + std::exp(-2 * fields_[v])) < 1);
    if (!std::exchange(counting_, false)) return;
    ++n_counted_;
    for (const Variable v : system_.order_) ups_[v] += states_[v];
}

// A local field counts each coupling from both its ends.
double LocalFields::Chain::log_weight() const {
    double sum = 0;
    for (const Variable v : system_.order_) sum += (2 * states_[v] - 1) * (system_.fields_[v] + fields_[v]);
    return system_.constant_ + sum / 2;
}

void LocalFields::Chain::flush_counts(std::int32_t* counts, std::span<const Index> state_starts) {
    for (Index v = 0; v < length(states_); ++v) counts[state_starts[v] + states_[v]] = n_counted_;
    for (const Variable v : system_.order_) {
        counts[state_starts[v] + 1] = ups_[v];
        counts[state_starts[v]] = n_counted_ - std::exchange(ups_[v], 0);
    }
    n_counted_ = 0;
}

}  // namespace statblitz::graphical
