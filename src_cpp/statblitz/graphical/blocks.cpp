#include "statblitz/graphical/blocks.hpp"

#include <numeric>
#include <ranges>
#include <unordered_map>

#include "statblitz/graphical/site_sampler.hpp"
#include "statblitz/graphical/triangulation.hpp"

namespace statblitz::graphical {
namespace {

constexpr double tight_strength = 9;   // a copy that errs once in 90 times
constexpr double strong_coupling = 6;  // summed over a variable's factors; Ising couplings that sum to 1.5
constexpr Index most_coupled_variables = 5000;
/// Table entries: for each variable of a block that is solved in every sweep, and for all those solved once.
constexpr double entries_per_variable = 256, entries_solved_once = 1 << 23;

/// Calls visit(entry, state) with the state of the variable at `axis` in each entry of the factor's table.
template <class Visit>
void along(const FactorGraph& graph, Index factor, Index axis, Visit visit) {
    const auto scope = graph.scopes[factor];
    Index stride = 1;
    for (const Variable v : scope.subspan(axis + 1)) stride *= graph.cardinalities[v];
    for (Index entry = 0, size = graph.table_size(factor); entry < size;) {
        for (State state = 0; state < graph.cardinalities[scope[axis]]; ++state) {
            for (Index k = 0; k < stride; ++k) visit(entry++, state);
        }
    }
}

/// Twice the range of what is left of the log table once each variable's own effect is taken out.
double strength(const FactorGraph& graph, Index factor) {
    const auto scope = graph.scopes[factor];
    const auto table = graph.table(factor);
    if (scope.size() < 2) return 0;
    if (std::ranges::count(table, impossible)) return -impossible;
    if (table.size() == 4) return std::abs(table[0] - table[1] - table[2] + table[3]);
    std::vector<double> left(table.begin(), table.end()), means;
    for (Index axis = 0; axis < length(scope); ++axis) {
        means.assign(graph.cardinalities[scope[axis]], 0);
        const double share = double(length(means)) / length(left);
        along(graph, factor, axis, [&](Index entry, State state) { means[state] += share * left[entry]; });
        along(graph, factor, axis, [&](Index entry, State state) { left[entry] -= means[state]; });
    }
    const auto [least, most] = std::ranges::minmax(left);
    return 2 * (most - least);
}

/// Whether summing the factor over `v` leaves a constant.
bool sums_out(const FactorGraph& graph, Index factor, Variable v) {
    const auto scope = graph.scopes[factor];
    const auto table = graph.table(factor);
    std::vector<double> sums(length(table) / graph.cardinalities[v]);
    std::vector<Index> next(graph.cardinalities[v]);
    const double scale = graph.scale(factor),
                 largest = scale < 0 ? std::ranges::min(table) : std::ranges::max(table);
    along(graph, factor, std::ranges::find(scope, v) - scope.begin(), [&](Index entry, State state) {
        sums[next[state]++] += std::exp(scale * (table[entry] - largest));
    });
    const auto [least, most] = std::ranges::minmax(sums);
    return most - least < 1e-12 * least;
}

}  // namespace

class Blocks::Finder {
public:
    Finder(Blocks& result, Context& context)
        : result_(result),
          graph_(result.graph_),
          context_(context),
          strengths_(graph_.n_factors()),
          removed_(graph_.n_factors()),
          covered_(graph_.n_factors()),
          settled_(graph_.n_variables()),
          reached_(graph_.n_variables()) {
        std::unordered_map<Index, std::pair<Index, double>> known;  // large tables, by their start
        const auto shape = [&](Variable v) { return graph_.cardinalities[v]; };
        for (Index f = 0; f < graph_.n_factors(); ++f) {
            if (graph_.table_size(f) <= 16) {
                strengths_[f] = strength(graph_, f);
            } else {
                auto [found, is_new] = known.try_emplace(graph_.table_starts[f]);
                auto& [like, value] = found->second;
                if (is_new || !std::ranges::equal(graph_.scopes[f], graph_.scopes[like], {}, shape, shape)) {
                    found->second = {f, strength(graph_, f)};
                    context_.checkpoint();
                }
                strengths_[f] = value;
            }
            strengths_[f] *= std::abs(graph_.scale(f));
            for (const Variable v : graph_.scopes[f]) result_.trapping_[v] += counted(f);
        }
    }

