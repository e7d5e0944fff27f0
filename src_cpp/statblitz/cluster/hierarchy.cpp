#include "statblitz/cluster/hierarchy.hpp"

#include <bit>
#include <queue>

#include "statblitz/cluster/balance.hpp"
#include "statblitz/cluster/groups.hpp"
#include "statblitz/cluster/lloyd.hpp"
#include "statblitz/cluster/partition.hpp"
#include "statblitz/cluster/sampling.hpp"
#include "statblitz/cluster/seeding.hpp"

namespace statblitz::cluster {
namespace {

constexpr Index most_parts = 128, most_balanced_parts = 16;
constexpr SeedingEffort quick_seeding = {.trials = 4, .sample = 8, .larger_sample = 8, .least_sample = 256};

/// How many parts a node of k centres has: about as many at each level, in as few levels as `most` allows.
Index branching(Index k, Index most) {
    if (k <= most) return k;
    const double levels = std::ceil(std::log(k) / std::log(most) - 1e-9);
    return std::lround(std::pow(k, 1 / levels));
}

/// A part's claim to centres, and the most that it can fill.
struct Claim {
    double size = 0;
    Index distinct = 0, rows = 0;
    Index far = 0;  // rows that need a centre each, besides the one that every part gets
};

/// Shares out k centres in proportion to the claims, by Sainte-Lague's rule. A part with rows gets at least
/// one.
std::vector<Index> apportion(std::span<const Claim> claims, Index k) {
    std::vector<Index> counts(claims.size());
    std::priority_queue<std::tuple<double, Index, Index>> queue;
    const auto give = [&](Index j) {
        const Index count = ++counts[j];
        double priority = claims[j].size / (static_cast<double>(count) + 0.5);
        if (count <= claims[j].far) priority = std::numeric_limits<double>::infinity();
        if (count >= claims[j].distinct) priority = 0;
        if (count < claims[j].rows) queue.emplace(priority, claims[j].rows - count, j);
        --k;
    };
    for (Index j = 0; j < length(claims); ++j) {
        if (claims[j].rows > 0) give(j);
    }
    while (k > 0) {
        const Index j = std::get<2>(queue.top());
        queue.pop();
        give(j);
    }
    return counts;
}

/// The inertia of each distinct row among `members`, together with its copies. Those lie at one distance, so
/// a row is compared with a few others at that distance alone.
template <Real T>
std::vector<double> distinct_costs(const Points<T>& points, std::span<const Index> members,
                                   const Buffer<double>& squared) {
    constexpr Index most_compared = 8;
    std::vector<std::pair<double, Index>> rows;
    for (const Index i : members) {
        // The last bits depend on the SIMD level.
        const auto bits = std::bit_cast<std::uint64_t>(squared[i] < 1e250 ? squared[i] : 1e250);
        rows.emplace_back(std::bit_cast<double>((bits + (1 << 21)) >> 22 << 22), i);
    }
    std::ranges::sort(rows);
    std::vector<double> costs;
    std::vector<Index> originals;
    for (Index r = 0, first = 0; r < length(rows); ++r) {
        const auto [distance, i] = rows[r];
        if (r > 0 && distance != rows[r - 1].first) first = length(costs);
        Index at = std::max(first, length(costs) - most_compared);
        while (at < length(costs) && !points.same_rows(originals[at], i)) ++at;
        if (at == length(costs)) {
            costs.push_back(0);
            originals.push_back(i);
        }
        costs[at] += distance * points.weight(i);
    }
    return costs;
}

/// A part claims centres by its inertia. But a row and its copies claim one at most, however
/// far away they are.
template <Real T>
std::vector<Claim> claims_by_inertia(const Points<T>& points, const Groups& parts, Index n_parts,
                                     const Buffer<double>& squared, Index k, Context& context) {
    std::vector<std::vector<double>> costs(n_parts);
    context.parallel_for(n_parts,
                         [&](Index j, int) { costs[j] = distinct_costs(points, parts[j], squared); });
    // The cost that earns one centre, such that the claims add up to k.
    double price = std::numeric_limits<double>::infinity();
    for (Index round = 0, capped = -1; round < 64; ++round) {
        context.checkpoint();
        double rest = 0;
        Index count = 0;
        for (const auto& part : costs) {
            for (const double cost : part) {
                count += cost >= price;
                rest += cost < price ? cost : 0;
            }
        }
        if (count == capped || count >= k || rest == 0) break;
        capped = count;
        price = rest / static_cast<double>(k - count);
    }
    // m centres divide an inertia by m^(2/d), so the best numbers grow as its power d / (d + 2).
    const double d = static_cast<double>(points.dimension());
    std::vector<Claim> claims;
    double plain = 0, powered = 0;
    for (Index j = 0; j < n_parts; ++j) {
        Claim claim{0, length(costs[j]), length(parts[j])};
        for (const double cost : costs[j]) {
            claim.size += cost < price ? cost / price : 0;
            claim.far += cost >= price;
        }
        plain += claim.size;
        powered += claim.size = std::pow(claim.size, d / (d + 2));
        claims.push_back(claim);
    }
    for (Claim& claim : claims) {
        claim.size = (powered > 0 ? claim.size * plain / powered : 0) + static_cast<double>(claim.far);
    }
    return claims;
}

template <Real T>
std::vector<Claim> claims_by_weight(const Points<T>& points, const Groups& parts, Index n_parts) {
    std::vector<Claim> claims;
    for (Index j = 0; j < n_parts; ++j) {
        claims.push_back({0, length(parts[j]), length(parts[j])});
        for (const Index i : parts[j]) claims[j].size += points.weight(i);
    }
    return claims;
}

template <Real T>
class Divider {
public:
    Divider(const HierarchyOptions& options, Context& context) : options_(options), context_(context) {}

