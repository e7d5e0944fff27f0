// Ways to choose points by the D^2 law: in proportion to weight times squared distance to those chosen so
// far. Each returns distinct row numbers, and starts with a draw in proportion to weight.
#pragma once

#include <cstdint>

#include "statblitz/cluster/points.hpp"

namespace statblitz::cluster {

/// k-means++: k rows, each the best of `trials` draws. If fewer are distinct, copies make up the number.
template <Real T>
std::vector<Index> kmeans_plusplus(Points<T>& points, Index k, Index trials, std::uint64_t seed,
                                   Context& context);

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
/// those of the exact form, but its law is not. The centres in `start`, if any, are the first of the k.
template <Real T>
Seeds batched_plusplus(Points<T>& points, Index k, MatrixView<const T> start, SeedingEffort effort,
                       std::uint64_t seed, Context& context);

/// Adds the first of the n points that are not among `rows`, until there are k.
void pad_with_copies(std::vector<Index>& rows, Index n, Index k);

/// k-means#: `draws` draws in each of `rounds` rounds, less the repeats.
template <Real T>
std::vector<Index> kmeans_sharp(Points<T>& points, Index rounds, Index draws, std::uint64_t seed,
                                Context& context);

/// The candidates of k-means||: each round takes every point independently, `expected` of them on average.
/// Rounds go on, one draw at a time, until there are k rows or all points coincide with one.
template <Real T>
std::vector<Index> kmeans_parallel(Points<T>& points, Index k, Index rounds, double expected,
                                   std::uint64_t seed, Context& context);

}  // namespace statblitz::cluster
