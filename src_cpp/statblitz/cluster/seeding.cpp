#include "statblitz/cluster/seeding.hpp"

#include <numeric>

#include "statblitz/core/random.hpp"
#include "statblitz/simd/cluster.hpp"

namespace statblitz::cluster {
namespace {

/// The rows chosen so far, and each point's squared distance to the nearest of them.
template <Real T>
class Chosen {
public:
    Chosen(Points<T>& points, std::uint64_t seed, Context& context)
        : points_(points),
          context_(context),
          random_(seed),
          n_(points.size()),
          chunk_(points_per_task(points, 32, 512)),
          n_chunks_(ceil_div(n_, chunk_)),
          closest_(n_, std::numeric_limits<T>::max() / 0x1p60f),
          masses_(n_chunks_),
          scratch_(context.n_threads()) {
        points.expect(Workload::fills, context);
        for (Index c = 0; c < n_chunks_; ++c) masses_[c] = mass_of(c, &closest_[c * chunk_]);
    }
    ~Chosen() { points_.expect(Workload::one_pass, context_); }

    std::vector<Index> rows;

    /// The weighted sum of the squared distances.
    double cost() const { return std::accumulate(masses_.begin(), masses_.end(), 0.0); }

    /// Draws rows by the D^2 law, inverting its distribution function, so that a weight acts as repeats do.
    std::vector<Index> draw(Index count) {
        std::vector<double> cumulative(n_chunks_);
        std::partial_sum(masses_.begin(), masses_.end(), cumulative.begin());
        if (!(cumulative.back() > 0)) return {};
        std::vector<Index> drawn;
        while (length(drawn) < count) {
            context_.checkpoint();
            double rest = (1 - random_.uniform()) * cumulative.back();
            const Index c = std::ranges::lower_bound(cumulative, rest) - cumulative.begin();
            if (c > 0) rest -= cumulative[c - 1];
            if (deferred_) lower(c, *deferred_, 1, 0);
            Index row = c * chunk_;
            for (Index i = row; i < end_of(c); ++i) {
                const double mass = points_.weight(i) * closest_[i];
                if (mass > 0) row = i;
                if (mass > 0 && (rest -= mass) <= 0) break;
            }
            drawn.push_back(row);
        }
        return drawn;
    }

    /// Takes each row independently, with probability `expected` times its share of the cost.
    std::vector<Index> sample(double expected) {
        const double threshold = cost() / expected;
        std::vector<Index> taken;
        for (Index i = 0; i < n_; ++i) {
            if (random_.uniform() * threshold < points_.weight(i) * closest_[i]) taken.push_back(i);
        }
        return taken;
    }

    void add(std::vector<Index> added) {
        constexpr Index batch = 32;
        std::ranges::sort(added);
        added.erase(std::unique(added.begin(), added.end()), added.end());
        for (Index first = 0; first < length(added); first += batch) {
            const auto part = std::span(added).subspan(first, std::min(batch, length(added) - first));
            const auto distances = distances_to(part, centers_);
            for_chunks(length(part), [&](Index c, int worker) {
                lower(c, *distances, length(part), worker);
                masses_[c] = mass_of(c, &closest_[c * chunk_]);
            });
        }
        rows.insert(rows.end(), added.begin(), added.end());
    }

    /// Adds the candidate that lowers the cost most. One pass tries them all; the winner's distances are not
    /// stored but measured again by the next call, in the same pass as its candidates'. Do not mix with
    /// add().
    void add_best(std::vector<Index> candidates) {
        const Index trials = length(candidates), previous = !rows.empty();
        if (previous) candidates.insert(candidates.begin(), rows.back());
        const auto distances = distances_to(candidates, centers_);
        Buffer<double> masses(trials * n_chunks_);
        for_chunks(length(candidates), [&](Index c, int worker) {
            const MatrixView<T> tile = measure(c, *distances, length(candidates), worker);
            if (previous) keep_least(c, tile.row(0));
            for (Index t = 0; t < trials; ++t) masses[t * n_chunks_ + c] = mass_of(c, tile.row(previous + t));
        });
        Index best = 0;
        double least = std::numeric_limits<double>::infinity();
        for (Index t = 0; t < trials; ++t) {
            const double cost =
                std::accumulate(&masses[t * n_chunks_], masses.data() + (t + 1) * n_chunks_, 0.0);
            if (cost < least * (1 - 1e-12)) {  // so that rounding does not decide a tie
                least = cost;
                best = t;
            }
        }
        std::copy_n(&masses[best * n_chunks_], n_chunks_, masses_.begin());
        rows.push_back(candidates[previous + best]);
        deferred_ = distances_to({&rows.back(), 1}, deferred_center_);
    }

private:
    Index end_of(Index c) const { return std::min(n_, (c + 1) * chunk_); }

