#include "statblitz/graphical/factor_graph.hpp"

#include <numeric>
#include <utility>

#include "statblitz/core/error.hpp"

namespace statblitz::graphical {

Index FactorGraph::table_size(Index factor) const {
    Index size = 1;
    for (const Variable v : scopes[factor]) size *= cardinalities[v];
    return size;
}

std::vector<Index> FactorGraph::state_starts() const {
    std::vector<Index> starts(n_variables() + 1);
    std::inclusive_scan(cardinalities.begin(), cardinalities.end(), starts.begin() + 1, std::plus(),
                        Index{0});
    return starts;
}

double FactorGraph::log_weight(const State* states) const {
    double total = 0;
    for (Index f = 0; f < n_factors(); ++f) total += log_value(f, states);
    return total;
}

void FactorGraph::validate() const {
    const char* damaged = "the model is damaged: ";
    require(std::ranges::all_of(cardinalities, [](State count) { return count > 0; }), damaged,
            "a variable has no state");
    require(are_offsets(scopes.starts, length(scopes.items)) && length(table_starts) == n_factors(), damaged,
            "its scopes do not match its factors");
    require(std::ranges::all_of(log_values, [](double x) { return x < -impossible; }), damaged,
            "a table holds NaN or infinity");
    require(scales.empty() || length(scales) == n_factors(), damaged, "its scales do not match its factors");
    std::vector<Index> last_factor(n_variables(), -1);
    for (Index f = 0; f < n_factors(); ++f) {
        double size = 1;
        for (const Variable v : scopes[f]) {
            require(v >= 0 && v < n_variables() && last_factor[v] != f, damaged, "factor ", f,
                    " has a bad scope");
            last_factor[v] = f;
            size *= cardinalities[v];
        }
        require(table_starts[f] >= 0 && table_starts[f] + size <= length(log_values), damaged, "factor ", f,
                " has no table");
    }
    Index checked = -1;  // the start of a shared table
    for (Index f = 0; f < length(scales); ++f) {
        require(std::isfinite(scales[f]), damaged, "factor ", f, " has a bad scale");
        if (scales[f] == 1 || std::exchange(checked, table_starts[f]) == table_starts[f]) continue;
        require(std::ranges::count(table(f), impossible) == 0, damaged, "factor ", f, " scales a zero");
    }
}

void validate_evidence(const FactorGraph& graph, std::span<const State> evidence) {
    require(length(evidence) == graph.n_variables(), "the evidence must have one entry for each variable");
    for (Index v = 0; v < graph.n_variables(); ++v) {
        require(evidence[v] >= unobserved && evidence[v] < graph.cardinalities[v], "variable ", v,
                " has no state ", evidence[v]);
    }
}

FactorGraph condition(const FactorGraph& graph, std::span<const State> evidence) {
    validate_evidence(graph, evidence);
    FactorGraph result{graph.cardinalities, {}, graph.table_starts, graph.log_values, graph.scales};
    std::vector<State> states;
    for (Index f = 0; f < graph.n_factors(); ++f) {
        const auto scope = graph.scopes[f];
        for (const Variable v : scope) {
            if (evidence[v] == unobserved && graph.cardinalities[v] > 1) result.scopes.items.push_back(v);
        }
        result.scopes.end_list();
        if (result.scopes[f].size() == scope.size()) continue;
        result.table_starts[f] = length(result.log_values);
        states.assign(scope.size(), 0);
        for (const double value : graph.table(f)) {
            const auto agrees = [&](Variable v, State state) {
                return evidence[v] == unobserved || evidence[v] == state;
            };
            if (std::ranges::equal(scope, states, agrees)) result.log_values.push_back(value);
            next_entry(graph, scope, states);
        }
    }
    return result;
}

FactorGraph with_scales_applied(FactorGraph graph) {
    if (graph.scales.empty()) return graph;
    FactorGraph result{graph.cardinalities, graph.scopes, {}, {}};
    for (Index f = 0; f < graph.n_factors(); ++f) {
        result.table_starts.push_back(length(result.log_values));
        for (const double value : graph.table(f)) result.log_values.push_back(graph.scale(f) * value);
    }
    return result;
}

Lists<Membership> memberships(const FactorGraph& graph) {
    Lists<Membership> lists{std::vector<Index>(graph.n_variables() + 1),
                            std::vector<Membership>(graph.scopes.items.size())};
    for (const Variable v : graph.scopes.items) ++lists.starts[v + 1];
    std::partial_sum(lists.starts.begin(), lists.starts.end(), lists.starts.begin());
    std::vector<Index> next = lists.starts;
    for (Index f = 0; f < graph.n_factors(); ++f) {
        for (Index slot = graph.scopes.starts[f]; slot < graph.scopes.starts[f + 1]; ++slot) {
            lists.items[next[graph.scopes.items[slot]]++] = {f, slot};
        }
    }
    return lists;
}

double normalize_logs(std::span<double> values) {
    const double log_sum = std::accumulate(values.begin(), values.end(), impossible, log_add);
    if (log_sum == impossible) return log_sum;
    for (double& value : values) value -= log_sum;
    return log_sum;
}

}  // namespace statblitz::graphical
