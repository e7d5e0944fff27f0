#include "statblitz/cluster/seeding.hpp"

#include <numeric>

#include "statblitz/core/random.hpp"
#include "statblitz/simd/cluster.hpp"

namespace statblitz::cluster {
namespace {

template <Real T>
class PointMasses final : public ExactMasses {
public:
    PointMasses(Points<T>& points, Context& context)
        : points_(points),
          context_(context),
          n_(points.size()),
          chunk_(points_per_task(points, 32, 512)),
          n_chunks_(ceil_div(n_, chunk_)),
          closest_(n_, std::numeric_limits<T>::max() / 0x1p60f),
          masses_(n_chunks_),
          scratch_(context.n_threads()) {
        points.expect(Workload::fills, context);
        for (Index c = 0; c < n_chunks_; ++c) masses_[c] = mass_of(c, &closest_[c * chunk_]);
    }
    ~PointMasses() override { points_.expect(Workload::one_pass, context_); }

    Index size() const override { return n_; }
    double total() override { return std::accumulate(masses_.begin(), masses_.end(), 0.0); }

    std::vector<Index> rows_at(std::span<const double> shares) override {
        std::vector<double> cumulative(n_chunks_);
        std::partial_sum(masses_.begin(), masses_.end(), cumulative.begin());
        if (!(cumulative.back() > 0)) return {};
        std::vector<Index> drawn;
        for (const double share : shares) {
            context_.checkpoint();
            double rest = share * cumulative.back();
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

    std::vector<Index> rows_above(std::span<const double> thresholds) override {
        context_.checkpoint();
        std::vector<Index> taken;
        for (Index i = 0; i < n_; ++i) {
            if (thresholds[i] < points_.weight(i) * closest_[i]) taken.push_back(i);
        }
        return taken;
    }

    void add(std::span<const Index> added) override {
        constexpr Index batch = 32;
        for (Index first = 0; first < length(added); first += batch) {
            const auto part = added.subspan(first, std::min(batch, length(added) - first));
            const auto distances = distances_to(part, centers_);
            for_chunks(length(part), [&](Index c, int worker) {
                lower(c, *distances, length(part), worker);
                masses_[c] = mass_of(c, &closest_[c * chunk_]);
            });
        }
    }

    /// One pass tries all the candidates. The winner's distances are not stored but measured again by the
    /// next call, in the same pass as its candidates'.
    Index add_best(std::span<const Index> drawn) override {
        std::vector<Index> candidates(drawn.begin(), drawn.end());
        const Index trials = length(drawn), previous = deferred_ != nullptr;
        if (previous) candidates.insert(candidates.begin(), last_added_);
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
        last_added_ = drawn[best];
        deferred_ = distances_to({&last_added_, 1}, deferred_center_);
        return last_added_;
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
    Index n_, chunk_, n_chunks_, last_added_ = 0;
    Buffer<T> closest_;  // starts equal and large, but small enough for any sum of it
    std::vector<double> masses_;
    std::vector<Buffer<T>> scratch_;
    std::vector<T> centers_, deferred_center_;
    std::unique_ptr<Distances<T>> deferred_;  // to the last row, which `closest_` does not yet include
    bool backwards_ = true;
};

/// Draws by inverting the distribution function, so that a weight acts as repeats do.
std::vector<Index> draw(Masses& masses, Index count, RandomStream& random) {
    std::vector<double> shares(count);
    for (double& share : shares) share = 1 - random.uniform();
    return masses.rows_at(shares);
}

void add_distinct(Masses& masses, std::vector<Index> added, std::vector<Index>& rows) {
    std::ranges::sort(added);
    added.erase(std::unique(added.begin(), added.end()), added.end());
    if (!added.empty()) masses.add(added);
    rows.insert(rows.end(), added.begin(), added.end());
}

}  // namespace

template <Real T>
std::unique_ptr<ExactMasses> exact_masses(Points<T>& points, Context& context) {
    return std::make_unique<PointMasses<T>>(points, context);
}

template std::unique_ptr<ExactMasses> exact_masses(Points<float>&, Context&);
template std::unique_ptr<ExactMasses> exact_masses(Points<double>&, Context&);

void pad_with_copies(std::vector<Index>& rows, Index n, Index k) {
    std::vector<bool> taken(n);
    for (const Index i : rows) taken[i] = true;
    for (Index i = 0; length(rows) < k; ++i) {
        if (!taken[i]) rows.push_back(i);
    }
}

std::vector<Index> kmeans_plusplus(ExactMasses& masses, Index k, Index trials, std::uint64_t seed) {
    require(k >= 1 && k <= masses.size() && trials >= 1, "cannot choose ", k, " of ", masses.size(),
            " points");
    RandomStream random(seed);
    std::vector<Index> rows;
    while (length(rows) < k && masses.total() > 0) {
        rows.push_back(masses.add_best(draw(masses, rows.empty() ? 1 : trials, random)));
    }
    pad_with_copies(rows, masses.size(), k);
    return rows;
}

std::vector<Index> kmeans_sharp(ExactMasses& masses, Index rounds, Index draws, std::uint64_t seed) {
    RandomStream random(seed);
    std::vector<Index> rows;
    for (Index round = 0; round < rounds && masses.total() > 0; ++round) {
        add_distinct(masses, draw(masses, draws, random), rows);
    }
    return rows;
}

std::vector<Index> kmeans_parallel(ExactMasses& masses, Index k, Index rounds, double expected,
                                   std::uint64_t seed) {
    RandomStream random(seed);
    std::vector<Index> rows;
    add_distinct(masses, draw(masses, 1, random), rows);
    std::vector<double> thresholds(masses.size());
    for (Index round = 0; round < rounds && masses.total() > 0; ++round) {
        const double unit = masses.total() / expected;
        for (double& threshold : thresholds) threshold = random.uniform() * unit;
        add_distinct(masses, masses.rows_above(thresholds), rows);
    }
    while (length(rows) < k && masses.total() > 0) add_distinct(masses, draw(masses, 1, random), rows);
    return rows;
}

}  // namespace statblitz::cluster