    void find() {
        std::vector<Variable> coupled;
        for (Variable v = 0; v < graph_.n_variables(); ++v) {
            if (result_.trapping_[v] >= strong_coupling) coupled.push_back(v);
        }
        if (coupled.empty()) return;
        members_ = memberships(graph_);
        sum_out();
        const std::vector<Variable> sizes = part_sizes();
        std::vector<char> seen(graph_.n_variables());
        for (const Variable v : coupled) {
            if (seen[v] || settled_[v] || sizes[v] > most_coupled_variables) continue;
            const std::vector<Variable> part = grow({&v, 1}, 0, graph_.n_variables());
            for (const Variable u : part) seen[u] = true;
            if (is_too_dense(part) || !add(part)) continue;
            for (const Variable u : part) settled_[u] = true;
        }
        seen.assign(seen.size(), false);
        for (const Variable v : coupled) {
            if (seen[v] || settled_[v] || result_.trapping_[v] != -impossible) continue;
            const std::vector<Variable> linked = grow({&v, 1}, tight_strength, graph_.n_variables());
            for (const Variable u : linked) seen[u] = true;
            if (!add(linked)) {
                add_pieces(linked);
                continue;
            }
            for (const Variable u : linked) {
                result_.trapping_[u] = 0;
                for (const Membership member : members_[u])
                    result_.trapping_[u] += covered_[member.factor] ? 0 : counted(member.factor);
            }
        }
        for (Variable v = 0; v < graph_.n_variables(); ++v) {
            if (settled_[v]) result_.trapping_[v] = 0;
        }
        std::ranges::sort(result_.touched_);
        result_.touched_.erase(std::ranges::unique(result_.touched_).begin(), result_.touched_.end());
    }

private:
    double counted(Index f) const { return strengths_[f] < tight_strength ? strengths_[f] : -impossible; }

    void touch(Index f) { std::ranges::copy(graph_.scopes[f], back_inserter(result_.touched_)); }

    void sum_out() {
        std::vector<Index> degrees(graph_.n_variables());
        std::vector<Variable> leaves;
        for (Variable v = 0; v < graph_.n_variables(); ++v) {
            if ((degrees[v] = length(members_[v])) == 1 && result_.trapping_[v] > 0) leaves.push_back(v);
        }
        for (Index k = 0; k < length(leaves); ++k) {
            const Variable v = leaves[k];
            if (degrees[v] != 1) continue;
            const Index f =
                std::ranges::find_if(members_[v], [&](Membership m) { return !removed_[m.factor]; })->factor;
            if (!sums_out(graph_, f, v)) continue;
            result_.summed_out_.emplace_back(v, f);
            removed_[f] = covered_[f] = settled_[v] = true;
            touch(f);
            for (const Variable u : graph_.scopes[f]) {
                if (--degrees[u] == 1) leaves.push_back(u);
            }
        }
    }

    /// For each variable, the size of its connected part. Union-find is far quicker than `grow` on a large
    /// graph.
    std::vector<Variable> part_sizes() const {
        std::vector<Variable> parents(graph_.n_variables()), counts(parents.size()), sizes(parents.size());
        std::iota(parents.begin(), parents.end(), 0);
        const auto root = [&](Variable v) {
            while (parents[v] != v) v = parents[v] = parents[parents[v]];
            return v;
        };
        for (Index f = 0; f < graph_.n_factors(); ++f) {
            if (removed_[f] || graph_.scopes[f].size() < 2) continue;
            for (const Variable v : graph_.scopes[f].subspan(1)) {
                const Variable a = root(graph_.scopes[f][0]), b = root(v);
                parents[std::max(a, b)] = std::min(a, b);
            }
        }
        for (Variable v = 0; v < length(parents); ++v) ++counts[root(v)];
        for (Variable v = 0; v < length(parents); ++v) sizes[v] = counts[root(v)];
        return sizes;
    }

    /// The seeds, and up to about `most` variables that factors of at least this strength link them to.
    std::vector<Variable> grow(std::span<const Variable> seeds, double least_strength, Index most) {
        std::vector<Variable> found(seeds.begin(), seeds.end());
        for (const Variable v : found) reached_[v] = true;
        for (Index k = 0; k < length(found); ++k) {
            for (const Membership member : members_[found[k]]) {
                if (removed_[member.factor] || strengths_[member.factor] < least_strength) continue;
                if (length(found) >= most) break;
                for (const Variable u : graph_.scopes[member.factor]) {
                    if (!std::exchange(reached_[u], true)) found.push_back(u);
                }
            }
        }
        for (const Variable v : found) reached_[v] = false;
        return found;
    }

