// Plain hill climbing fixes an arc's direction while the score cannot yet tell, and then pays for it with
// extra arcs. So each restart upsets the graph around one variable and climbs twice, at first without the
// arcs that it turned. It keeps the result unless that is worse.
#include "statblitz/graphical/structure_search.hpp"

#include <memory>

#include "statblitz/core/random.hpp"

namespace statblitz::graphical {
namespace {

bool holds(const VariableSet& set, Variable v) {
    return std::ranges::binary_search(set, v);
}

/// A variable's parents, with what each change of one of them would gain: -infinity if it is not allowed.
struct Family {
    VariableSet parents;
    double score;
    std::vector<double> gains;
    std::vector<Variable> promising;  // the others whose addition gains, best first
};

class Search {
public:
    Search(FamilyScores& scores, const SearchOptions& options, Context& context)
        : scores_(scores),
          options_(options),
          context_(context),
          random_(options.seed),
          n_(static_cast<Variable>(scores.n_variables())),
          n_words_(ceil_div(n_, 64)),
          least_gain_(1e-11 * scores.n_samples()),
          parents_(options.required),
          families_(n_) {}

    std::vector<VariableSet> run() {
        context_.plan(options_.n_restarts);
        double best = climb();
        for (Index restart = 0; restart < options_.n_restarts; ++restart, context_.advance()) {
            context_.checkpoint();
            const auto kept = families_;
            upset(static_cast<Variable>(random_.below(n_)));
            climb();
            barred_.clear();
            if (const double reached = climb(); reached > best - least_gain_) {
                best = std::max(best, reached);
                continue;
            }
            families_ = kept;
            for (Variable v = 0; v < n_; ++v) parents_[v] = kept[v]->parents;
        }
        return parents_;
    }

private:
    bool may_add(Variable parent, Variable child) const {
        const VariableSet& own = parents_[child];
        return parent != child && length(own) < options_.max_parents &&
               !holds(options_.forbidden[child], parent) &&
               scores_.table_size(own) * scores_.table_size(child) * scores_.table_size(parent) <=
                   options_.max_table_size;
    }
    bool may_remove(Variable parent, Variable child) const {
        return !holds(options_.required[child], parent);
    }
    bool is_barred(Variable parent, Variable child) const {
        return std::ranges::count(barred_, std::pair(parent, child)) > 0;
    }
    void toggle(Variable parent, Variable child) { parents_[child] = toggled(parents_[child], parent); }

    /// Brings the families up to date with the parents.
    void rescore() {
        std::vector<Variable> stale;
        std::vector<VariableSet> sets;
        for (Variable v = 0; v < n_; ++v) {
            if (families_[v] && families_[v]->parents == parents_[v]) continue;
            stale.push_back(v);
            sets.push_back(parents_[v]);
            sets.push_back(toggled(parents_[v], v));
        }
        scores_.prepare(std::move(sets), context_);
        for (const Variable v : stale) {
            context_.checkpoint();
            const VariableSet& own = parents_[v];
            const std::vector<double>&joint = scores_.extensions(toggled(own, v)),
                  &given = scores_.extensions(own);
            Family family{own, scores_.score(v, own), std::vector<double>(n_, impossible), {}};
            for (Variable u = 0; u < n_; ++u) {
                if (holds(own, u)) {
                    if (may_remove(u, v)) family.gains[u] = scores_.score(v, toggled(own, u)) - family.score;
                } else if (may_add(u, v)) {
                    family.gains[u] = joint[u] - given[u] - family.score;
                    if (family.gains[u] > least_gain_) family.promising.push_back(u);
                }
            }
            std::ranges::sort(family.promising, {},
                              [&](Variable u) { return std::pair(-family.gains[u], u); });
            families_[v] = std::make_shared<const Family>(std::move(family));
        }
    }

