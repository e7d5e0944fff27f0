#pragma once

#include "statblitz/core/array.hpp"

namespace statblitz::optim {

/// The number of steps between extrapolations.
constexpr Index anderson_depth = 5;

/// The affine combination of the rows after the first whose combined step is shortest; empty if a step was 0.
/// `units` scale the coordinates in that length, or are empty.
std::vector<double> anderson_point(MatrixView<const double> iterates, std::span<const double> units = {});

}  // namespace statblitz::optim
