#include "statblitz/forest/bagging.hpp"

#include "statblitz/core/random.hpp"

namespace statblitz::forest {

Bagging::Bagging(Index n_rows, Index n_draws, std::span<const double> weights, std::span<const Index> groups)
    : n_rows_(n_rows), n_draws_(n_draws), weights_(weights), groups_(groups) {
    require(n_rows > 0 && n_rows < row_limit, "a forest takes fewer than 2**30 rows, got ", n_rows);
    require(n_draws >= 0 && (weights.empty() || length(weights) == n_rows) &&
                (groups.empty() || length(groups) == n_rows),
            "the weights or groups do not match the rows");
    std::vector<bool> seen(groups.size());
    for (Index row = 0; row < n_rows; ++row) {
        require(groups.empty() || (groups[row] >= 0 && groups[row] < n_rows), "a group is out of range");
        if (!weights.empty() && !(weights[row] > 0)) continue;
        usable_.push_back(static_cast<Row>(row));
        if (groups.empty() || seen[groups[row]]) continue;
        seen[groups[row]] = true;
        usable_groups_.push_back(static_cast<Row>(groups[row]));
    }
    require(!usable_.empty(), "no row has a positive weight");
    if (n_draws == 0 || weights.empty() || !groups.empty()) return;
    if (std::ranges::any_of(usable_, [&](Row row) { return weights[row] != weights[usable_[0]]; }))
        build_aliases();
}

void Bagging::build_aliases() {
    double total = 0;
    for (const Row row : usable_) total += weights_[row];
    std::vector<Row> light, heavy;
    aliases_ = usable_;
    for (Row k = 0; k < usable_.size(); ++k) {
        kept_.push_back(weights_[usable_[k]] / total * static_cast<double>(usable_.size()));
        (kept_[k] < 1 ? light : heavy).push_back(k);
    }
    while (!light.empty() && !heavy.empty()) {
        const Row receiver = light.back(), donor = heavy.back();
        light.pop_back();
        aliases_[receiver] = usable_[donor];
        kept_[donor] -= 1 - kept_[receiver];
        if (kept_[donor] >= 1) continue;
        heavy.pop_back();
        light.push_back(donor);
    }
}

void Bagging::count(std::uint64_t seed, std::span<double> counts) const {
    std::ranges::fill(counts, 0);
    RandomStream random(seed, 0);
    if (n_draws_ == 0) {
        for (const Row row : usable_) counts[row] = 1;
    } else if (!groups_.empty()) {
        std::vector<double> of_group(n_rows_);
        for (Index draw = 0; draw < n_draws_; ++draw)
            ++of_group[usable_groups_[random.below(length(usable_groups_))]];
        for (Index row = 0; row < n_rows_; ++row) counts[row] = of_group[groups_[row]];
    } else {
        const bool all_usable = length(usable_) == n_rows_;
        constexpr Index batch = 256;  // drawn before they are counted, so that the cache misses overlap
        Row drawn[batch];
        for (Index first = 0; first < n_draws_; first += batch) {
            const std::span rows(drawn, std::min(batch, n_draws_ - first));
            for (Row& row : rows) {
                const Index k = random.below(length(usable_));
                const bool stands = kept_.empty() || random.uniform() < kept_[k];
                row = !stands ? aliases_[k] : all_usable ? static_cast<Row>(k) : usable_[k];
                __builtin_prefetch(&counts[row]);
            }
            for (const Row row : rows) ++counts[row];
        }
    }
}

void Bagging::weigh(std::uint64_t seed, std::span<double> weights) const {
    count(seed, weights);
    if (weights_.empty() || (n_draws_ > 0 && groups_.empty())) return;
    for (Index row = 0; row < n_rows_; ++row) weights[row] *= weights_[row];
}

}  // namespace statblitz::forest
