// The factors that bring rows to unit length, for the cosine metric. They are the same at every SIMD level.
#pragma once

#include "statblitz/cluster/dense_rows.hpp"
#include "statblitz/core/sparse.hpp"

namespace statblitz::cluster {

/// One over the length of x, or 0 if x has no direction: if all its values are zero or subnormal in float64.
double inverse_length(std::span<const double> x);

Buffer<double> inverse_lengths(const DenseRows<double>& rows, Context& context);

template <Real T>
Buffer<double> inverse_lengths(const SparseView<T>& rows, Context& context);

}  // namespace statblitz::cluster
