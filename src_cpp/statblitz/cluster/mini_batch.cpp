#include "statblitz/cluster/mini_batch.hpp"

#include "statblitz/cluster/groups.hpp"
#include "statblitz/cluster/partition.hpp"

namespace statblitz::cluster {
namespace {

/// Returns the squared movement.
template <Real T>
double reassign_idle_centers(const Points<T>& batch, MiniBatchState<T>& state, double ratio,
                             RandomStream& random) {
    const std::span<double> counts = state.counts;
    std::vector<Index> order(counts.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](Index j) { return counts[j]; });
    const double threshold = ratio * counts[order.back()];
    const Index idle =
        std::min<Index>({std::ranges::count_if(counts, [=](double count) { return count < threshold; }),
                         batch.size() / 2, length(counts) - 1});
    std::vector<Index> rows(idle ? batch.size() : 0);
    std::iota(rows.begin(), rows.end(), 0);
    double movement = 0;
    for (Index r = 0; r < idle; ++r) {
        std::swap(rows[r], rows[r + random.below(batch.size() - r)]);
        movement += move_to_point(batch, rows[r], state.centers.row(order[r]));
        counts[order[r]] = counts[order[idle]];  // so that it is not moved again at once
    }
    return movement;
}

}  // namespace

template <Real T>
MiniBatchStep mini_batch_step(Points<T>& batch, MiniBatchState<T>& state, double reassignment_ratio,
                              RandomStream& random, Context& context) {
    const Index n = batch.size(), k = state.centers.rows, d = state.centers.cols;
    state.since_reassignment += n;
    const bool reassigns = state.since_reassignment >= 10 * k || std::ranges::count(state.counts, 0.0) > 0;

    Buffer<Label> labels(n);
    const auto distances = assign<T>(batch, state.centers, labels, context);
    const Groups groups(n, k, [&](Index i) { return labels[i]; });
    std::vector<double> costs(k), moves(k);
    context.parallel_chunks(k, chunk_size(2 * d + n * batch.cost() / k, 1 << 16),
                            [&](Index begin, Index end, int) {
                                Buffer<double> sum(d);
                                const T* origin = batch.origin();
                                for (Index j = begin; j < end; ++j) {
                                    if (groups[j].empty()) continue;
                                    T* center = state.centers.row(j);
                                    double count = state.counts[j];
                                    // The centre stands for the rows that it has been given.
                                    constexpr Index only = 0;
                                    std::ranges::fill(sum, 0);
                                    simd::cluster_kernels().of<T>().add_rows(
                                        center, d, origin, &only, 1, nullptr, nullptr, &count, sum.data());
                                    batch.add_rows(groups[j], nullptr, sum.data());
                                    for (const Index i : groups[j]) {
                                        costs[j] += batch.weight(i) * distances->squared(i, j);
                                        count += batch.weight(i);
                                    }
                                    state.counts[j] = count;
                                    if (costs[j] != 0) moves[j] = move_center(batch, sum, count, center);
                                }
                            });
    MiniBatchStep step{std::accumulate(costs.begin(), costs.end(), 0.0),
                       std::accumulate(moves.begin(), moves.end(), 0.0)};
    if (reassigns) {
        state.since_reassignment = 0;
        step.movement += reassign_idle_centers(batch, state, reassignment_ratio, random);
    }
    return step;
}

template <Real T>
MiniBatchResult mini_batch_kmeans(const Points<T>& points, MiniBatchState<T>& state,
                                  const MiniBatchOptions& options, RandomStream& random, Context& context) {
    const Index n = points.size(), size = options.batch_size;
    require(size >= 1, "a batch must have a point");
    std::vector<double> cumulative;
    if (const double* weights = points.weights_from(0)) {
        std::partial_sum(weights, weights + n, std::back_inserter(cumulative));
    }
    const auto draw = [&]() -> Index {
        const double place = random.uniform();
        if (cumulative.empty()) return static_cast<Index>(place * static_cast<double>(n));
        return std::ranges::upper_bound(cumulative, place * cumulative.back()) - cumulative.begin();
    };
    const double smoothing = std::min(2.0 * static_cast<double>(size) / static_cast<double>(n + 1), 1.0);
    double least = std::numeric_limits<double>::infinity();
    MiniBatchResult result;
    std::vector<Index> rows(size);
    for (Index stalled = 0; result.n_steps < options.max_steps;) {
        context.checkpoint();
        context.advance();
        for (Index& i : rows) i = std::min(draw(), n - 1);
        const auto batch = points.select(rows, std::vector<double>(cumulative.empty() ? 0 : size, 1));
        const MiniBatchStep step =
            mini_batch_step(*batch, state, options.reassignment_ratio, random, context);
        const double cost = step.inertia / static_cast<double>(size);
        ++result.n_steps;
        // The first step's cost is that of the seeds, so the average starts at the second.
        result.mean_cost =
            result.n_steps <= 2 ? cost : result.mean_cost + smoothing * (cost - result.mean_cost);
        if (result.n_steps == 1) continue;
        stalled = result.mean_cost < least ? 0 : stalled + 1;
        least = std::min(least, result.mean_cost);
        if ((options.tol > 0 && step.movement <= options.tol) || stalled >= options.patience) break;
    }
    return result;
}

#define STATBLITZ_INSTANTIATE(T)                                                                             \
    template MiniBatchStep mini_batch_step(Points<T>&, MiniBatchState<T>&, double, RandomStream&, Context&); \
    template MiniBatchResult mini_batch_kmeans(const Points<T>&, MiniBatchState<T>&,                         \
                                               const MiniBatchOptions&, RandomStream&, Context&);
STATBLITZ_INSTANTIATE(float)
STATBLITZ_INSTANTIATE(double)

}  // namespace statblitz::cluster
