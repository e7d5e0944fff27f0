// The labels that a causal tree separates: each row's influence on its node's slopes of y on w.
#pragma once

#include <memory>

#include "statblitz/causal/causal_forest.hpp"
#include "statblitz/forest/rules.hpp"

namespace statblitz::causal {

/// A row's weight multiplies its label and leaves the tree's own weights whole, which keeps the fastest
/// search.
std::unique_ptr<forest::Relabeller> make_gradient_relabeller(const CentredSample& sample, Index min_arm_rows);

}  // namespace statblitz::causal