    void find_ancestors() {
        ancestors_.assign(n_ * n_words_, 0);
        std::vector<bool> is_done(n_);
        std::vector<Variable> stack;
        for (Variable first = 0; first < n_; ++first) {
            for (stack.assign(!is_done[first], first); !stack.empty();) {
                const Variable v = stack.back();
                const auto open = std::ranges::find_if(parents_[v], [&](Variable u) { return !is_done[u]; });
                if (open != parents_[v].end()) {
                    stack.push_back(*open);
                    continue;
                }
                std::uint64_t* own = &ancestors_[v * n_words_];
                for (const Variable u : parents_[v]) {
                    for (Index w = 0; w < n_words_; ++w) own[w] |= ancestors_[u * n_words_ + w];
                    own[u / 64] |= std::uint64_t{1} << u % 64;
                }
                is_done[v] = true;
                stack.pop_back();
            }
        }
    }
    bool is_ancestor(Variable u, Variable v) const { return ancestors_[v * n_words_ + u / 64] >> u % 64 & 1; }
    bool has_longer_path(Variable parent, Variable child) const {
        return std::ranges::any_of(parents_[child], [&](Variable u) { return is_ancestor(parent, u); });
    }

    /// Takes the best move until none gains, and returns the score.
    double climb() {
        while (true) {
            rescore();
            find_ancestors();
            double most = least_gain_, total = 0;
            Variable parent = -1, child = -1;
            bool reverses = false;
            const auto offer = [&](double gain, Variable u, Variable v, bool is_reversal) {
                if (gain > most) most = gain, parent = u, child = v, reverses = is_reversal;
            };
            for (Variable v = 0; v < n_; ++v) {
                const Family& family = *families_[v];
                total += family.score;
                for (const Variable u : family.promising) {
                    if (family.gains[u] <= most) break;
                    if (!is_ancestor(v, u) && !is_barred(u, v)) offer(family.gains[u], u, v, false);
                }
                for (const Variable u : family.parents) {
                    offer(family.gains[u], u, v, false);
                    const double gain = family.gains[u] + families_[u]->gains[v];
                    if (gain > most && !has_longer_path(u, v) && !is_barred(v, u)) offer(gain, u, v, true);
                }
            }
            if (parent < 0) return total;
            toggle(parent, child);
            if (reverses) toggle(child, parent);
        }
    }

    /// Reverses the arc if that makes no cycle and is allowed, and otherwise removes it.
    void turn(Variable parent, Variable child) {
        if (!may_remove(parent, child)) return;
        toggle(parent, child);
        barred_.emplace_back(parent, child);
        find_ancestors();
        if (may_add(child, parent) && !is_ancestor(parent, child)) toggle(child, parent);
    }

    /// Along a short walk from `v`, makes each variable a root, a leaf or isolated.
    void upset(Variable v) {
        for (Index steps = 1 + random_.below(1 + random_.below(8)); steps > 0; --steps) {
            std::vector<Variable> around = parents_[v];
            const Index n_parents = length(around), kind = random_.below(3);
            for (Variable u = 0; u < n_; ++u) {
                if (holds(parents_[u], v)) around.push_back(u);
            }
            if (around.empty()) return;
            for (Index k = 0; k < length(around); ++k) {
                const auto [parent, child] =
                    k < n_parents ? std::pair(around[k], v) : std::pair(v, around[k]);
                if (kind == 2) {
                    if (may_remove(parent, child)) toggle(parent, child);
                } else if ((kind == 0) == (k < n_parents)) {
                    turn(parent, child);
                }
            }
            v = around[random_.below(length(around))];
        }
    }

    FamilyScores& scores_;
    const SearchOptions& options_;
    Context& context_;
    RandomStream random_;
    Variable n_;
    Index n_words_;
    double least_gain_;  // above rounding
    std::vector<VariableSet> parents_;
    std::vector<std::shared_ptr<const Family>> families_;
    std::vector<std::pair<Variable, Variable>> barred_;  // the arcs that a restart turned
    std::vector<std::uint64_t> ancestors_;               // a row of bits for each variable
};

}  // namespace

std::vector<VariableSet> search_structure(FamilyScores& scores, const SearchOptions& options,
                                          Context& context) {
    return Search(scores, options, context).run();
}

}  // namespace statblitz::graphical
