#include "statblitz/hashing/scaling.hpp"

#include <limits>

namespace statblitz::hashing {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
/// In scales, which are two standard deviations.
constexpr double reach = 4, full_weight_reach = 2;

/// Keeps the first of `extremes` in this order sorted. Returns whether `value` joined them.
template <std::size_t n, class Order>
bool insert(double (&extremes)[n], double seen, double value, Order before) {
    std::size_t k = seen < n ? static_cast<std::size_t>(std::max(seen, 0.0)) : n;
    if (k == n && !before(value, extremes[--k])) return false;
    for (; k > 0 && before(value, extremes[k - 1]); --k) extremes[k] = extremes[k - 1];
    extremes[k] = value;
    return true;
}

double median(std::vector<double> values) {
    std::ranges::sort(values);
    return values[(values.size() - 1) / 2];
}

}  // namespace

bool ColumnSummary::add(double value) {
    if (count_ == infinity) return false;
    bool changed = insert(lows_, count_, value, std::less());
    changed |= insert(highs_, count_, value, std::greater());
    ++count_;
    zeros_ += value == 0;
    if (counts_[n_distinct - 1] == 0) {
        int k = 0;
        while (counts_[k] != 0 && values_[k] != value) ++k;
        values_[k] = value;
        if (++counts_[k] == 1) {
            restart();
            return true;
        }
    }
    const double offset = std::min(std::max(value, low_), high_) - origin_;
    sum_ += offset;
    squares_ += offset * offset;
    return changed || count_ >= due_;
}

/// From the distinct values, winsorised by their own median and median distance from it.
void ColumnSummary::restart() {
    std::vector<double> values(values_, values_ + (std::ranges::find(counts_, 0.0) - counts_));
    if (values.size() <= 2) {  // which of two is the outlier, only their distances from 0 can say
        std::ranges::sort(values, {}, [](double x) { return std::abs(x); });
        origin_ = values[0];
        least_reach_ = 2 * reach * std::abs(values[0] != 0 ? values[0] : values.back());
    } else {
        origin_ = median(values);
        for (double& value : values) value = std::abs(value - origin_);
        least_reach_ = 2 * reach * median(values);
    }
    sum_ = squares_ = 0;
    for (int k = 0; k < length(values); ++k) {
        const bool is_common = counts_[k] > std::max(1.0, count_ / 50);
        const double offset =
            is_common ? values_[k] - origin_ : std::clamp(values_[k] - origin_, -least_reach_, least_reach_);
        sum_ += counts_[k] * offset;
        squares_ += counts_[k] * offset * offset;
    }
}

double ColumnSummary::deviation() const {
    return std::sqrt(std::max(0.0, squares_ - sum_ / count_ * sum_) / count_);
}

void ColumnSummary::write(bool may_center, bool keep_tails, Index column, const Scaling& scaling) {
    due_ = count_ * (1 + 1.0 / 64);
    // A column that is mostly zeros stays sparse, and its scale is that of the other values. Otherwise two
    // standard deviations put it on a par with a flag.
    const double filled = 1 - zeros_ / count_, share = std::clamp(4 * filled - 2, 0.0, 1.0);
    const double center = may_center ? share * mean() : 0;
    const double spread = std::hypot(deviation(), mean() - center);
    const double scale = filled > 0 ? spread * std::sqrt(4 * share + (1 - share) / filled) : 0;
    const double window = std::max(least_reach_, 2 * reach * deviation());
    low_ = mean() - window;
    high_ = mean() + window;
    scaling.centers[column] = center;
    scaling.scales[column] = scale;
    double below = full_weight_reach * scale, above = below;
    if (keep_tails) {
        const bool are_known = count_ >= 2 * n_extremes;
        below = std::max(reach * scale, are_known ? 2 * (center - lows_[n_extremes - 1]) : 0);
        above = std::max(reach * scale, are_known ? 2 * (highs_[n_extremes - 1] - center) : 0);
    }
    scaling.bounds[2 * column] = center - below;
    scaling.bounds[2 * column + 1] = center + above;
}

double leverage_weight(const Terms& terms) {
    double largest = full_weight_reach;
    for (Index j = 0; j < terms.size(); ++j) largest = std::max(largest, std::abs(terms.values()[j]));
    return full_weight_reach / largest * full_weight_reach / largest;
}

void scale_minimally(const Layout& layout, const Rows& rows, std::span<const Index> active,
                     std::span<const Index> numeric, bool may_center, const Scaling& scaling,
                     Context& context) {
    context.parallel_for(length(numeric), [&](Index k, int) {
        const Index j = numeric[k];
        ColumnSummary summary{};
        for (const Index i : active) {
            const double value = rows.values[rows.starts[i] + j];
            if (is_present(value) && summary.add(value)) summary.write(true, true, j, scaling);
        }
        if (summary.count() == 0) return;
        summary.write(true, true, j, scaling);
        const double center = scaling.centers[j];
        for (const int side : {0, 1}) {
            // Outliers lie beyond a fivefold gap in the tail.
            const double sign = 2 * side - 1;
            std::vector<double> tail = {reach * scaling.scales[j]};
            for (const Index i : active) {
                const double value = rows.values[rows.starts[i] + j];
                if (is_present(value) && sign * (value - center) > tail[0])
                    tail.push_back(sign * (value - center));
            }
            std::ranges::sort(tail);
            const auto gap = std::ranges::adjacent_find(tail, [](double a, double b) { return b > 5 * a; });
            scaling.bounds[2 * j + side] = center + sign * (gap == tail.end() ? infinity : *gap);
        }
        const double offset = std::abs(summary.mean()) / summary.deviation();
        const bool matters = ((layout.all_pairs || layout.has_partners(j)) && offset > 2) ||
                             (summary.count() < length(active) && offset > 0.5 && center == summary.mean());
        scaling.centers[j] = may_center && matters ? summary.mean() : 0;
        scaling.scales[j] = 1;
    });
}

}  // namespace statblitz::hashing
