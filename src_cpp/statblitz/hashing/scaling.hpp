// A robust centre and scale for each numeric column, kept up as its values arrive.
#pragma once

#include "statblitz/hashing/layout.hpp"

namespace statblitz::hashing {

/// Winsorised moments of one column. It is all doubles, starts as zeros, and is part of the stored format.
/// An infinite count leaves the column's scaling as it is.
class ColumnSummary {
public:
    /// Returns whether it is time to `write` again.
    bool add(double value);
    /// With `keep_tails`, a tail that several values bear out is not clipped.
    void write(bool may_center, bool keep_tails, Index column, const Scaling& scaling);

    double mean() const { return origin_ + sum_ / count_; }
    double deviation() const;
    double count() const { return count_; }

private:
    static constexpr int n_distinct = 16, n_extremes = 4;

    void restart();

    double count_, zeros_, due_;
    double origin_, sum_, squares_;  // of the winsorised values, about the origin
    double low_, high_;              // where they are winsorised
    double least_reach_;             // of those limits from the mean
    double lows_[n_extremes], highs_[n_extremes];
    /// The first distinct values and their counts. An outlier among the first rows shows only beside later
    /// ones.
    double values_[n_distinct], counts_[n_distinct];
};

/// The weight that keeps a row of high leverage from undoing what the others taught. It depends on x alone,
/// so it biases nothing.
double leverage_weight(const Terms& terms);

/// For a solver that has all rows and an objective in their own units. It clips isolated outliers, and
/// centres the columns that lie far from 0 if an intercept cannot make up for that: those in pairs, or with
/// blanks.
void scale_minimally(const Layout& layout, const Rows& rows, std::span<const Index> active,
                     std::span<const Index> numeric, bool may_center, const Scaling& scaling,
                     Context& context);

}  // namespace statblitz::hashing
