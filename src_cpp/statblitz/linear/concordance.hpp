#pragma once

#include "statblitz/optim/losses/risk_sets.hpp"

namespace statblitz::linear {

/// Harrell's C: of the pairs of a failing row and one that outlives it, the weighted share in which the first
/// has the higher score. A tie in the scores counts half. NaN if there is no pair. `weights` may be empty.
double concordance(const optim::RiskSets& sets, std::span<const double> scores,
                   std::span<const double> weights);

}  // namespace statblitz::linear
