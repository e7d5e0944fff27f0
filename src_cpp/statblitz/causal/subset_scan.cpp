#include "statblitz/causal/subset_scan.hpp"

#include <numeric>

#include "statblitz/core/error.hpp"
#include "statblitz/core/random.hpp"

namespace statblitz::causal {
namespace {

/// size * KL(extreme / size, alpha), if more are extreme than expected.
double berk_jones(double extreme, double size, double alpha) {
    if (extreme <= alpha * size * (1 + 1e-12)) return 0;
    const double rest = size - extreme;
    return extreme * std::log(extreme / (alpha * size)) +
           (rest > 0 ? rest * std::log(rest / ((1 - alpha) * size)) : 0);
}

struct Subgroup {
    double score = 0, alpha = 0, extreme = 0;
    std::vector<std::uint8_t> chosen;
};

class Scanner {
public:
    Scanner(const ScanData& data, const ScanOptions& options, std::span<const Index> first_values, Index task,
            Context& context)
        : data_(data),
          options_(options),
          first_values_(first_values),
          context_(context),
          random_(options.seed, task),
          width_(length(options.alphas) + 1),
          counts_(data.profiles.rows * width_),
          misses_(data.profiles.rows) {
        std::vector<std::uint8_t> treated(data.treated.begin(), data.treated.end());
        for (Index cell = 0; cell < data.profiles.rows; ++cell) {
            const Index first = data.starts[cell], size = data.starts[cell + 1] - first;
            const auto labels = std::span(treated).subspan(first, size);
            if (task > 0) random_.shuffle(labels);
            count_extremes(data.outcomes.subspan(first, size), data.weights.subspan(first, size), labels,
                           &counts_[cell * width_]);
        }
    }

    Subgroup search() {
        Subgroup best{0, options_.alphas[0], 0, std::vector<std::uint8_t>(first_values_.back(), 1)};
        std::vector<Index> order(data_.profiles.cols);
        std::iota(order.begin(), order.end(), 0);
        for (Index restart = 0; restart < options_.n_restarts; ++restart) {
            start(restart == 0);
            random_.shuffle(std::span(order));
            for (Index step = 0, settled = 0; settled < length(order); ++step)
                settled = improve(order[step % length(order)]) ? 1 : settled + 1;
            if (current_.score > best.score * (1 + 1e-12)) best = current_;
        }
        return best;
    }

private:
    /// A treated outcome's p-value is uniform on a range: from the share of the controls below it to the
    /// share not above it, itself included. Adds the part of each range that lies in the tails of each level.
    void count_extremes(std::span<const double> outcomes, std::span<const double> weights,
                        std::span<const std::uint8_t> treated, double* counts) {
        const double own = std::reduce(weights.begin(), weights.end()) / length(weights);
        double places = own, below = 0;
        for (Index i = 0; i < length(weights); ++i) places += treated[i] ? 0 : weights[i];
        for (Index first = 0, last = 0; first < length(outcomes); first = last) {
            const double low = below / places;
            double n_treated = 0;
            do (treated[last] ? n_treated : below) += weights[last];
            while (++last < length(outcomes) && outcomes[last] == outcomes[first]);
            const double high = (below + own) / places, range = high - low;
            counts[width_ - 1] += n_treated;
            for (Index k = 0; n_treated > 0 && k + 1 < width_; ++k) {
                const double lower = options_.alphas[k] * options_.lower_share,
                             upper = options_.alphas[k] - lower;
                counts[k] +=
                    n_treated / range *
                    (std::clamp(lower - low, 0.0, range) + std::clamp(high - (1 - upper), 0.0, range));
            }
        }
    }

    bool excludes(Index cell, Index covariate) const {
        return !current_.chosen[first_values_[covariate] + data_.profiles(cell, covariate)];
    }

    /// Starts from everything, or from random subsets that hold a random cell.
    void start(bool whole) {
        current_.score = 0;
        current_.chosen.resize(first_values_.back());
        const double density = whole ? 1 : random_.uniform();
        for (std::uint8_t& chosen : current_.chosen) chosen = random_.uniform() < density;
        const Index anchor = random_.below(data_.profiles.rows), n_covariates = data_.profiles.cols;
        for (Index j = 0; j < n_covariates; ++j)
            current_.chosen[first_values_[j] + data_.profiles(anchor, j)] = 1;
        for (Index cell = 0; cell < data_.profiles.rows; ++cell) {
            misses_[cell] = 0;
            for (Index j = 0; j < n_covariates; ++j) misses_[cell] += excludes(cell, j);
        }
    }