    /// Whether each variable has so many neighbours that the first clique would be too large.
    bool is_too_dense(std::span<const Variable> part) {
        const Index most_neighbors = 32;
        return std::ranges::all_of(part, [&](Variable v) {
            std::vector<Variable> found;
            for (const Membership member : members_[v]) {
                if (removed_[member.factor]) continue;
                for (const Variable u : graph_.scopes[member.factor]) {
                    if (std::ranges::count(found, u) == 0) found.push_back(u);
                }
                if (length(found) > most_neighbors) return true;
            }
            return false;
        });
    }

    /// Puts each tight factor among these variables within some block.
    void add_pieces(std::span<const Variable> linked) {
        for (const Variable v : linked) {
            for (const Membership member : members_[v]) {
                const Index f = member.factor;
                if (strengths_[f] < tight_strength) continue;
                // At the least the factor alone is a block, whose tree is no larger than its table.
                for (Index most = 64; !covered_[f]; most /= 4)
                    add(grow(graph_.scopes[f], tight_strength, most), 0);
            }
        }
    }

    /// Makes a block of the variables, unless its tables are too large. One with no neighbours is solved
    /// once, so it may be larger. `effort` bounds the search for a good tree.
    bool add(std::vector<Variable> variables, double effort = 1e6) {
        context_.checkpoint();
        std::vector<Index> factors;
        for (const Variable v : variables) {
            for (const Membership member : members_[v]) {
                if (!removed_[member.factor]) factors.push_back(member.factor);
            }
        }
        Subgraph block(graph_, std::move(variables), std::move(factors));
        const double allowed =
            entries_per_variable * length(block.variables) + 4 * length(block.offsets.items);
        const double most = allowed + (block.outside.items.empty() ? spare_entries_ : 0);
        const Triangulation found = triangulate(block.graph, 0, context_, effort);
        if (found.order.empty() || found.entries > most) return false;
        spare_entries_ -= std::max(0.0, found.entries - allowed);
        JunctionTree tree(block.graph, found.order, most);
        for (Index k = 0; k < length(block.factors); ++k) {
            covered_[block.factors[k]] |= block.outside[k].empty();
            touch(block.factors[k]);
        }
        std::ranges::copy(block.variables, back_inserter(result_.touched_));
        result_.blocks_.push_back({std::move(block), std::move(tree)});
        return true;
    }

    Blocks& result_;
    const FactorGraph& graph_;
    Context& context_;
    Lists<Membership> members_;
    std::vector<double> strengths_;
    std::vector<char> removed_, covered_;  // by factor: summed out; that, or wholly within a block
    std::vector<char> settled_;            // by variable: drawn exactly, given the blocks
    std::vector<char> reached_;            // scratch of `grow`
    double spare_entries_ = entries_solved_once;
};

Blocks::Blocks(const FactorGraph& graph, bool enabled, Context& context)
    : graph_(graph), trapping_(graph.n_variables()) {
    Finder finder(*this, context);
    if (enabled) finder.find();
}

Blocks::Chain::Chain(const Blocks& blocks, Context& context) : blocks_(blocks), work_(blocks.blocks_.size()) {
    for (Index b = 0; b < length(work_); ++b) {
        const Block& block = blocks.blocks_[b];
        work_[b].graph = block.graph;
        work_[b].sampler.emplace(work_[b].graph, block.tree, context);
        work_[b].slices.assign(block.factors.size(), -1);
    }
}

void Blocks::Chain::update(State* states, RandomStream& random) {
    const FactorGraph& model = blocks_.graph_;
    for (Index b = 0; b < length(work_); ++b) {
        const Block& block = blocks_.blocks_[b];
        Work& work = work_[b];
        bool changed = block.factors.empty();
        for (Index k = 0; k < length(block.factors); ++k) {
            const Index slice = block.slice(model, k, states);
            if (std::exchange(work.slices[k], slice) == slice) continue;
            changed = true;
            block.for_entries(k, slice, [&](Index own, Index entry) {
                work.graph.log_values[own] = model.scale(block.factors[k]) * model.log_values[entry];
            });
        }
        if (changed) work.possible = work.sampler->prepare_draws();
        if (!work.possible) continue;
        drawn_.resize(block.variables.size());
        work.sampler->draw(drawn_.data(), random);
        for (Index k = 0; k < length(drawn_); ++k) states[block.variables[k]] = drawn_[k];
    }
    for (const auto& [v, factor] : blocks_.summed_out_ | std::views::reverse) {
        logits_.resize(model.cardinalities[v]);
        for (states[v] = 0; states[v] < length(logits_); ++states[v])
            logits_[states[v]] = model.log_value(factor, states);
        states[v] = SiteSampler::draw(logits_, random);
    }
}

}  // namespace statblitz::graphical
