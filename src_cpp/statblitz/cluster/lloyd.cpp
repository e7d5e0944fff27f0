#include "statblitz/cluster/lloyd.hpp"

#include <numeric>

#include "statblitz/cluster/partition.hpp"
#include "statblitz/simd/cluster.hpp"

namespace statblitz::cluster {
namespace {

// Each point keeps its margin: a lower bound on how much nearer its centre is than any other (Hamerly's two
// bounds as one number). When the centres move, the margin shrinks by at most the drift: its own centre's
// movement plus the largest of the others'. The point is searched again only when its margin reaches 0.
template <Real T>
class Lloyd {
public:
    Lloyd(Points<T>& points, MatrixView<T> centers, Context& context)
        : points_(points),
          centers_(centers),
          context_(context),
          k_(centers.rows),
          labels_(points.size(), 0),
          margins_(points.size(), 0),
          drifts_(k_),
          sizes_(k_),
          stale_(k_, true),
          before_(k_ * centers.cols) {
        sizes_[0] = points.size();
    }

    /// Gives each point its nearest centre.
    void reassign() {
        struct ClusterChanges {
            std::vector<Index> sizes;
            std::vector<char> touched;
        };
        std::vector<ClusterChanges> worker_changes(context_.n_threads());
        const auto distances = points_.distances_to(centers_, Query::nearest, context_);
        const auto shrink_margins = simd::cluster_kernels().of<T>().shrink_margins;
        const Index n = points_.size();
        const Index chunk = points_per_task(points_, k_, std::clamp<Index>(round_up(n / 16, 32), 256, 4096));
        context_.parallel_chunks(n, chunk, [&](Index begin, Index end, int worker) {
            Buffer<Index> rows(end - begin);
            const Index count = shrink_margins(&margins_[begin], &labels_[begin], drifts_.data(), end - begin,
                                               begin, rows.data());
            const std::vector<Label> previous(&labels_[begin], labels_.data() + end);
            const std::span<const Index> searched(rows.data(), count);
            distances->nearest(searched, labels_.data(), margins_.data(), worker);
            ClusterChanges& changes = worker_changes[worker];
            changes.sizes.resize(k_);
            changes.touched.resize(k_);
            for (const Index i : searched) {
                const Label from = previous[i - begin], to = labels_[i];
                if (from == to) continue;
                --changes.sizes[from];
                ++changes.sizes[to];
                changes.touched[from] = changes.touched[to] = true;
            }
        });
        for (const ClusterChanges& changes : worker_changes) {
            for (Index j = 0; j < length(changes.sizes); ++j) {
                sizes_[j] += changes.sizes[j];
                stale_[j] |= changes.touched[j];
            }
        }
    }

    /// Moves the centres to their clusters' means and returns their total squared movement.
    double update() {
        const Index d = centers_.cols;
        if (n_occupied() < k_) fill_empty_clusters();
        for (Index j = 0; j < k_; ++j) {
            if (stale_[j]) std::ranges::copy(centers_.row_span(j), &before_[j * d]);
        }
        move_to_means<T>(points_, labels_, stale_, centers_, context_);

        const auto squared_distance = simd::pairwise_kernels().of<T>().squared_distance;
        std::vector<double> moves(k_);
        double total = 0, largest = 0, second = 0;
        for (Index j = 0; j < k_; ++j) {
            if (!stale_[j]) continue;
            const double squared = squared_distance(centers_.row(j), &before_[j * d], d, points_.scale());
            total += squared;
            moves[j] = std::sqrt(squared);
            second = std::max(second, std::min(largest, moves[j]));
            largest = std::max(largest, moves[j]);
        }
        for (Index j = 0; j < k_; ++j) {
            const double drift = moves[j] + (moves[j] == largest ? second : largest);
            drifts_[j] = static_cast<float>(drift * (1 + 1e-6) + 1e-35);
        }
        std::ranges::fill(stale_, false);
        return total;
    }

    Index n_occupied() const { return k_ - std::ranges::count(sizes_, 0); }
    Buffer<Label> take_labels() { return std::move(labels_); }

private:
    void fill_empty_clusters() {
        const Index n = points_.size();
        const auto distances = points_.distances_to(centers_, Query::squared, context_);
        Buffer<double> remoteness(n);
        context_.parallel_chunks(n, points_per_task(points_, 64), [&](Index begin, Index end, int) {
            for (Index i = begin; i < end; ++i) remoteness[i] = distances->squared(i, labels_[i]);
        });
        std::vector<Label> empty;
        for (Label j = 0; j < k_; ++j) {
            if (sizes_[j] == 0) empty.push_back(j);
        }
        for (const Label j : empty) {
            context_.checkpoint();
            const Index farthest = std::ranges::max_element(remoteness) - remoteness.begin();
            const double distance = remoteness[farthest];
            if (!(distance > 0)) return;  // every point is at its centre
            for (Index i = farthest; i < n; ++i) {
                if (remoteness[i] != distance || !points_.same_rows(i, farthest)) continue;
                stale_[labels_[i]] = stale_[j] = true;
                --sizes_[labels_[i]];
                ++sizes_[j];
                labels_[i] = j;
                remoteness[i] = margins_[i] = 0;
            }
        }
    }

    Points<T>& points_;
    MatrixView<T> centers_;
    Context& context_;
    Index k_;
    Buffer<Label> labels_;
    Buffer<float> margins_;
    std::vector<float> drifts_;
    std::vector<Index> sizes_;
    std::vector<char> stale_;  // whether a cluster has changed since its mean was taken
    Buffer<T> before_;
};

}  // namespace

template <Real T>
LloydResult lloyd(Points<T>& points, MatrixView<T> centers, const LloydOptions& options, Context& context) {
    Lloyd<T> state(points, centers, context);
    LloydResult result;
    state.reassign();
    while (result.n_iter < options.max_iter) {
        ++result.n_iter;
        context.advance();
        const double movement = state.update();
        state.reassign();
        if (movement == 0 || (movement <= options.tol && state.n_occupied() == centers.rows)) break;
    }
    result.n_occupied = state.n_occupied();
    result.labels = state.take_labels();
    result.inertia = inertia<T>(points, centers, result.labels, context);
    return result;
}

template <Real T>
double mean_variance(Points<T>& points, Context& context) {
    const Buffer<Label> labels(points.size(), 0);
    const char stale[] = {true};
    Buffer<T> storage(points.dimension());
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
