// Kernels of the tree grower.
#pragma once

#include "statblitz/simd/dispatch.hpp"

namespace statblitz::simd {

constexpr int bin_count = 256;
constexpr int missing_bin = bin_count - 1;
/// The most features that one call of `search_bins` takes: their histograms fit the first-level cache.
constexpr int search_batch = 10;

/// How many rows ahead a pass over a large node fetches their bins.
constexpr Index prefetch_distance = 64;

/// One row, or a sum of rows, in a word: bits 0-15 count rows, bits 16-31 hold their whole-numbered weight
/// and bits 32-63 their weighted response in fixed point. One exact addition updates a histogram cell.
using PackedSums = std::int64_t;
constexpr double packed_weight_limit = 65535;

struct TargetSummary {
    double weight, mean, min, max;
};

/// Sums over one side of a split, of each row's weight w and centred response r.
struct SideSums {
    double weight = 0, sum = 0, squares = 0;  // of w, w r and (w r)^2
};

/// The rows of a node, as three parallel arrays.
struct RowArrays {
    std::uint32_t* rows;
    double* weights;
    double* targets;
};

struct BinSearch {
    const std::uint32_t* rows;
    const PackedSums* packed;
    Index size;
    Index row_stride;  // of the bin codes
    PackedSums total;
    std::int32_t min_rows;  // on each side
    float min_weight;
    PackedSums* histograms;  // search_batch x bin_count, zero before and after search_bins
};

struct BinCut {
    float
        score;  // (left sum - its share of the total)^2 / (left weight x right weight); -1 if no cut is valid
    int bin;    // the last one on the left
    bool saw_missing, missing_left;
};

struct ForestKernels {
    TargetSummary (*summarise)(const double* weights, const double* targets, Index n);
    /// Packs each row with the response (response - centre) * scale, rounded. Returns their sum.
    PackedSums (*pack_rows)(const double* weights, const double* responses, Index n, double center,
                            double scale, PackedSums* packed);
    /// The best cut of each feature; the code of row r is codes[feature][r * row_stride]. Ties go to the
    /// lowest bin.
    void (*search_bins)(const BinSearch& search, const std::uint8_t* const* codes, int n_features,
                        BinCut* cuts);
    /// Only adds the rows to `search.histograms`, which the caller must clear. Bin b has the cell 16 (b % 16)
    /// + b / 16.
    void (*fill_bins)(const BinSearch& search, const std::uint8_t* const* codes, int n_features);
    /// Copies the n_left rows flagged 1, and then those flagged 0, keeping their order.
    void (*partition)(RowArrays from, const std::uint8_t* goes_left, Index n, Index n_left, RowArrays to);
    /// Writes the sums of the rows flagged 0 and of those flagged 1, with r = (response - centre) * scale.
    void (*sum_sides)(const double* weights, const double* responses, const std::uint8_t* goes_left, Index n,
                      double center, double scale, SideSums* sides);
};

STATBLITZ_DECLARE_KERNELS(ForestKernels, forest_kernels)

}  // namespace statblitz::simd
