// Sculley's mini-batch k-means, with scikit-learn's rules for moving idle centres and for stopping.
#pragma once

#include "statblitz/cluster/points.hpp"
#include "statblitz/core/random.hpp"

namespace statblitz::cluster {

template <Real T>
struct MiniBatchState {
    MatrixView<T> centers;
    std::span<double> counts;      // the weight that each centre has been given
    Index since_reassignment = 0;  // rows
};

struct MiniBatchStep {
    double inertia;   // of the batch, before the centres moved
    double movement;  // the centres' total squared movement
};

/// Moves each centre to the mean of all that it has been given, this batch included. Now and then, a centre
/// whose count is below `reassignment_ratio` of the largest goes to a random point of the batch.
template <Real T>
MiniBatchStep mini_batch_step(Points<T>& batch, MiniBatchState<T>& state, double reassignment_ratio,
                              RandomStream& random, Context& context);

struct MiniBatchOptions {
    Index batch_size, max_steps;
    Index patience;  // the steps for which the smoothed inertia may fail to fall
    double tol;      // on a step's movement, unless 0
    double reassignment_ratio;
};

struct MiniBatchResult {
    Index n_steps = 0;
    double mean_cost = 0;  // the smoothed inertia of one row
};

/// Steps on batches that are drawn with replacement, in proportion to weight. Units are standardised.
template <Real T>
MiniBatchResult mini_batch_kmeans(const Points<T>& points, MiniBatchState<T>& state,
                                  const MiniBatchOptions& options, RandomStream& random, Context& context);

}  // namespace statblitz::cluster
