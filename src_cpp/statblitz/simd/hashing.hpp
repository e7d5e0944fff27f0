// Kernels on the terms of one row of a hashed model.
#pragma once

#include "statblitz/simd/dispatch.hpp"

namespace statblitz::simd {

/// The kernels work on whole vectors: their arrays need room for this many elements past the stated length.
constexpr Index term_padding = 16;

enum class PairHash { murmur3, fnv1a, cantor };

/// The step of a weight is `rate` / (`beta` + `rate` `l2` + the root of its sum of squared gradients).
struct OnlineRule {
    bool ftrl;
    double rate, beta, l1, l2;
};

/// A row's terms, and room for what `forecast` hands to `update`.
struct OnlineRow {
    const std::uint32_t* slots;
    const double* values;
    Index n;
    double *weights, *roots, *steps;
    Index n_boosted = 0;  // this many leading terms take `boost` times the rule's step
    double boost = 1;
};

struct Forecast {
    double score;     // sum of weight * value
    double movement;  // sum of step * value^2: how far a unit gradient moves the score
};

struct HashingKernels {
    /// Pairs one feature with `n` others.
    void (*cross)(PairHash hash, std::uint32_t code, double value, const std::uint32_t* codes,
                  const double* values, Index n, std::uint32_t* pair_codes, double* products);
    /// Replaces each code, read as a signed h, by |h| mod size. If `flip`, negates the value where h < 0.
    void (*place)(std::uint32_t* codes, double* values, Index n, std::uint32_t size, bool flip);
    /// The position of each key, all below 2^31, in their stable order. Takes n^2 comparisons.
    void (*rank)(const std::uint32_t* keys, Index n, std::uint32_t* ranks);
    /// `state` has two numbers for each slot: the weight (FTRL: its linear term) and the squared gradients.
    Forecast (*forecast)(const OnlineRule& rule, const double* state, const OnlineRow& row);
    /// Steps against `gradient` * value, and prefetches the slots of the next row.
    void (*update)(const OnlineRule& rule, double* state, const OnlineRow& row, double gradient,
                   const std::uint32_t* next_slots, Index n_next);
    /// A table of many classes has n_classes + 1 numbers for each slot, and two slots to spare at its end.
    /// Sets the row's steps, and its weights to minus step * value. Returns the movement.
    double (*class_steps)(const OnlineRule& rule, const double* table, Index n_classes, const OnlineRow& row);
    /// Sums, for each class, factor * the slot's number moved towards zero by `threshold`.
    void (*sum_slots)(const double* table, Index n_classes, const std::uint32_t* slots, const double* factors,
                      Index n, double threshold, double* sums);
    /// Adds factor * `direction`, whose padding is zeros, to each slot; and prefetches the next row's.
    void (*add_to_slots)(double* table, Index n_classes, const std::uint32_t* slots, const double* factors,
                         Index n, const double* direction, const std::uint32_t* next_slots, Index n_next);
};

STATBLITZ_DECLARE_KERNELS(HashingKernels, hashing_kernels)

}  // namespace statblitz::simd
