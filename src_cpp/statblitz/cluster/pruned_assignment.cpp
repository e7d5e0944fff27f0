// Each point keeps an upper bound u on the distance to its centre and a lower bound l on that to any other.
// Two rules then leave centres out of its search, and each iteration takes the one that leaves out more.
//
// - By movement, which works in any dimension: a centre that moved less than l - u cannot have become the
//   nearest. So the centres are ranked by how far they moved, and a point is searched against a leading part.
// - By neighbours, which works in few dimensions: nor can a centre that is over 2u away from the point's own.
#include "statblitz/cluster/assignment.hpp"
#include "statblitz/cluster/groups.hpp"

namespace statblitz::cluster {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr Index probed_clusters = 16;
constexpr Index measuring_cost = 32;  // of one distance in float64, in centres searched
constexpr double reach = 2.2;         // in units of u; what exceeds 2 becomes the next l - u

/// The centres from the one that moved most, and the parts of that list which a point can be searched
/// against.
struct Ranking {
    struct Tier {
        Index size;
        float move;  // the largest among the centres left out
    };
    std::vector<Label> order;
    std::vector<Tier> tiers;  // the first is empty, and the last has all the centres

    Ranking(Index k, std::span<const double> moves) : order(k) {
        std::iota(order.begin(), order.end(), 0);
        if (!moves.empty()) std::ranges::sort(order, std::greater(), [&](Label j) { return moves[j]; });
        const Index moved = length(moves) - std::ranges::count(moves, 0.0);
        const auto add = [&](Index size) {
            tiers.push_back({size, moves.empty() ? infinity : rounded_up(moves[order[size]])});
        };
        add(0);
        for (Index size = 16; size < moved && size < k * 3 / 4; size += std::min(size, k / 8)) add(size);
        if (moved > 0 && moved < k * 3 / 4) add(moved);
        tiers.push_back({k, 0});
    }

    Index last() const { return length(tiers) - 1; }

    std::span<const Label> centers(Index tier) const {
        return std::span(order).first(tier == last() ? 0 : tiers[tier].size);
    }

    /// The cheapest tier for a point whose l - u is `slack`. Only a full search renews the slack, so spending
    /// a share of it is charged as a share of one.
    Index choose(float slack) const {
        const float k = static_cast<float>(order.size()), price = k / (2 * slack);
        Index best = last();
        float least = k;
        for (Index t = 0; t < last() && static_cast<float>(tiers[t].size) < least; ++t) {
            const float cost = static_cast<float>(tiers[t].size) + price * tiers[t].move;
            if (tiers[t].move < slack && cost < least) {
                least = cost;
                best = t;
            }
        }
        return best;
    }
};

template <Real T>
class PrunedAssignment final : public Assignment<T> {
public:
    PrunedAssignment(Points<T>& points, Index k, std::span<const Label> start, Context& context)
        : Assignment<T>(points, k, start, context), bounds_(points.size(), Bounds{}) {}

private:
    using Assignment<T>::context_, Assignment<T>::labels, Assignment<T>::points_;

    struct Bounds {
        float upper = infinity, lower = 0;
        std::uint8_t tier = 0;
        bool is_tight = false;  // whether `upper` is the distance itself
    };

    /// What one iteration works with.
    struct Step {
        MatrixView<const T> centers;
        Distances<T>& distances;
        Ranking ranking;
    };

    void forget(Index i) override { bounds_[i] = {}; }

    void search(MatrixView<const T> centers, std::span<const double> moves) override {
        const auto distances = points_.distances_to(centers, Query::nearest, context_);
        const Step step{centers, *distances, Ranking(centers.rows, moves)};
        if (moves.empty()) {
            for (Bounds& bounds : bounds_) bounds.tier = static_cast<std::uint8_t>(step.ranking.last());
            return search_by_movement(step);
        }
        choose_tiers(step, moves);
        by_neighbors_ = search_by_neighbors(step);
        if (!by_neighbors_) search_by_movement(step);
    }

