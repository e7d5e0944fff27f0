// Which rows are at risk at each event of survival data.
#pragma once

#include "statblitz/core/array.hpp"

namespace statblitz::optim {

/// Numbers the distinct times of events by stratum and then by time, so that a row is at risk over one range
/// of them. Its sums only ever add terms, since a difference of two sums of exponentials may lose every
/// digit.
class RiskSets {
public:
    /// The rows of `y` are start, stop, event (0 or 1) and stratum. A row is at risk in (start, stop], unless
    /// its weight is 0. `weights` may be empty.
    RiskSets(MatrixView<const double> y, std::span<const double> weights);

    struct Time {
        double stratum, time;
        auto operator<=>(const Time&) const = default;
    };

    /// The row outlives the times from `begin` up to `end`. If it `fails`, that is at the time `end`.
    struct Row {
        Index begin = 0, end = 0;
        bool fails = false;
    };

    std::span<const Time> times() const { return times_; }
    std::span<const Row> rows() const { return rows_; }

    /// For each time, the sum of `values` over the rows that outlive it, and over those that fail at it.
    void sum_over_rows(const double* values, std::vector<double>& outliving,
                       std::vector<double>& failing) const;
    /// For each row, the sum of `outlived` over the times that it outlives, plus `failed` at that of its
    /// event.
    void sum_over_times(std::span<const double> outlived, std::span<const double> failed, double* out) const;

private:
    std::vector<Time> times_;
    std::vector<Row> rows_;
    bool has_late_entries_ = false;
};

}  // namespace statblitz::optim
