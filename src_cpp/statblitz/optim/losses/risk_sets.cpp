// If every row is at risk from the start of its stratum, the sums are running ones. Otherwise they go through
// a segment tree, whose node i covers the nodes 2 i and 2 i + 1 and whose leaves are the times.
#include "statblitz/optim/losses/risk_sets.hpp"

#include "statblitz/core/error.hpp"

namespace statblitz::optim {
namespace {

template <class Visit>
void for_covering_nodes(Index begin, Index end, Index n_leaves, Visit visit) {
    for (begin += n_leaves, end += n_leaves; begin < end; begin /= 2, end /= 2) {
        if (begin % 2) visit(begin++);
        if (end % 2) visit(--end);
    }
}

}  // namespace

RiskSets::RiskSets(MatrixView<const double> y, std::span<const double> weights) : rows_(y.cols) {
    require(y.rows == 4, "expected starts, stops, events and strata");
    const auto counts = [&](Index i) { return weights.empty() || weights[i] > 0; };
    for (Index i = 0; i < y.cols; ++i) {
        require(y(0, i) < y(1, i) && y(3, i) == y(3, i), "row ", i, " does not end after it starts");
        if (counts(i) && y(2, i) != 0) times_.push_back({y(3, i), y(1, i)});
    }
    std::ranges::sort(times_, std::less());
    times_.erase(std::unique(times_.begin(), times_.end()), times_.end());
    const auto after = [&](Time time) {
        return std::upper_bound(times_.begin(), times_.end(), time) - times_.begin();
    };
    for (Index i = 0; i < y.cols; ++i) {
        if (!counts(i)) continue;
        const bool fails = y(2, i) != 0;
        const Row& row = rows_[i] = {after({y(3, i), y(0, i)}), after({y(3, i), y(1, i)}) - fails, fails};
        has_late_entries_ |= row.begin > 0 && times_[row.begin - 1].stratum == y(3, i);
    }
}

void RiskSets::sum_over_rows(const double* values, std::vector<double>& outliving,
                             std::vector<double>& failing) const {
    const Index n = length(times_);
    failing.assign(n, 0);
    outliving.assign(has_late_entries_ ? 2 * n : n, 0);
    for (Index i = 0; i < length(rows_); ++i) {
        const auto [begin, end, fails] = rows_[i];
        if (fails) failing[end] += values[i];
        if (has_late_entries_) {
            for_covering_nodes(begin, end, n, [&](Index node) { outliving[node] += values[i]; });
        } else if (begin < end) {
            outliving[end - 1] += values[i];
        }
    }
    if (has_late_entries_) {
        for (Index node = 2; node < 2 * n; ++node) outliving[node] += outliving[node / 2];
        outliving.erase(outliving.begin(), outliving.begin() + n);
        return;
    }
    for (Index t = n - 1; t > 0; --t) {
        if (times_[t - 1].stratum == times_[t].stratum) outliving[t - 1] += outliving[t];
    }
}

void RiskSets::sum_over_times(std::span<const double> outlived, std::span<const double> failed,
                              double* out) const {
    const Index n = length(times_);
    std::vector<double> sums(has_late_entries_ ? n : 0);
    sums.insert(sums.end(), outlived.begin(), outlived.end());
    if (has_late_entries_) {
        for (Index node = n - 1; node > 0; --node) sums[node] = sums[2 * node] + sums[2 * node + 1];
    } else {
        for (Index t = 1; t < n; ++t) {
            if (times_[t - 1].stratum == times_[t].stratum) sums[t] += sums[t - 1];
        }
    }
    for (Index i = 0; i < length(rows_); ++i) {
        const auto [begin, end, fails] = rows_[i];
        double sum = fails ? failed[end] : 0;
        if (has_late_entries_) {
            for_covering_nodes(begin, end, n, [&](Index node) { sum += sums[node]; });
        } else if (begin < end) {
            sum += sums[end - 1];
        }
        out[i] = sum;
    }
}

}  // namespace statblitz::optim