    void choose_tiers(const Step& step, std::span<const double> moves) {
        const Ranking& ranking = step.ranking;
        // A search of the neighbours renews the slack cheaply, so then all of it may be spent.
        const float largest = ranking.tiers[0].move, ample = by_neighbors_ ? largest : 2 * largest;
        context_.parallel_chunks(
            points_.size(), points_per_task(points_, 64), [&](Index begin, Index end, int) {
                std::vector<Index> loose;
                for (Index i = begin; i < end; ++i) {
                    Bounds& bounds = bounds_[i];
                    bounds.lower *= 1 - 0x1p-21f;  // outweighs the rounding of the differences below
                    if (const double move = moves[labels[i]]; move != 0) {
                        bounds.upper = rounded_up(bounds.upper + move);
                        bounds.is_tight = false;
                    }
                    if (!bounds.is_tight && !(bounds.lower - bounds.upper > ample)) loose.push_back(i);
                }
                for (Index r = 0; r < length(loose); ++r) {
                    const Index i = loose[r];
                    step.distances.prefetch(loose[std::min(r + 3, length(loose) - 1)]);
                    bounds_[i].upper = rounded_up(std::sqrt(step.distances.squared(i, labels[i])));
                    bounds_[i].is_tight = true;
                }
                for (Bounds& bounds : std::span(&bounds_[begin], end - begin)) {
                    const float slack = bounds.lower - bounds.upper;
                    const Index tier = !by_neighbors_    ? ranking.choose(slack)
                                       : slack > largest ? 0
                                                         : ranking.last();
                    bounds.tier = static_cast<std::uint8_t>(tier);
                    if (bounds.tier == 0) bounds.lower -= largest;
                }
            });
    }

    /// Searches `rows` against the centres in `among`. left_out(bounds) is a lower bound for the other
    /// centres, apart from the point's own, which need not be listed unless `has_own`.
    template <class LeftOut>
    void search_rows(const Step& step, std::span<const Index> rows, std::span<const Label> among,
                     bool has_own, LeftOut left_out, int worker) {
        Buffer<Nearest> found(length(rows));
        std::vector<double> limits;
        for (const Index i : rows) limits.push_back(std::pow(static_cast<double>(bounds_[i].upper), 2));
        step.distances.nearest(rows, among, limits.data(), found.data(), worker);
        for (Index r = 0; r < length(rows); ++r) {
            const Index i = rows[r];
            Bounds& bounds = bounds_[i];
            const float others = left_out(bounds);
            const Nearest best =
                has_own || found[r].label == labels[i] ? found[r] : with_own(step, i, found[r]);
            if (best.label != labels[i]) bounds = {};
            bounds.upper = std::min(bounds.upper, best.upper);
            bounds.lower = std::min(best.lower, others);
            this->relabel(i, best.label, worker);
        }
    }

    /// The nearer of point i's centre and a rival from a search that may have left that centre out.
    Nearest with_own(const Step& step, Index i, Nearest rival) const {
        if (rival.label < 0) return {labels[i], bounds_[i].upper, rival.lower};
        Measured measured;
        for (const Label j : {rival.label, labels[i]}) measured.see(j, step.distances.squared(i, j));
        Nearest best = measured.bounds();
        best.lower = std::min(best.lower, rival.lower);
        return best;
    }

    void search_by_movement(const Step& step) {
        const Ranking& ranking = step.ranking;
        const Groups groups(points_.size(), ranking.last(), [&](Index i) { return bounds_[i].tier - 1; });
        std::vector<std::pair<Index, std::span<const Index>>> tasks;
        for (Index tier = ranking.last(); tier > 0; --tier) {
            const auto rows = groups[tier - 1];
            const Index chunk = searches_per_task(points_, ranking.tiers[tier].size, length(groups.all()));
            for (Index first = 0; first < length(rows); first += chunk) {
                tasks.emplace_back(tier, rows.subspan(first, std::min(chunk, length(rows) - first)));
            }
        }
        context_.parallel_for(length(tasks), [&](Index task, int worker) {
            const Index tier = tasks[task].first;
            const bool is_full = tier == ranking.last();
            const auto left_out = [&](const Bounds& bounds) {
                return is_full ? infinity : bounds.lower - ranking.tiers[tier].move;
            };
            search_rows(step, tasks[task].second, ranking.centers(tier), is_full, left_out, worker);
        });
    }

