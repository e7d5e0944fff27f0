#include "statblitz/simd/forest.hpp"

#include "statblitz/simd/kernels/vector.hpp"

#if defined(__AVX512F__)
#include <immintrin.h>
#endif

namespace statblitz::simd {
namespace {

using Ints = Vec<std::int32_t>;
using Floats = Vec<float>;
using Words = Vec<std::uint64_t>;
constexpr int width = lanes<float>;
constexpr int half = lanes<double>;

template <class T, int N = lanes<T>, class Combine>
inline T fold(Vec<T, N> value, Combine combine) {
    if constexpr (N == 2) {
        return combine(value[0], value[1]);
    } else {
        Vec<T, N / 2> halves[2];
        __builtin_memcpy(halves, &value, sizeof value);
        return fold<T, N / 2>(combine(halves[0], halves[1]), combine);
    }
}
constexpr auto smaller = [](auto a, auto b) { return min(a, b); };
constexpr auto larger = [](auto a, auto b) { return max(a, b); };

TargetSummary summarise(const double* weights, const double* targets, Index n) {
    const double origin = targets[0];  // so that a large offset costs no digits
    double weight = 0, sum = 0, least = origin, most = origin;
    Index i = 0;
    if (n >= half) {
        Vec<double> weight_lanes = {}, sum_of = {}, low = broadcast(origin), high = low;
        for (; i + half <= n; i += half) {
            const Vec<double> w = load(weights + i), y = load(targets + i);
            weight_lanes += w;
            sum_of += w * (y - origin);
            low = min(low, y);
            high = max(high, y);
        }
        weight = sum_lanes<double>(weight_lanes);
        sum = sum_lanes<double>(sum_of);
        least = fold<double>(low, smaller);
        most = fold<double>(high, larger);
    }
    for (; i < n; ++i) {
        weight += weights[i];
        sum += weights[i] * (targets[i] - origin);
        least = min(least, targets[i]);
        most = max(most, targets[i]);
    }
    return {weight, origin + sum / weight, least, most};
}

PackedSums pack_rows(const double* weights, const double* responses, Index n, double center, double scale,
                     PackedSums* packed) {
    // Adding 1.5 * 2^52 leaves a number's nearest integer in the low bits of the sum.
    constexpr double shift = 0x1.8p52;
    std::uint64_t total = 0;
    for (Index i = 0; i < n; ++i) {
        const double rounded = ((responses[i] - center) * scale + shift) - shift;
        const auto sum = __builtin_bit_cast(std::uint64_t, rounded* weights[i] + shift);
        const auto low = __builtin_bit_cast(std::uint64_t, weights[i] * 65536 + (shift + 1));
        const std::uint64_t word = sum << 32 | (low & 0xffffffff);
        packed[i] = static_cast<PackedSums>(word);
        total += word;
    }
    return static_cast<PackedSums>(total);
}

/// Scores one cut in each lane and remembers each lane's best.
class CutScorer {
public:
    CutScorer(const BinSearch& search, std::int32_t min_left_rows)
        : min_left_(min_left_rows),
          max_left_(static_cast<std::int32_t>(search.total & 0xffff) - search.min_rows),
          weight_(static_cast<float>(search.total >> 16 & 0xffff)),
          mean_(static_cast<float>(search.total >> 32) / weight_),
          min_weight_(search.min_weight) {}

    /// `sums` and `sizes` are the high and low halves of the left side's PackedSums.
    template <bool BinsAscend>
    void offer(Ints sums, Ints sizes, Ints bins) {
        const Ints rows = sizes & 0xffff;
        const Floats left = __builtin_convertvector(sizes >> 16 & 0xffff, Floats), right = weight_ - left;
        const Floats excess = __builtin_convertvector(sums, Floats) - mean_ * left;
        Floats score = excess * excess / max(left * right, broadcast(1.0f));
        score = min(rows - min_left_, max_left_ - rows) >= 0 ? score : broadcast(-1.0f);
        score = min(left, right) >= min_weight_ ? score : broadcast(-1.0f);
        if constexpr (!BinsAscend) bins_ = score == scores_ ? min(bins, bins_) : bins_;
        bins_ = score > scores_ ? bins : bins_;
        scores_ = max(score, scores_);
    }

