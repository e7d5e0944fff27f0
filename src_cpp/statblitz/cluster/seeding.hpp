// Ways to choose points by the D^2 law: in proportion to weight times squared distance to those chosen so
// far. Each returns distinct row numbers, and starts with a draw in proportion to weight.
//
// A seeding reaches the points only through `Masses`, so that it chooses the same rows on a GPU.
#pragma once

#include <cstdint>

#include "statblitz/cluster/points.hpp"

namespace statblitz::cluster {

/// Each point's weight times its squared distance to the nearest row that was added; at first, its weight.
class Masses {
public:
    virtual ~Masses() = default;

    virtual Index size() const = 0;
    /// The rows at which the running sum passes these shares of the total; none if that is 0.
    virtual std::vector<Index> rows_at(std::span<const double> shares) = 0;
    virtual void add(std::span<const Index> rows) = 0;
};

/// For the seedings that follow the law exactly.
class ExactMasses : public virtual Masses {
public:
    virtual double total() = 0;
    /// The rows whose mass exceeds their own threshold.
    virtual std::vector<Index> rows_above(std::span<const double> thresholds) = 0;
    /// Adds the candidate that lowers the total most, and returns it. Do not mix with add().
    virtual Index add_best(std::span<const Index> candidates) = 0;
};

/// For the seeding that judges candidates on a sample. It asks for shares in increasing order.
template <Real T>
class SampledMasses : public virtual Masses {
public:
    /// Some rows, by their numbers within `points`, and their squared distances in its units.
    struct View {
        Points<T>& points;
        std::vector<Index> rows;
        std::vector<double> closest;
    };
    /// It holds until the next call.
    virtual View view(std::span<const Index> rows) = 0;
};

template <Real T>
std::unique_ptr<ExactMasses> exact_masses(Points<T>& points, Context& context);

/// k-means++: k rows, each the best of `trials` draws. If fewer are distinct, copies make up the number.
std::vector<Index> kmeans_plusplus(ExactMasses& masses, Index k, Index trials, std::uint64_t seed);

/// k-means#: `draws` draws in each of `rounds` rounds, less the repeats.
std::vector<Index> kmeans_sharp(ExactMasses& masses, Index rounds, Index draws, std::uint64_t seed);

/// The candidates of k-means||: each round takes every point independently, `expected` of them on average.
/// Rounds go on, one draw at a time, until there are k rows or all points coincide with one.
std::vector<Index> kmeans_parallel(ExactMasses& masses, Index k, Index rounds, double expected,
                                   std::uint64_t seed);

struct Seeds {
    std::vector<Index> rows;
    Buffer<Label> labels;  // each point's nearest centre
};

struct SeedingEffort {
    Index trials = 6;          // candidates for each centre
    Index sample = 24;         // draws that judge them, for each of the k centres
    Index larger_sample = 48;  // the same where a candidate gains from only a few rows
    Index least_sample = 1024;
};

/// Greedy k-means++ for large k, which takes many rows in a round and judges them on a sample. Its costs are
/// those of the exact form, but its law is not. The masses already know `given` of the k centres.
template <Real T>
std::vector<Index> batched_plusplus(SampledMasses<T>& masses, Index k, Index given, SeedingEffort effort,
                                    std::uint64_t seed, Context& context);

/// The same for points in memory. The centres in `start`, if any, are the first of the k.
template <Real T>
Seeds batched_plusplus(Points<T>& points, Index k, MatrixView<const T> start, SeedingEffort effort,
                       std::uint64_t seed, Context& context);

/// Adds the first of the n points that are not among `rows`, until there are k.
void pad_with_copies(std::vector<Index>& rows, Index n, Index k);

}  // namespace statblitz::cluster
