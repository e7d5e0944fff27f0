#pragma once

#include "statblitz/core/array.hpp"
#include "statblitz/core/random.hpp"

namespace statblitz::cluster {

/// Distinct rows in increasing order, and how often each was drawn.
struct Sample {
    std::vector<Index> rows, counts;
};

/// `size` draws from 0 .. n - 1 in proportion to mass(i), one from each of as many equal parts of the total.
/// A row of twice the mass is drawn as two copies of it would be. There are no draws if there is no mass.
template <class Mass>
Sample draw_stratified(Index n, Index size, RandomStream& random, Mass mass) {
    double total = 0;
    Index last = -1;
    for (Index i = 0; i < n; ++i) {
        total += mass(i);
        if (mass(i) > 0) last = i;
    }
    Sample sample;
    Index row = -1;
    double passed = 0;
    for (Index draw = 0; draw < size && last >= 0; ++draw) {
        const double target =
            (static_cast<double>(draw) + random.uniform()) / static_cast<double>(size) * total;
        while (passed <= target && row < last) passed += mass(++row);
        if (sample.rows.empty() || sample.rows.back() != row) {
            sample.rows.push_back(row);
            sample.counts.push_back(0);
        }
        ++sample.counts.back();
    }
    return sample;
}

}  // namespace statblitz::cluster