    BinCut best() const {
        const float score = fold<float>(scores_, larger);
        return {score, fold<std::int32_t>(scores_ == score ? bins_ : Ints{} + bin_count, smaller), false,
                false};
    }

private:
    std::int32_t min_left_, max_left_;
    float weight_, mean_, min_weight_;
    Floats scores_ = broadcast(-1.0f);
    Ints bins_ = {};
};

// A histogram is stored as a transposed 16 x 16 square, so that running sums go down columns, across lanes.
inline unsigned cell_of(std::uint8_t code) {
    return static_cast<std::uint8_t>(code << 4 | code >> 4);
}

/// The best cut when the rows of `start` lie left of every bin.
inline BinCut scan(const BinSearch& search, const PackedSums* histogram, PackedSums start) {
    alignas(64) PackedSums before[16];
    for (int column = 0; column < 16; column += half) {
        Vec<PackedSums> total = {};
        for (int row = 0; row < 16; ++row) total += load(histogram + 16 * row + column);
        store(before + column, total);
    }
    CutScorer scorer(search, max(search.min_rows, static_cast<std::int32_t>(start & 0xffff) + 1));
    for (PackedSums& column : before) {
        const PackedSums total = column;
        column = start;
        start += total;
    }
    Ints first_bins = {};  // two vectors of PackedSums are interleaved into one of sums and one of sizes
    for (int lane = 0; lane < width; ++lane) first_bins[lane] = 16 * (lane / 2 + lane % 2 * half);
    for (int column = 0; column < 16; column += width) {
        Words a = Words(load(before + column)), b = Words(load(before + column + half));
        Ints bins = first_bins + 16 * column;
        for (int row = 0; row < 16; ++row, bins += 1) {
            a += Words(load(histogram + 16 * row + column));
            b += Words(load(histogram + 16 * row + column + half));
            scorer.offer<true>(Ints(a >> 32 | (b & 0xffffffff00000000)), Ints((a & 0xffffffff) | b << 32),
                               bins);
        }
    }
    return scorer.best();
}

template <int Features>
void fill(const BinSearch& search, const std::uint8_t* const* codes, PackedSums* histograms) {
    const std::uint8_t* columns[Features];
    for (int f = 0; f < Features; ++f) columns[f] = codes[f];
    const std::uint32_t* rows = search.rows;
    const PackedSums* packed = search.packed;
    const Index stride = search.row_stride, n = search.size;
    const auto add = [&](Index i) {
        const Index offset = rows[i] * stride;
        const PackedSums row = packed[i];
        for (int f = 0; f < Features; ++f) histograms[f * bin_count + cell_of(columns[f][offset])] += row;
    };
    Index i = 0;
    if (stride > 1 && n > 2048) {  // smaller nodes are in the cache, from their parents
        const std::uint8_t *first = columns[0], *last = first;
        for (const std::uint8_t* column : columns) {
            first = min(first, column);
            last = max(last, column);
        }
        for (; i + prefetch_distance < n; ++i) {
            __builtin_prefetch(first + rows[i + prefetch_distance] * stride);
            __builtin_prefetch(last + rows[i + prefetch_distance] * stride);
            add(i);
        }
    }
    for (; i < n; ++i) add(i);
}

void fill_bins(const BinSearch& search, const std::uint8_t* const* codes, int n_features) {
    constexpr decltype(&fill<1>) fills[search_batch] = {fill<1>, fill<2>, fill<3>, fill<4>, fill<5>,
                                                        fill<6>, fill<7>, fill<8>, fill<9>, fill<10>};
    fills[n_features - 1](search, codes, search.histograms);
}

BinCut search_histogram(const BinSearch& search, PackedSums* histogram) {
    BinCut cut = scan(search, histogram, 0);
    if (const PackedSums missing = histogram[missing_bin]) {
        histogram[missing_bin] = 0;
        BinCut other = scan(search, histogram, missing);
        other.missing_left = true;
        if (other.score > cut.score) cut = other;
        cut.saw_missing = true;
    }
#pragma GCC unroll 128
    for (int cell = 0; cell < bin_count; cell += half) store(histogram + cell, Vec<PackedSums>{});
    return cut;
}

constexpr int few_rows = 32;

/// With few rows, comparing every pair costs less than a pass over the bins. False if a value is missing.
bool search_pairs(const BinSearch& search, const std::uint8_t* codes, BinCut& cut) {
    const int n = static_cast<int>(search.size);
    alignas(64) std::int32_t bins[few_rows] = {};
    int highest = 0;
    for (int i = 0; i < n; ++i) {
        bins[i] = codes[search.rows[i] * search.row_stride];
        highest = max(highest, bins[i]);
    }
    if (highest == missing_bin) return false;
    CutScorer scorer(search, search.min_rows);
    for (int first = 0; first < n; first += width) {
        const Ints cuts = load(bins + first);  // a spare lane cuts after bin 0, which is as good a candidate
        Ints sums = {}, sizes = {};
        for (int i = 0; i < n; ++i) {
            sums = cuts >= bins[i] ? sums + static_cast<std::int32_t>(search.packed[i] >> 32) : sums;
            sizes =
                cuts >= bins[i] ? Ints(Vec<std::uint32_t>(sizes) + std::uint32_t(search.packed[i])) : sizes;
        }
        scorer.offer<false>(sums, sizes, cuts);
    }
    cut = scorer.best();
    return true;
}

void search_bins(const BinSearch& search, const std::uint8_t* const* codes, int n_features, BinCut* cuts) {
    if (search.size <= few_rows) {
        for (int f = 0; f < n_features; ++f) {
            if (search_pairs(search, codes[f], cuts[f])) continue;
            fill<1>(search, codes + f, search.histograms);
            cuts[f] = search_histogram(search, search.histograms);
        }
        return;
    }
    fill_bins(search, codes, n_features);
    for (int f = 0; f < n_features; ++f)
        cuts[f] = search_histogram(search, search.histograms + f * bin_count);
}

void partition(RowArrays from, const std::uint8_t* goes_left, Index n, Index n_left, RowArrays to) {
    Index left = 0, right = n_left;
#if defined(__AVX512F__)
    for (Index i = 0; i < n; i += 8) {
        const auto present =
            static_cast<__mmask8>(_bzhi_u32(0xff, static_cast<unsigned>(min<Index>(n - i, 8))));
        const __m128i flags = _mm_maskz_loadu_epi8(present, goes_left + i);
        const __m256i rows = _mm256_maskz_loadu_epi32(present, from.rows + i);
        const __m512d weights = _mm512_maskz_loadu_pd(present, from.weights + i);
        const __m512d targets = _mm512_maskz_loadu_pd(present, from.targets + i);
        const auto move = [&](__mmask8 chosen, Index& place) {
            const int count = __builtin_popcount(chosen);
            const auto filled = static_cast<__mmask8>((1u << count) - 1);
            _mm256_mask_storeu_epi32(to.rows + place, filled, _mm256_mask_compress_epi32(rows, chosen, rows));
            _mm512_mask_storeu_pd(to.weights + place, filled,
                                  _mm512_mask_compress_pd(weights, chosen, weights));
            _mm512_mask_storeu_pd(to.targets + place, filled,
                                  _mm512_mask_compress_pd(targets, chosen, targets));
            place += count;
        };
        const auto lefts = static_cast<__mmask8>(_mm_test_epi8_mask(flags, flags));
        move(lefts, left);
        move(present & ~lefts, right);
    }
#else
    for (Index i = 0; i < n; ++i) {
        const Index flag = goes_left[i], place = right + ((left - right) & -flag);
        to.rows[place] = from.rows[i];
        to.weights[place] = from.weights[i];
        to.targets[place] = from.targets[i];
        left += flag;
        right += 1 - flag;
    }
#endif
}

void sum_sides(const double* weights, const double* responses, const std::uint8_t* goes_left, Index n,
               double center, double scale, SideSums* sides) {
    Vec<double> sums[2][3] = {};
    const auto add = [&](Vec<double> weight, Vec<double> response, Vec<double> left) {
        const Vec<double> r = (response - center) * scale;
        const Vec<double> parts[2] = {weight - weight * left, weight * left};
        for (int side = 0; side < 2; ++side) {
            const Vec<double> w = parts[side], term = w * r;
            sums[side][0] += w;
            sums[side][1] += term;
            sums[side][2] += term * term;
        }
    };
    Words bytes;  // lane k picks the k-th byte of a word
    for (int k = 0; k < half; ++k) bytes[k] = std::uint64_t{1} << 8 * k;
    const auto flags_at = [&](Index first) {
        std::uint64_t word = 0;
        for (int k = 0; k < half; ++k) word |= std::uint64_t{goes_left[first + k]} << 8 * k;
        return (bytes & word) != 0 ? broadcast(1.0) : Vec<double>{};
    };
    Index i = 0;
    for (; i + half <= n; i += half) add(load(weights + i), load(responses + i), flags_at(i));
    if (n >= half) {  // the last vector again, without the weights already counted
        Vec<double> lane;
        for (int k = 0; k < half; ++k) lane[k] = k;
        const Index first = n - half;
        add(lane >= static_cast<double>(i - first) ? load(weights + first) : Vec<double>{},
            load(responses + first), flags_at(first));
    } else {
        for (; i < n; ++i)
            add(Vec<double>{weights[i]}, broadcast(responses[i]), broadcast(1.0 * goes_left[i]));
    }
    for (int side = 0; side < 2; ++side) {
        const auto total = [&](int k) { return sum_lanes<double>(sums[side][k]); };
        sides[side] = {total(0), total(1), total(2)};
    }
}

}  // namespace

STATBLITZ_DEFINE_KERNELS(ForestKernels, forest_kernels) = {summarise, pack_rows, search_bins,
                                                           fill_bins, partition, sum_sides};

}  // namespace statblitz::simd
