#include "statblitz/cluster/running_means.hpp"

#include <numeric>

#include "statblitz/cluster/partition.hpp"

namespace statblitz::cluster {

// Weights of unlike sizes would cancel, and a centre on the sphere does not tell its cluster's sum.
template <Real T>
RunningMeans<T>::RunningMeans(const Points<T>& points, Index k)
    : points_(points),
      pays_(!points.weights_from(0) && !points.on_sphere &&
            points.size() * points.cost() > std::max<Index>(20'000, 30 * k * points.dimension())),
      inexact_(k) {}

template <Real T>
std::vector<double> RunningMeans<T>::move(const Assignment<T>& assignment, MatrixView<T> centers, double tol,
                                          Context& context) {
    for (Index j = 0; j < centers.rows; ++j) inexact_[j] |= assignment.stale[j];
    if (std::vector<double> moves = follow(assignment, centers, tol); !moves.empty()) return moves;
    std::vector<double> moves = move_to_means<T>(points_, assignment.labels, inexact_, centers, context);
    std::ranges::fill(inexact_, false);
    if (!pays_) return moves;
    labels_.assign(assignment.labels.begin(), assignment.labels.end());
    exact_sizes_.assign(assignment.sizes.begin(), assignment.sizes.end());
    gained_.resize(centers.rows * centers.cols);
    lost_.assign(gained_.size(), 0);
    for (Index j = 0; j < centers.rows; ++j) {
        for (Index c = 0; c < centers.cols; ++c)
            gained_[j * centers.cols + c] = exact_sizes_[j] * (double(centers(j, c)) - points_.origin()[c]);
    }
    n_steps_ = 0;
    return moves;
}

template <Real T>
std::vector<double> RunningMeans<T>::follow(const Assignment<T>& assignment, MatrixView<T> centers,
                                            double tol) {
    const Index n = length(labels_), k = centers.rows, d = centers.cols;
    if (n == 0 || ++n_steps_ > 30 || tol == HUGE_VAL) return {};
    for (Index j = 0; j < k; ++j) {
        if (assignment.stale[j] && 2 * assignment.sizes[j] <= exact_sizes_[j] + 2) return {};
    }
    // One thread adds the movers, so they must be few.
    std::vector<Index> movers;
    for (Index first = 0; first < n; first += 16) {
        const Index last = std::min(n, first + 16);
        if (std::equal(&labels_[first], labels_.data() + last, &assignment.labels[first])) continue;
        for (Index i = first; i < last; ++i) {
            if (labels_[i] != assignment.labels[i]) movers.push_back(i);
        }
        if (length(movers) > n / 12 || length(movers) * points_.cost() > 1 << 22) return {};
    }
    points_.add_rows(movers, labels_.data(), lost_.data());
    points_.add_rows(movers, assignment.labels.data(), gained_.data());
    for (const Index i : movers) labels_[i] = assignment.labels[i];
    std::vector<double> moves(k), sum(d);
    Buffer<T> storage(k * d);
    const MatrixView<T> moved = storage.matrix(k, d);
    for (Index j = 0; j < k; ++j) {
        std::copy_n(centers.row(j), d, moved.row(j));
        if (!assignment.stale[j]) continue;
        for (Index c = 0; c < d; ++c) sum[c] = gained_[j * d + c] - lost_[j * d + c];
        moves[j] = move_center(points_, sum, assignment.sizes[j], moved.row(j));
    }
    if (!(std::accumulate(moves.begin(), moves.end(), 0.0) > tol)) return {};
    for (Index j = 0; j < k; ++j) std::copy_n(moved.row(j), d, centers.row(j));
    return moves;
}

template class RunningMeans<float>;
template class RunningMeans<double>;

}  // namespace statblitz::cluster