    Buffer<Label> divide(Points<T>& points, MatrixView<T> centers, std::uint64_t seed) const {
        const Index k = centers.rows, d = centers.cols,
                    n_parts = branching(k, options_.balanced ? most_balanced_parts : most_parts);
        RandomStream random(seed);
        if (n_parts == k) return make_leaves(points, centers, random);

        Buffer<T> storage(n_parts * d);
        const MatrixView<T> tops = storage.matrix(n_parts, d);
        Shares shares(k, n_parts);
        const Index size = 4 * k + 128 * n_parts;  // of the sample that places the parts
        const Sample sample =
            points.size() > 2 * size
                ? draw_stratified(points.size(), size, random, [&](Index i) { return points.weight(i); })
                : Sample();
        Buffer<Label> labels;
        if (length(sample.rows) > n_parts) {
            fit(*points.select(sample.rows, {sample.counts.begin(), sample.counts.end()}), tops, shares,
                random);
            labels = label(points, tops, shares);
        } else {
            labels = fit(points, tops, shares, random);
            points.expect(Workload::one_pass, context_);
        }
        const Groups parts(points.size(), n_parts, [&](Index i) { return labels[i]; });
        if (length(parts[labels[0]]) == points.size()) return make_leaves(points, centers, random);

        const std::vector<Index> counts = apportion(
            options_.balanced
                ? claims_by_weight(points, parts, n_parts)
                : claims_by_inertia(points, parts, n_parts,
                                    squared_distances<T>(points, tops, labels, context_), k, context_),
            k);
        std::vector<Index> firsts(n_parts), order(n_parts);
        std::exclusive_scan(counts.begin(), counts.end(), firsts.begin(), Index{0});
        std::iota(order.begin(), order.end(), 0);
        const auto work = [&](Index j) { return counts[j] * length(parts[j]); };
        std::ranges::sort(order, std::greater(), work);
        const std::uint64_t base = random.bits();
        const auto divide_part = [&](Index j) {
            if (counts[j] == 0) return;
            const Buffer<Label> leaves =
                divide(*points.select(parts[j], {}, Origin::own), centers.block(firsts[j], 0, counts[j], d),
                       mix_bits(base + j));
            for (Index r = 0; r < leaves.size(); ++r)
                labels[parts[j][r]] = static_cast<Label>(firsts[j] + leaves[r]);
        };
        // A part that would keep the other threads waiting gets them all.
        Index large = 0;
        for (; large < n_parts && 2 * context_.n_threads() * length(parts[order[large]]) > points.size();
             ++large) {
            divide_part(order[large]);
        }
        context_.parallel_for(n_parts - large, [&](Index task, int) { divide_part(order[large + task]); });
        return labels;
    }

private:
    /// For a balanced division of k centres.
    struct Shares {
        std::vector<double> weights, prices;

        Shares(Index k, Index n_parts) : prices(n_parts) {
            for (Index j = 0; j < n_parts; ++j) {
                weights.push_back(static_cast<double>((k + j) / n_parts) / static_cast<double>(k));
            }
        }
    };

    Buffer<Label> make_leaves(Points<T>& points, MatrixView<T> centers, RandomStream& random) const {
        Shares shares(centers.rows, centers.rows);
        Buffer<Label> labels = fit(points, centers, shares, random);
        context_.advance(centers.rows);
        return labels;
    }

    Buffer<Label> label(Points<T>& points, MatrixView<const T> centers, Shares& shares) const {
        if (options_.balanced)
            return assign_balanced(points, centers, shares.weights, shares.prices, context_);
        Buffer<Label> labels(points.size());
        assign<T>(points, centers, labels, context_);
        return labels;
    }

    /// Seeds the centres and iterates.
    Buffer<Label> fit(Points<T>& points, MatrixView<T> centers, Shares& shares, RandomStream& random) const {
        Seeds seeds = batched_plusplus<T>(points, centers.rows, {}, quick_seeding, random.bits(), context_);
        for (Index j = 0; j < centers.rows; ++j) points.copy_row(seeds.rows[j], centers.row(j));
        Buffer<Label> labels = std::move(seeds.labels);
        const std::vector<char> all(centers.rows, true);
        if (!options_.balanced) {
            // The last iteration ends with its means: nothing needs the labels that would follow.
            const LloydOptions options{.max_iter = options_.max_iter - 1, .labels = labels, .is_inner = true};
            labels = lloyd(points, centers, options, context_).labels;
            move_to_means<T>(points, labels, all, centers, context_);
            return labels;
        }
        move_to_means<T>(points, labels, all, centers, context_);
        for (Index iteration = 0; iteration < options_.max_iter; ++iteration) {
            Buffer<Label> next = label(points, centers, shares);
            if (std::ranges::equal(next, labels)) break;
            labels = std::move(next);
            move_to_means<T>(points, labels, all, centers, context_);
        }
        return labels;
    }

    const HierarchyOptions& options_;
    Context& context_;
};

}  // namespace

template <Real T>
Buffer<Label> hierarchical_kmeans(Points<T>& points, MatrixView<T> centers, const HierarchyOptions& options,
                                  Context& context) {
    require(centers.rows >= 1 && centers.rows <= points.size() && options.max_iter >= 1, "cannot make ",
            centers.rows, " clusters of ", points.size(), " points in ", options.max_iter, " iterations");
    context.plan(centers.rows);
    return Divider<T>(options, context).divide(points, centers, options.seed);
}

template Buffer<Label> hierarchical_kmeans(Points<float>&, MatrixView<float>, const HierarchyOptions&,
                                           Context&);
template Buffer<Label> hierarchical_kmeans(Points<double>&, MatrixView<double>, const HierarchyOptions&,
                                           Context&);

}  // namespace statblitz::cluster
