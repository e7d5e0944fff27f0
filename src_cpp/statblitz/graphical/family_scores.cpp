#include "statblitz/graphical/family_scores.hpp"

#include <numeric>
#include <utility>

#include "statblitz/graphical/log_linear.hpp"

namespace statblitz::graphical {
namespace {

constexpr Index most_kept_values = Index{1} << 25;

/// For x > 0, by Stirling's series. std::lgamma writes a global, so threads cannot share it.
double log_gamma(double x) {
    double product = 1;
    for (; x < 16; x += 1) product *= x;
    const double y = 1 / (x * x);
    const double series = (1 / 12. - y * (1 / 360. - y * (1 / 1260. - y * (1 / 1680. - y / 1188.)))) / x;
    return (x - 0.5) * std::log(x) - x + 0.91893853320467274 + series -
           (product == 1 ? 0 : std::log(product));
}

}  // namespace

VariableSet toggled(VariableSet set, Variable v) {
    const auto place = std::ranges::lower_bound(set, v);
    place != set.end() && *place == v ? set.erase(place) : set.insert(place, v);
    return set;
}

/// F of a table of `size` cells is start() plus a term for each cell, which is 0 for an empty one.
class FamilyScores::CellTerms {
public:
    CellTerms(const FamilyScores& owner, double size)
        : owner_(owner), size_(size), prior_(owner.prior_size_ / size) {
        for (Index count = 1; count < n_known && prior_ > 0; ++count)
            known_[count] = known_[count - 1] + std::log(prior_ + (count - 1));
        if (prior_ > 0) base_ = log_gamma(prior_);
    }

    double start() const { return owner_.prior_size_ > 0 ? 0 : -std::log(owner_.n_samples()) / 2 * size_; }
    double operator()(Index count) const {
        if (owner_.prior_size_ == 0) return owner_.count_logs_[count];
        return count < n_known ? known_[count] : log_gamma(prior_ + count) - base_;
    }

private:
    static constexpr Index n_known = 32;
    const FamilyScores& owner_;
    double size_, prior_, base_ = 0, known_[n_known] = {};
};

FamilyScores::FamilyScores(std::vector<State> cardinalities, MatrixView<const State> codes, double prior_size)
    : cardinalities_(std::move(cardinalities)), codes_(codes), prior_size_(prior_size), count_logs_{0} {
    validate_codes(cardinalities_, codes);
    for (Index count = 1; count <= codes.cols; ++count) count_logs_.push_back(count * std::log(count));
    std::vector<State> firsts, commonest;
    for (Variable v = 0; v < n_variables(); ++v) {
        std::vector<Index> counts(cardinalities_[v]);
        for (const State state : codes.row_span(v)) ++counts[state];
        commonest.push_back(static_cast<State>(std::ranges::max_element(counts) - counts.begin()));
        firsts.push_back(static_cast<State>(variable_of_.size()));
        variable_of_.insert(variable_of_.end(), counts.size(), v);
    }
    for (Index i = 0; i < codes.cols; ++i) {
        for (Variable v = 0; v < n_variables(); ++v) {
            if (codes(v, i) != commonest[v]) rare_states_.items.push_back(firsts[v] + codes(v, i));
        }
        rare_states_.end_list();
    }
}

double FamilyScores::table_size(const VariableSet& set) const {
    double size = 1;
    for (const Variable v : set) size *= cardinalities_[v];
    return size;
}

std::pair<std::vector<std::uint64_t>, std::vector<Index>> FamilyScores::find_cells(
    const VariableSet& set) const {
    std::vector<std::uint64_t> cells(n_samples());
    Index n_cells = 1;
    for (const Variable v : set) {
        const State *states = codes_.row(v), count = cardinalities_[v];
        for (Index i = 0; i < length(cells); ++i) cells[i] = cells[i] * count + states[i];
        if ((n_cells *= count) <= 16 * n_samples()) continue;
        std::vector<std::uint64_t> seen = cells;
        std::ranges::sort(seen);
        seen.erase(std::unique(seen.begin(), seen.end()), seen.end());
        for (std::uint64_t& cell : cells) cell = std::ranges::lower_bound(seen, cell) - seen.begin();
        n_cells = length(seen);
    }
    std::vector<Index> counts(n_cells);
    for (const std::uint64_t cell : cells) ++counts[cell];
    return {std::move(cells), std::move(counts)};
}

double FamilyScores::total(const VariableSet& set) {
    if (const auto known = totals_.find(set); known != totals_.end()) return known->second;
    for (const Variable v : set) {
        if (const auto known = extensions_.find(toggled(set, v)); known != extensions_.end())
            return known->second[v];
    }
    const CellTerms term(*this, table_size(set));
    double sum = term.start();
    for (const Index count : find_cells(set).second) sum += term(count);
    return totals_[set] = sum;
}

double FamilyScores::score(Variable child, const VariableSet& parents) {
    const double joint = total(toggled(parents, child));
    return joint - total(parents);
}

std::vector<double> FamilyScores::extend(const VariableSet& set, Context& context) const {
    auto [cells, ends] = find_cells(set);
    std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), Index{0});
    std::vector<std::int32_t> order(n_samples()), counts(variable_of_.size()), others(n_variables());
    for (std::int32_t i = 0; i < n_samples(); ++i) order[ends[cells[i]]++] = i;

    std::map<State, CellTerms> by_cardinality;
    std::vector<const CellTerms*> terms;
    std::vector<double> sums;
    const double size = table_size(set);
    for (const State count : cardinalities_) {
        terms.push_back(&by_cardinality.try_emplace(count, *this, size * count).first->second);
        sums.push_back(terms.back()->start());
    }
    const auto collect = [&](std::int32_t state) {
        const std::int32_t count = std::exchange(counts[state], 0), v = variable_of_[state];
        sums[v] += (*terms[v])(count), others[v] += count;
    };
    Index begin = 0;
    for (const Index end : ends) {
        if (end == begin) continue;
        Index n_counted = 0;
        for (Index at = begin; at < end; ++at) {
            if (at % 4096 == 4095) context.checkpoint();
            for (const std::int32_t state : rare_states_[order[at]]) ++counts[state];
            n_counted += length(rare_states_[order[at]]);
        }
        if (n_counted < length(counts)) {
            for (Index at = begin; at < end; ++at) std::ranges::for_each(rare_states_[order[at]], collect);
        } else {
            for (std::int32_t state = 0; state < length(counts); ++state) collect(state);
        }
        for (Index v = 0; v < n_variables(); ++v)
            sums[v] += (*terms[v])(end - begin - std::exchange(others[v], 0));
        begin = end;
    }
    return sums;
}

void FamilyScores::prepare(std::vector<VariableSet> sets, Context& context) {
    if (length(extensions_) * n_variables() > most_kept_values) extensions_.clear();
    std::ranges::sort(sets);
    sets.erase(std::unique(sets.begin(), sets.end()), sets.end());
    std::erase_if(sets, [&](const VariableSet& set) { return extensions_.contains(set); });
    std::vector<std::vector<double>> found(sets.size());
    context.parallel_for(length(sets), [&](Index s, int) { found[s] = extend(sets[s], context); });
    for (Index s = 0; s < length(sets); ++s) extensions_[sets[s]] = std::move(found[s]);
}

}  // namespace statblitz::graphical