    /// Visits the chunks backwards every other time, so that a pass starts with what the cache still holds.
    template <class Body>
    void for_chunks(Index n_centers, Body body) {
        backwards_ = !backwards_;
        const Index group = chunk_size(chunk_ * (points_.cost() + 8) * n_centers, 1 << 20);
        context_.parallel_chunks(n_chunks_, group, [&](Index begin, Index end, int worker) {
            const Index shift = backwards_ ? n_chunks_ - end - begin : 0;
            for (Index c = begin; c < end; ++c) body(c + shift, worker);
        });
    }

    std::unique_ptr<Distances<T>> distances_to(std::span<const Index> sources, std::vector<T>& storage) {
        const Index d = points_.dimension();
        storage.resize(length(sources) * d);
        for (Index j = 0; j < length(sources); ++j) points_.copy_row(sources[j], &storage[j * d]);
        return points_.distances_to({storage.data(), length(sources), d}, Query::fill, context_);
    }

    MatrixView<T> measure(Index c, const Distances<T>& distances, Index m, int worker) {
        const Index stride = chunk_ + simd::max_panel_width;  // not a power of two, which caches map badly
        if (scratch_[worker].size() < m * stride) scratch_[worker] = Buffer<T>(m * stride);
        const MatrixView<T> tile = scratch_[worker].matrix(m, stride);
        distances.fill(c * chunk_, end_of(c), tile);
        return tile;
    }

    void keep_least(Index c, const T* distances) {
        T* closest = &closest_[c * chunk_];
        const Index count = end_of(c) - c * chunk_;
        for (Index i = 0; i < count; ++i) closest[i] = distances[i] < closest[i] ? distances[i] : closest[i];
    }

    void lower(Index c, const Distances<T>& distances, Index m, int worker) {
        const MatrixView<T> tile = measure(c, distances, m, worker);
        for (Index j = 0; j < m; ++j) keep_least(c, tile.row(j));
    }

    /// The cost of chunk c if a centre at these squared distances were added.
    double mass_of(Index c, const T* distances) const {
        const Index begin = c * chunk_;
        return simd::cluster_kernels().of<T>().sum_of_least(distances, &closest_[begin],
                                                            points_.weights_from(begin), end_of(c) - begin);
    }

    Points<T>& points_;
    Context& context_;
    RandomStream random_;
    Index n_, chunk_, n_chunks_;
    Buffer<T> closest_;  // starts equal and large, but small enough for any sum of it
    std::vector<double> masses_;
    std::vector<Buffer<T>> scratch_;
    std::vector<T> centers_, deferred_center_;
    std::unique_ptr<Distances<T>> deferred_;  // to the last row, which `closest_` does not yet include
    bool backwards_ = true;
};

}  // namespace

void pad_with_copies(std::vector<Index>& rows, Index n, Index k) {
    std::vector<bool> taken(n);
    for (const Index i : rows) taken[i] = true;
    for (Index i = 0; length(rows) < k; ++i) {
        if (!taken[i]) rows.push_back(i);
    }
}

template <Real T>
std::vector<Index> kmeans_plusplus(Points<T>& points, Index k, Index trials, std::uint64_t seed,
                                   Context& context) {
    require(k >= 1 && k <= points.size() && trials >= 1, "cannot choose ", k, " of ", points.size(),
            " points");
    Chosen<T> chosen(points, seed, context);
    while (length(chosen.rows) < k && chosen.cost() > 0) {
        chosen.add_best(chosen.draw(chosen.rows.empty() ? 1 : trials));
    }
    pad_with_copies(chosen.rows, points.size(), k);
    return chosen.rows;
}

template <Real T>
std::vector<Index> kmeans_sharp(Points<T>& points, Index rounds, Index draws, std::uint64_t seed,
                                Context& context) {
    Chosen<T> chosen(points, seed, context);
    for (Index round = 0; round < rounds && chosen.cost() > 0; ++round) chosen.add(chosen.draw(draws));
    return chosen.rows;
}

template <Real T>
std::vector<Index> kmeans_parallel(Points<T>& points, Index k, Index rounds, double expected,
                                   std::uint64_t seed, Context& context) {
    Chosen<T> chosen(points, seed, context);
    chosen.add(chosen.draw(1));
    for (Index round = 0; round < rounds && chosen.cost() > 0; ++round) {
        context.checkpoint();
        chosen.add(chosen.sample(expected));
    }
    while (length(chosen.rows) < k && chosen.cost() > 0) chosen.add(chosen.draw(1));
    return chosen.rows;
}

#define STATBLITZ_INSTANTIATE(T)                                                                    \
    template std::vector<Index> kmeans_plusplus(Points<T>&, Index, Index, std::uint64_t, Context&); \
    template std::vector<Index> kmeans_sharp(Points<T>&, Index, Index, std::uint64_t, Context&);    \
    template std::vector<Index> kmeans_parallel(Points<T>&, Index, Index, double, std::uint64_t, Context&);
STATBLITZ_INSTANTIATE(float)
STATBLITZ_INSTANTIATE(double)

}  // namespace statblitz::cluster
