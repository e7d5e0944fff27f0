// Greedy k-means++ makes a pass over the points for each centre. This makes one for each round, which at most
// doubles the centres. A round draws a sample by the D^2 law, takes candidates from it, and finds the
// sampled points that each candidate would take over. Under that law, a candidate's gain is the mean share of
// its squared distance that a point loses. The candidates of most gain become centres one by one, and each
// lowers the gains of the rest. Shares are integers, so no order of summing and no SIMD level changes a
// choice.
#include <queue>

#include "statblitz/cluster/groups.hpp"
#include "statblitz/cluster/partition.hpp"
#include "statblitz/cluster/sampling.hpp"
#include "statblitz/cluster/seeding.hpp"

namespace statblitz::cluster {
namespace {

constexpr double whole_share = 1 << 20;
constexpr double farthest = 1e250;       // a squared distance that any sum can hold
constexpr double least_remaining = 0.6;  // the share of the cost below which a round's sample is out of date
constexpr double few_gains = 1;          // in whole shares
constexpr Index early_sample = 64;       // draws for each centre so far, while that is the smaller sample

/// Also keeps each point's nearest centre, from which Lloyd's iterations can start.
template <Real T>
class LabelledMasses final : public SampledMasses<T> {
public:
    LabelledMasses(Points<T>& points, MatrixView<const T> start, Context& context)
        : labels(points.size(), 0), points_(points), context_(context) {
        if (start.rows == 0) return;
        assign<T>(points, start, labels, context);
        begin_with(start);
    }

    Buffer<Label> labels;

    Index size() const override { return points_.size(); }

    std::vector<Index> rows_at(std::span<const double> shares) override {
        if (count_ == 0) return rows_at_shares(size(), shares, [&](Index i) { return points_.weight(i); });
        return rows_at_shares(size(), shares, [&](Index i) {
            return points_.weight(i) * (closest_[i] < farthest ? closest_[i] : farthest);
        });
    }

    void add(std::span<const Index> added) override {
        Buffer<T> storage = gather_rows(points_, added);
        const MatrixView<const T> centers = storage.matrix(length(added), points_.dimension());
        if (count_ == 0) return begin_with(centers);
        const auto distances = points_.distances_to(centers, Query::within, context_);
        const Index n = size(), chunk = searches_per_task(points_, length(added), n);
        context_.parallel_chunks(n, chunk, [&](Index begin, Index end, int worker) {
            std::vector<Index> rows(end - begin);
            std::iota(rows.begin(), rows.end(), begin);
            std::vector<NearPair> pairs;
            distances->within(rows, &closest_[begin], pairs, worker);
            for (const NearPair& pair : pairs) {
                const Index i = begin + pair.position;
                const auto label = static_cast<Label>(count_ + pair.center);
                if (std::pair(pair.squared, label) < std::pair(closest_[i], labels[i])) {
                    closest_[i] = pair.squared;
                    labels[i] = label;
                }
            }
        });
        count_ += length(added);
    }

    typename SampledMasses<T>::View view(std::span<const Index> rows) override {
        std::vector<double> closest;
        for (const Index i : rows) closest.push_back(closest_[i]);
        return {points_, {rows.begin(), rows.end()}, std::move(closest)};
    }

private:
    void begin_with(MatrixView<const T> centers) {
        closest_ = squared_distances<T>(points_, centers, labels, context_);
        count_ = centers.rows;
    }

    Points<T>& points_;
    Context& context_;
    Index count_ = 0;         // of centres
    Buffer<double> closest_;  // each point's squared distance to the nearest centre
};

template <Real T>
class BatchedSeeding {
public:
    BatchedSeeding(SampledMasses<T>& masses, Index k, SeedingEffort effort, std::uint64_t seed,
                   Context& context)
        : masses_(masses), k_(k), effort_(effort), random_(seed), context_(context) {}

    std::vector<Index> run(Index given) {
        std::vector<Index> rows;
        if (given == 0) masses_.add(rows = masses_.rows_at(stratified_shares(1, random_)));
        const auto count = [&] { return given + length(rows); };
        for (Index last_added = count(); last_added > 0 && count() < k_;) {
            const Index have = count(), missing = k_ - have;
            // The last rounds are short, since a cluster that they miss stays without a centre.
            const Index wanted =
                std::min({have, 2 * last_added, missing, std::max<Index>(missing / 2, 2 + k_ / 64)});
            const Index size =
                std::max(effort_.least_sample,
                         std::min(early_sample * (have + wanted),
                                  (gains_are_few_ ? effort_.larger_sample : effort_.sample) * k_));
            const Sample sample = counted(masses_.rows_at(stratified_shares(size, random_)));
            if (sample.rows.empty()) break;  // every point is at a centre
            const std::vector<Index> added = choose(sample, size, wanted);
            if (!added.empty()) masses_.add(added);
            rows.insert(rows.end(), added.begin(), added.end());
            last_added = length(added);
        }
        pad_with_copies(rows, masses_.size(), k_ - given);
        return rows;
    }

private:
    /// What remains of a sampled point's squared distance if a candidate becomes a centre.
    struct Capture {
        std::int32_t position, candidate, share;
    };

    /// The positions of some of the sample's `size` draws, evenly spread, without the repeats.
    std::vector<Index> draw_candidates(const Sample& sample, Index size, Index draws) {
        std::vector<Index> candidates;
        Index position = 0, passed = sample.counts[0];
        for (Index c = 0; c < draws; ++c) {
            const Index first = c * size / draws,
                        draw = first + random_.below((c + 1) * size / draws - first);
            while (passed <= draw) passed += sample.counts[++position];
            if (candidates.empty() || candidates.back() != position) candidates.push_back(position);
        }
        return candidates;
    }

