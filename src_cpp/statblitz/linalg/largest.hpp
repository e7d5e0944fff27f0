#pragma once

#include "statblitz/core/array.hpp"

namespace statblitz::linalg {

/// The largest value, or 0 if none is positive. Several running maxima hide the latency of one.
inline double largest(std::span<const double> values) {
    double most[8] = {};
    Index i = 0;
    for (; i + 8 <= length(values); i += 8) {
        for (Index c = 0; c < 8; ++c) most[c] = std::max(most[c], values[i + c]);
    }
    for (; i < length(values); ++i) most[0] = std::max(most[0], values[i]);
    return std::ranges::max(most);
}

}  // namespace statblitz::linalg
