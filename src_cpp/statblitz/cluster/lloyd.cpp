#include "statblitz/cluster/lloyd.hpp"

#include <numeric>

#include "statblitz/cluster/assignment.hpp"
#include "statblitz/cluster/partition.hpp"
#include "statblitz/cluster/running_means.hpp"

namespace statblitz::cluster {
namespace {

/// Whether a full search costs so much more than one exact distance that leaving centres out pays.
template <Real T>
bool pruning_pays(const Points<T>& points, Index k) {
    return points.is_dense() && k >= 256 && k * (points.dimension() + 64) >= 100'000;
}

template <Real T>
Index count_occupied(const Assignment<T>& assignment) {
    return length(assignment.sizes) - std::ranges::count(assignment.sizes, 0);
}

template <Real T>
void fill_empty_clusters(Points<T>& points, MatrixView<const T> centers, Assignment<T>& assignment,
                         Context& context) {
    const Buffer<double> remoteness = squared_distances<T>(points, centers, assignment.labels, context);
    std::vector<Index> heap;
    for (Index i = 0; i < points.size(); ++i) {
        if (remoteness[i] > 0) heap.push_back(i);
    }
    const auto is_nearer = [&](Index a, Index b) {
        return std::pair(remoteness[a], b) < std::pair(remoteness[b], a);
    };
    std::ranges::make_heap(heap, is_nearer);
    std::vector<Label> empty;
    for (Label j = 0; j < centers.rows; ++j) {
        if (assignment.sizes[j] == 0) empty.push_back(j);
    }
    std::vector<Index> tied;  // the farthest points that remain, in order
    for (const Label j : empty) {
        context.checkpoint();
        while (!heap.empty() && (tied.empty() || remoteness[heap[0]] == remoteness[tied[0]])) {
            std::ranges::pop_heap(heap, is_nearer);
            tied.push_back(heap.back());
            heap.pop_back();
        }
        if (tied.empty()) return;  // every point is at its centre
        std::erase_if(tied, [&, farthest = tied[0]](Index i) {
            const bool is_copy = points.same_rows(i, farthest);
            if (is_copy) assignment.force(i, j);
            return is_copy;
        });
    }
}

}  // namespace

template <Real T>
LloydResult lloyd(Points<T>& points, MatrixView<T> centers, const LloydOptions& options, Context& context) {
    const Index k = centers.rows;
    if (options.max_iter > 0) points.expect(Workload::searches, context);
    const auto assignment = options.max_iter > 0 && pruning_pays(points, k)
                                ? assignment_by_pruning(points, k, options.labels, context)
                                : assignment_by_margins(points, k, options.labels, context);
    if (options.labels.empty()) assignment->update(centers, {});
    RunningMeans<T> means(points, k);
    const auto is_settled = [&] { return std::ranges::count(assignment->stale, false) == k; };
    LloydResult result;
    while (result.n_iter < options.max_iter) {
        ++result.n_iter;
        if (!options.is_inner) context.advance();
        if (count_occupied(*assignment) < k) fill_empty_clusters<T>(points, centers, *assignment, context);
        const bool was_settled = is_settled();
        const double last_movement = result.n_iter == options.max_iter ? HUGE_VAL : options.tol;
        std::vector<double> moves = means.move(*assignment, centers, last_movement, context);
        const double movement = std::accumulate(moves.begin(), moves.end(), 0.0);
        for (double& move : moves) move = std::sqrt(move);
        std::ranges::fill(assignment->stale, false);
        assignment->update(centers, moves);
        // Once no label changes, the centres only shed the rounding of the running sums.
        if (movement == 0 || (was_settled && is_settled()) ||
            (movement <= options.tol && count_occupied(*assignment) == k))
            break;
    }
    result.n_occupied = count_occupied(*assignment);
    result.labels = std::move(assignment->labels);
    if (!options.is_inner) result.inertia = inertia<T>(points, centers, result.labels, context);
    return result;
}

template <Real T>
double mean_variance(Points<T>& points, Context& context) {
    const Buffer<Label> labels(points.size(), 0);
    const char stale[] = {true};
    Buffer<T> storage(points.dimension(), 0);
    const MatrixView<T> mean = storage.matrix(1, points.dimension());
    move_to_means<T>(points, labels, stale, mean, context);
    const double* weights = points.weights_from(0);
    const double total =
        weights ? std::accumulate(weights, weights + points.size(), 0.0) : static_cast<double>(points.size());
    return inertia<T>(points, mean, labels, context) / total / static_cast<double>(points.dimension());
}

template LloydResult lloyd(Points<float>&, MatrixView<float>, const LloydOptions&, Context&);
template LloydResult lloyd(Points<double>&, MatrixView<double>, const LloydOptions&, Context&);
template double mean_variance(Points<float>&, Context&);
template double mean_variance(Points<double>&, Context&);

}  // namespace statblitz::cluster