    std::vector<Capture> find_captures(const Sample& sample, std::span<const Index> positions) {
        const auto view = masses_.view(sample.rows);
        Points<T>& points = view.points;
        const std::vector<double>& limits = view.closest;
        const Index m = length(sample.rows), d = points.dimension();
        std::vector<Index> candidates;
        for (const Index position : positions) candidates.push_back(view.rows[position]);
        // A batch of dense candidates takes no more memory than half the centres will, or a few megabytes.
        const Index batch = std::max<Index>({k_ / 2, (1 << 19) / d, 1});
        std::vector<Capture> captures;
        for (Index first = 0; first < length(candidates); first += batch) {
            const auto part =
                std::span(candidates).subspan(first, std::min(batch, length(candidates) - first));
            Buffer<T> centers = gather_rows<T>(points, part);
            const auto distances =
                points.distances_to(centers.matrix(length(part), d), Query::within, context_);
            const Index chunk = searches_per_task(points, length(part), m);
            std::vector<std::vector<Capture>> found(ceil_div(m, chunk));
            context_.parallel_chunks(m, chunk, [&](Index begin, Index end, int worker) {
                std::vector<NearPair> pairs;
                distances->within(std::span(view.rows).subspan(begin, end - begin), &limits[begin], pairs,
                                  worker);
                for (const NearPair& pair : pairs) {
                    const Index position = begin + pair.position;
                    // The offset keeps the simple ratios of integer data off the edge between two shares.
                    const double share = pair.squared / limits[position] * whole_share + 0.3183;
                    found[begin / chunk].push_back({static_cast<std::int32_t>(position),
                                                    static_cast<std::int32_t>(first + pair.center),
                                                    static_cast<std::int32_t>(share)});
                }
            });
            for (const auto& some : found) captures.insert(captures.end(), some.begin(), some.end());
        }
        return captures;
    }

    /// At most `wanted` rows.
    std::vector<Index> choose(const Sample& sample, Index size, Index wanted) {
        const std::vector<Index> candidates =
            draw_candidates(sample, size, std::min(size, effort_.trials * wanted + 4));
        const std::vector<Capture> captures = find_captures(sample, candidates);
        const Groups captured(length(captures), length(candidates),
                              [&](Index e) { return captures[e].candidate; });
        std::vector<std::int32_t> shares(sample.rows.size(), static_cast<std::int32_t>(whole_share));
        const auto gain_of = [&](Index candidate) {
            Index gain = 0;
            for (const Index e : captured[candidate]) {
                const Capture& capture = captures[e];
                gain +=
                    sample.counts[capture.position] * std::max(0, shares[capture.position] - capture.share);
            }
            return gain;
        };
        // Gains only fall, so one that is still the largest after its own update is the largest of all.
        std::priority_queue<std::pair<Index, Index>> queue;
        for (Index c = 0; c < length(candidates); ++c) queue.emplace(gain_of(c), -c);
        std::vector<Index> chosen;
        double remaining = 1, last_gain = 0;
        while (length(chosen) < wanted && remaining > least_remaining && !queue.empty()) {
            const auto [known, minus_candidate] = queue.top();
            const Index candidate = -minus_candidate, gain = gain_of(candidate);
            queue.pop();
            if (gain == 0) continue;
            if (gain < known) {
                queue.emplace(gain, minus_candidate);
                continue;
            }
            for (const Index e : captured[candidate]) {
                shares[captures[e].position] = std::min(shares[captures[e].position], captures[e].share);
            }
            remaining -= static_cast<double>(gain) / whole_share / static_cast<double>(size);
            chosen.push_back(sample.rows[candidates[candidate]]);
            last_gain = static_cast<double>(gain) / whole_share;
        }
        // Apart from the candidate's own draw, a gain grows with the sample.
        const auto usual = static_cast<double>(effort_.sample * k_);
        gains_are_few_ = (last_gain - 1) * usual / static_cast<double>(size) < few_gains;
        return chosen;
    }

    SampledMasses<T>& masses_;
    Index k_;
    SeedingEffort effort_;
    bool gains_are_few_ = false;  // whether the usual sample is too small to rank the last round's candidates
    RandomStream random_;
    Context& context_;
};

}  // namespace

template <Real T>
std::vector<Index> batched_plusplus(SampledMasses<T>& masses, Index k, Index given, SeedingEffort effort,
                                    std::uint64_t seed, Context& context) {
    require(k >= 1 && k >= given && k <= masses.size() && k <= INT32_MAX / 64, "cannot choose ", k, " of ",
            masses.size(), " points");
    return BatchedSeeding<T>(masses, k, effort, seed, context).run(given);
}

template <Real T>
Seeds batched_plusplus(Points<T>& points, Index k, MatrixView<const T> start, SeedingEffort effort,
                       std::uint64_t seed, Context& context) {
    points.expect(Workload::searches, context);
    LabelledMasses<T> masses(points, start, context);
    std::vector<Index> rows = batched_plusplus<T>(masses, k, start.rows, effort, seed, context);
    return {std::move(rows), std::move(masses.labels)};
}

template std::vector<Index> batched_plusplus(SampledMasses<double>&, Index, Index, SeedingEffort,
                                             std::uint64_t, Context&);
template Seeds batched_plusplus(Points<float>&, Index, MatrixView<const float>, SeedingEffort, std::uint64_t,
                                Context&);
template Seeds batched_plusplus(Points<double>&, Index, MatrixView<const double>, SeedingEffort,
                                std::uint64_t, Context&);

}  // namespace statblitz::cluster