    /// Finds the best subset of one covariate's values, the others held. At each level it is a prefix of the
    /// values in order of their share of extreme outcomes, which is the linear-time subset scanning property.
    bool improve(Index covariate) {
        context_.checkpoint();
        const Index n_values = first_values_[covariate + 1] - first_values_[covariate];
        totals_.assign(n_values * width_, 0);
        for (Index cell = 0; cell < data_.profiles.rows; ++cell) {
            if (misses_[cell] != excludes(cell, covariate)) continue;
            double* totals = &totals_[data_.profiles(cell, covariate) * width_];
            for (Index k = 0; k < width_; ++k) totals[k] += counts_[cell * width_ + k];
        }
        const auto size_of = [&](Index value) { return totals_[value * width_ + width_ - 1]; };
        winners_.clear();
        for (Index k = 0; k + 1 < width_; ++k) {
            const double alpha = options_.alphas[k];
            ranking_.clear();
            for (Index value = 0; value < n_values; ++value) {
                const double extreme = totals_[value * width_ + k];
                if (extreme > alpha * size_of(value)) ranking_.emplace_back(-extreme / size_of(value), value);
            }
            std::ranges::sort(ranking_);
            double extreme = 0, size = 0;
            Index n_best = 0;
            for (Index rank = 0; rank < length(ranking_); ++rank) {
                extreme += totals_[ranking_[rank].second * width_ + k];
                size += size_of(ranking_[rank].second);
                const double score = berk_jones(extreme, size, alpha);
                if (score <= current_.score * (1 + 1e-12)) continue;
                current_.score = score;
                current_.alpha = alpha;
                current_.extreme = extreme;
                n_best = rank + 1;
            }
            if (n_best > 0) winners_.assign(ranking_.begin(), ranking_.begin() + n_best);
        }
        if (winners_.empty()) return false;
        for (Index cell = 0; cell < data_.profiles.rows; ++cell) misses_[cell] -= excludes(cell, covariate);
        std::uint8_t* chosen = &current_.chosen[first_values_[covariate]];
        std::fill_n(chosen, n_values, 0);
        for (const auto& winner : winners_) chosen[winner.second] = 1;
        for (Index cell = 0; cell < data_.profiles.rows; ++cell) misses_[cell] += excludes(cell, covariate);
        return true;
    }

    const ScanData& data_;
    const ScanOptions& options_;
    std::span<const Index> first_values_;
    Context& context_;
    RandomStream random_;
    Index width_;
    std::vector<double> counts_,
        totals_;                        // by cell and by value: the extreme at each level, then the treated
    std::vector<std::int32_t> misses_;  // how many covariates exclude each cell
    std::vector<std::pair<double, Index>> ranking_, winners_;
    Subgroup current_;
};

}  // namespace

ScanResult scan_subsets(const ScanData& data, const ScanOptions& options, Context& context) {
    const Index n_cells = data.profiles.rows;
    require(n_cells > 0 && length(data.starts) == n_cells + 1 &&
                are_offsets(data.starts, length(data.outcomes)) &&
                data.treated.size() == data.outcomes.size() && data.weights.size() == data.outcomes.size() &&
                !options.alphas.empty(),
            "the cells do not match the rows");
    std::vector<Index> first_values{0};
    for (Index j = 0; j < data.profiles.cols; ++j) {
        Index largest = 0;
        for (Index cell = 0; cell < n_cells; ++cell) {
            require(data.profiles(cell, j) >= 0, "a covariate's value is out of range");
            largest = std::max<Index>(largest, data.profiles(cell, j));
        }
        first_values.push_back(first_values.back() + largest + 1);
    }
    ScanResult result;
    result.scores.resize(options.n_permutations + 1);
    context.plan(length(result.scores));
    context.parallel_for(length(result.scores), [&](Index task, int) {
        Subgroup best = Scanner(data, options, first_values, task, context).search();
        result.scores[task] = best.score;
        context.advance();
        if (task > 0) return;
        result.chosen = std::move(best.chosen);
        result.alpha = best.alpha;
        result.extreme = best.extreme;
    });
    return result;
}

}  // namespace statblitz::causal