    /// Does nothing and returns false if a few clusters show that searching by movement is cheaper.
    bool search_by_neighbors(const Step& step) {
        const Index k = step.centers.rows;
        const Groups groups(points_.size(), k, [&](Index i) { return bounds_[i].tier ? labels[i] : -1; });
        std::vector<Index> clusters;
        for (Index j = 0; j < k; ++j) {
            if (!groups[j].empty()) clusters.push_back(j);
        }
        const auto radius_of = [&](Index j) {
            float upper = 0;
            for (const Index i : groups[j]) upper = std::max(upper, bounds_[i].upper);
            return reach * upper + 1e-30;
        };
        const auto centers = dense_points(step.centers, points_.scaling(), {});

        // Some centres stand for all in the count of a cluster's neighbours.
        const auto between = centers->distances_to(step.centers, Query::squared, context_);
        const Index probes = std::min(probed_clusters, length(clusters)), stride = 1 + k / 128;
        Index saving = 0;
        for (Index p = 0; p < probes; ++p) {
            const Index j = clusters[p * length(clusters) / probes];
            const double radius = radius_of(j);
            Index neighbors = 1;
            for (Index other = p % stride; other < k; other += stride) {
                neighbors += stride * (other != j && !(between->squared(j, other) > radius * radius));
            }
            for (const Index i : groups[j]) saving += step.ranking.tiers[bounds_[i].tier].size;
            saving -=
                2 * k + neighbors * (round_up(length(groups[j]), simd::max_panel_width) + measuring_cost);
        }
        if (saving <= 0) return false;

        const auto finder = centers->distances_to(step.centers, Query::within, context_);
        const Index chunk = std::clamp<Index>(length(clusters) / (4 * context_.n_threads()), 1, 32);
        context_.parallel_chunks(length(clusters), chunk, [&](Index begin, Index end, int worker) {
            const auto part = std::span(clusters).subspan(begin, end - begin);
            std::vector<double> limits;
            for (const Index j : part) limits.push_back(std::pow(radius_of(j), 2));
            std::vector<NearPair> pairs;
            finder->within(part, limits.data(), pairs, worker);
            std::vector<std::vector<Label>> neighbors(part.size());
            for (const NearPair& pair : pairs) neighbors[pair.position].push_back(pair.center);
            for (Index p = 0; p < length(part); ++p) {
                const float radius = rounded_down(std::sqrt(limits[p]));
                const auto left_out = [=](const Bounds& bounds) { return radius - bounds.upper; };
                if (!std::isfinite(limits[p])) neighbors[p].clear();  // which stands for all
                const auto rows = groups[part[p]];
                for (Index first = 0; first < length(rows); first += 4096) {
                    context_.checkpoint();
                    search_rows(step, rows.subspan(first, std::min<Index>(4096, length(rows) - first)),
                                neighbors[p], true, left_out, worker);
                }
            }
        });
        return true;
    }

    Buffer<Bounds> bounds_;
    bool by_neighbors_ = false;  // in the last iteration
};

}  // namespace

template <Real T>
std::unique_ptr<Assignment<T>> assignment_by_pruning(Points<T>& points, Index k, std::span<const Label> start,
                                                     Context& context) {
    return std::make_unique<PrunedAssignment<T>>(points, k, start, context);
}

template std::unique_ptr<Assignment<float>> assignment_by_pruning(Points<float>&, Index,
                                                                  std::span<const Label>, Context&);
template std::unique_ptr<Assignment<double>> assignment_by_pruning(Points<double>&, Index,
                                                                   std::span<const Label>, Context&);

}  // namespace statblitz::cluster
