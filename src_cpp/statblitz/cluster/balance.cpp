// This is a transport problem, whose solution gives each point the centre of least squared distance plus
// price. An auction raises the prices of the clusters that are too full. The last few points, and points that
// no price can part, are then moved directly, the cheapest first.
#include "statblitz/cluster/balance.hpp"

#include <numeric>
#include <tuple>

namespace statblitz::cluster {
namespace {

constexpr Index auction_rounds = 24;
constexpr double tolerated_excess = 0.002;  // of the total weight

template <Real T>
class Balancer {
public:
    Balancer(Points<T>& points, MatrixView<const T> centers, std::span<const double> shares,
             std::span<double> prices, Context& context)
        : labels(points.size()),
          points_(points),
          shares_(shares),
          prices_(prices),
          context_(context),
          n_(points.size()),
          k_(centers.rows),
          costs_(n_ * k_),
          regrets_(n_),
          excess_(k_) {
        // Exact distances, rounded to floats, are the same at every SIMD level.
        const auto distances = points.distances_to(centers, Query::squared, context);
        context.parallel_chunks(n_, points_per_task(points, 16 * k_), [&](Index begin, Index end, int) {
            for (Index i = begin; i < end; ++i) {
                distances->prefetch(std::min(i + 1, end - 1));
                for (Index j = 0; j < k_; ++j) {
                    const double squared = distances->squared(i, j);
                    costs_[i * k_ + j] = static_cast<float>(squared < 1e30 ? squared : 1e30);
                }
            }
        });
        for (Index i = 0; i < n_; ++i) total_ += points.weight(i);
    }

    /// Gives each point its cheapest centre, and returns the share of the weight that is in excess.
    double assign() {
        context_.parallel_chunks(n_, 4096, [&](Index begin, Index end, int) {
            for (Index i = begin; i < end; ++i) {
                double least = cost(i, 0), second = std::numeric_limits<double>::max();
                Label label = 0;
                for (Label j = 1; j < k_; ++j) {
                    const double value = cost(i, j);
                    label = value < least ? j : label;
                    second = std::min(second, std::max(least, value));
                    least = std::min(least, value);
                }
                labels[i] = label;
                regrets_[i] = second - least;
            }
        });
        for (Index j = 0; j < k_; ++j) excess_[j] = -shares_[j] * total_;
        for (Index i = 0; i < n_; ++i) excess_[labels[i]] += points_.weight(i);
        double excess = 0;
        for (const double part : excess_) excess += std::max(part, 0.0);
        return excess / total_;
    }

    /// Raises each price just enough to shed the cluster's excess. Returns whether any rose.
    bool raise_prices() {
        std::vector<std::vector<std::pair<double, double>>> members(k_);  // minus the regret, and the weight
        for (Index i = 0; i < n_; ++i) {
            if (excess_[labels[i]] > 0) members[labels[i]].emplace_back(-regrets_[i], points_.weight(i));
        }
        bool rose = false;
        for (Index j = 0; j < k_; ++j) {
            context_.checkpoint();
            auto& heap = members[j];
            std::ranges::make_heap(heap);
            double shed = 0;  // the largest regret of a point that should leave
            for (double rest = excess_[j]; heap.size() > 1 && rest > heap[0].second / 2; heap.pop_back()) {
                rest -= heap[0].second;
                shed = -heap[0].first;
                std::ranges::pop_heap(heap);
            }
            if (shed == 0) continue;
            prices_[j] += std::min((shed - heap[0].first) / 2, 2 * shed);
            rose = true;
        }
        return rose;
    }

    /// Moves points from full clusters to others. Returns whether any moved.
    bool move_excess() {
        const auto helps = [&](Index i, Label to) {
            const double from = excess_[labels[i]];
            return from > 0 && excess_[to] < 0 && from - excess_[to] > points_.weight(i) * (1 + 1e-6);
        };
        std::vector<std::tuple<double, Index, Label>> offers;  // minus the regret and the point, and where to
        for (Index i = 0; i < n_; ++i) {
            Label best = -1;
            for (Label j = 0; j < k_ && excess_[labels[i]] > 0; ++j) {
                if (helps(i, j) && (best < 0 || cost(i, j) < cost(i, best))) best = j;
            }
            if (best >= 0) offers.emplace_back(cost(i, labels[i]) - cost(i, best), -i, best);
        }
        const bool any = !offers.empty();
        std::ranges::make_heap(offers);
        for (; !offers.empty(); offers.pop_back()) {
            if (offers.size() % 4096 == 0) context_.checkpoint();
            std::ranges::pop_heap(offers);
            const auto [regret, minus_row, to] = offers.back();
            const Index i = -minus_row;
            if (!helps(i, to)) continue;
            excess_[labels[i]] -= points_.weight(i);
            excess_[to] += points_.weight(i);
            labels[i] = to;
            // The offers to a full cluster are void, and their points may have better ones than those left.
            if (excess_[to] >= 0) break;
        }
        return any;
    }

    Buffer<Label> labels;

private:
    double cost(Index i, Label j) const { return costs_[i * k_ + j] + prices_[j]; }

    const Points<T>& points_;
    std::span<const double> shares_;
    std::span<double> prices_;
    Context& context_;
    Index n_, k_;
    Buffer<float> costs_;
    Buffer<double> regrets_;  // how much more the second cheapest centre costs
    std::vector<double> excess_;
    double total_ = 0;
};

}  // namespace

template <Real T>
Buffer<Label> assign_balanced(Points<T>& points, MatrixView<const T> centers, std::span<const double> shares,
                              std::span<double> prices, Context& context) {
    Balancer<T> balancer(points, centers, shares, prices, context);
    for (Index round = 0; balancer.assign() > tolerated_excess && round < auction_rounds; ++round) {
        if (!balancer.raise_prices()) break;
    }
    // Equal weights need a round for each cluster. Unequal ones could go on trading ever smaller points.
    for (Index round = 0; round < 8 * centers.rows && balancer.move_excess(); ++round) context.checkpoint();
    return std::move(balancer.labels);
}

template Buffer<Label> assign_balanced(Points<float>&, MatrixView<const float>, std::span<const double>,
                                       std::span<double>, Context&);
template Buffer<Label> assign_balanced(Points<double>&, MatrixView<const double>, std::span<const double>,
                                       std::span<double>, Context&);

}  // namespace statblitz::cluster
