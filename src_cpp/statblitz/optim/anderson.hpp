#pragma once

#include "statblitz/core/array.hpp"

namespace statblitz::optim {

/// The number of steps between extrapolations.
constexpr Index anderson_depth = 5;

/// The weights, which sum to 1, of the shortest combination of the rows; empty if one of them is 0.
std::vector<double> anderson_weights(MatrixView<const double> steps);

/// The affine combination of the rows after the first whose combined step is shortest; empty if a step was 0.
/// `units` scale the coordinates in that length.
std::vector<double> anderson_point(MatrixView<const double> iterates, std::span<const double> units);

}  // namespace statblitz::optim
