#pragma once

#include "statblitz/core/context.hpp"

namespace statblitz::geometry {

/// For each query, the weights of sum 1 on its `neighbors` that rebuild it best, as in locally linear
/// embedding. The Gram matrix of their offsets gains `ridge` times its trace.
Buffer<double> mixture_weights(MatrixView<const double> points, MatrixView<const double> queries,
                               MatrixView<const Index> neighbors, double ridge, Context& context);

}  // namespace statblitz::geometry
