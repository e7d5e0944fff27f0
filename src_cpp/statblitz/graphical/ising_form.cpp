#include "statblitz/graphical/ising_form.hpp"

#include <numeric>

namespace statblitz::graphical {

// log table(a, b) = constant + h_a s_a + h_b s_b + J s_a s_b
std::optional<IsingForm> IsingForm::of(const FactorGraph& graph, std::span<const Variable> free) {
    if (std::ranges::any_of(free, [&](Variable v) { return graph.cardinalities[v] != 2; })) return {};
    const Index n = graph.n_variables();
    IsingForm form{0, std::vector<double>(n), std::vector<double>(graph.n_factors()), std::vector<Index>(n)};
    std::vector<double> reach(n);
    for (Index f = 0; f < graph.n_factors(); ++f) {
        const auto scope = graph.scopes[f];
        if (scope.size() > 2) return {};
        const auto t = graph.table(f);
        const double scale = graph.scale(f);
        form.constant += scale * std::accumulate(t.begin(), t.end(), 0.0) / length(t);
        if (scope.size() == 1) form.fields[scope[0]] += scale * (t[1] - t[0]) / 2;
        if (scope.size() < 2) continue;
        form.couplings[f] = scale * (t[0] - t[1] - t[2] + t[3]) / 4;
        form.fields[scope[0]] += scale * (t[2] + t[3] - t[0] - t[1]) / 4;
        form.fields[scope[1]] += scale * (t[1] + t[3] - t[0] - t[2]) / 4;
        for (const Variable v : scope) {
            reach[v] += std::abs(form.couplings[f]);
            ++form.degrees[v];
        }
    }
    for (const Variable v : free) {
        const double field = std::abs(form.fields[v]) + reach[v];
        if (!std::isfinite(field)) return {};
        form.largest_field = std::max(form.largest_field, field);
    }
    return form;
}

}  // namespace statblitz::graphical
