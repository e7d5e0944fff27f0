#include "statblitz/forest/bagging.hpp"

#include <cmath>
#include <numeric>

#include "statblitz/core/random.hpp"

namespace statblitz::forest {

Bagging::Bagging(Index n_rows, Index n_draws, std::span<const double> weights, std::span<const Index> groups,
                 double least_out)
    : n_rows_(n_rows), n_draws_(n_draws), weights_(weights), groups_(groups) {
    require(n_rows > 0 && n_rows < row_limit, "a forest takes fewer than 2**30 rows, got ", n_rows);
    require(n_draws >= 0 && (weights.empty() || length(weights) == n_rows) &&
                (groups.empty() || length(groups) == n_rows),
            "the weights or groups do not match the rows");
    // Ctrl-C cannot stop the drawing of a bag, so a stored one may be no larger than a fit allows.
    require(n_draws <= std::max<Index>(20'000'000, 10 * n_rows), "a bag has too many draws: ", n_draws);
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
    if (std::ranges::all_of(usable_, [&](Row row) { return weights[row] == weights[usable_[0]]; })) return;
    require(least_out >= 0 && least_out <= 0.5, "least_out must be a share of at most a half");
    std::vector<double> positive;
    for (const Row row : usable_) positive.push_back(weights[row]);
    const double total = std::accumulate(positive.begin(), positive.end(), 0.0);
    const auto missed = [&](double weight) {
        return std::exp(-static_cast<double>(n_draws) * weight / total);
    };
    // If bags are so large that even the lightest row is nearly always drawn, no row is withheld.
    const auto [lightest, heaviest] = std::ranges::minmax(positive);
    if (missed(heaviest) >= least_out || missed(lightest) < 1e-3) {
        aliases_ = build_aliases(std::move(positive));
        return;
    }
    for (const double weight : positive) {
        const double chance = missed(weight);
        withheld_.push_back(chance < least_out ? (least_out - chance) / (1 - chance) : 0);
    }
}

Bagging::Aliases Bagging::build_aliases(std::vector<double> weights) const {
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    Aliases aliases{std::move(weights), usable_};
    std::vector<double>& kept = aliases.kept;
    std::vector<Row> light, heavy;
    for (Row k = 0; k < usable_.size(); ++k) {
        kept[k] = kept[k] / total * static_cast<double>(usable_.size());
        (kept[k] < 1 ? light : heavy).push_back(k);
    }
    while (!light.empty() && !heavy.empty()) {
        const Row receiver = light.back(), donor = heavy.back();
        light.pop_back();
        aliases.rows[receiver] = usable_[donor];
        kept[donor] -= 1 - kept[receiver];
        if (kept[donor] >= 1) continue;
        heavy.pop_back();
        light.push_back(donor);
    }
    return aliases;
}

Bagging::Aliases Bagging::withhold(std::uint64_t seed) const {
    RandomStream random(seed, 3);
    std::vector<double> weights(usable_.size());
    do {
        for (Index k = 0; k < length(usable_); ++k) {
            const bool is_out = withheld_[k] > 0 && random.uniform() < withheld_[k];
            weights[k] = is_out ? 0 : weights_[usable_[k]] / (1 - withheld_[k]);
        }
    } while (std::ranges::max(weights) == 0);
    return build_aliases(std::move(weights));
}

void Bagging::draw_rows(const Aliases& aliases, std::uint64_t seed, std::span<double> counts) const {
    RandomStream random(seed, 0);
    const bool all_usable = length(usable_) == n_rows_;
    constexpr Index batch = 256;  // drawn before they are counted, so that the cache misses overlap
    Row drawn[batch];
    for (Index first = 0; first < n_draws_; first += batch) {
        const std::span rows(drawn, std::min(batch, n_draws_ - first));
        for (Row& row : rows) {
            const Index k = random.below(length(usable_));
            const bool stands = aliases.kept.empty() || random.uniform() < aliases.kept[k];
            row = !stands ? aliases.rows[k] : all_usable ? static_cast<Row>(k) : usable_[k];
            __builtin_prefetch(&counts[row]);
        }
        for (const Row row : rows) ++counts[row];
    }
}

void Bagging::count(std::uint64_t seed, std::span<double> counts) const {
    std::ranges::fill(counts, 0);
    if (n_draws_ == 0) {
        for (const Row row : usable_) counts[row] = 1;
    } else if (!groups_.empty()) {
        RandomStream random(seed, 0);
        std::vector<double> of_group(n_rows_);
        for (Index draw = 0; draw < n_draws_; ++draw)
            ++of_group[usable_groups_[random.below(length(usable_groups_))]];
        for (Index row = 0; row < n_rows_; ++row) counts[row] = of_group[groups_[row]];
    } else if (withheld_.empty()) {
        draw_rows(aliases_, seed, counts);
    } else {
        draw_rows(withhold(seed), seed, counts);
    }
}

void Bagging::weigh(std::uint64_t seed, std::span<double> weights) const {
    count(seed, weights);
    if (weights_.empty() || (n_draws_ > 0 && groups_.empty())) return;
    for (Index row = 0; row < n_rows_; ++row) weights[row] *= weights_[row];
}

}  // namespace statblitz::forest
