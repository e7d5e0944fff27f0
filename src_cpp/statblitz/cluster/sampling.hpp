#pragma once

#include "statblitz/core/array.hpp"
#include "statblitz/core/random.hpp"

namespace statblitz::cluster {

/// Distinct rows in increasing order, and how often each was drawn.
struct Sample {
    std::vector<Index> rows, counts;
};

/// One uniform draw from each of `size` equal parts of [0, 1).
inline std::vector<double> stratified_shares(Index size, RandomStream& random) {
    std::vector<double> shares(size);
    for (Index draw = 0; draw < size; ++draw) {
        shares[draw] = (static_cast<double>(draw) + random.uniform()) / static_cast<double>(size);
    }
    return shares;
}

/// The rows of 0 .. n - 1 at which the running sum of mass(i) passes these increasing shares of its total.
/// A row of twice the mass is found as two copies of it would be. There are none if there is no mass.
template <class Mass>
std::vector<Index> rows_at_shares(Index n, std::span<const double> shares, Mass mass) {
    double total = 0;
    Index last = -1;
    for (Index i = 0; i < n; ++i) {
        total += mass(i);
        if (mass(i) > 0) last = i;
    }
    std::vector<Index> rows;
    Index row = -1;
    double passed = 0;
    for (Index draw = 0; draw < length(shares) && last >= 0; ++draw) {
        while (passed <= shares[draw] * total && row < last) passed += mass(++row);
        rows.push_back(row);
    }
    return rows;
}

inline Sample counted(std::span<const Index> sorted_rows) {
    Sample sample;
    for (const Index row : sorted_rows) {
        if (sample.rows.empty() || sample.rows.back() != row) {
            sample.rows.push_back(row);
            sample.counts.push_back(0);
        }
        ++sample.counts.back();
    }
    return sample;
}

/// `size` draws from 0 .. n - 1 in proportion to mass(i), one from each of as many equal parts of the total.
template <class Mass>
Sample draw_stratified(Index n, Index size, RandomStream& random, Mass mass) {
    return counted(rows_at_shares(n, stratified_shares(size, random), mass));
}

}  // namespace statblitz::cluster
