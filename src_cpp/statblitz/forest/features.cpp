#include "statblitz/forest/features.hpp"

#include <array>
#include <cmath>
#include <limits>

#include "statblitz/core/random.hpp"
#include "statblitz/forest/sorting.hpp"
#include "statblitz/simd/forest.hpp"

namespace statblitz::forest {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr Index quantile_sample = 1 << 14;
constexpr Index block_rows = 256;
/// Up to this many features, the codes of a row lie together: a small node then touches few cache lines.
constexpr Index narrow_table = 128;

/// Bin b holds the values in (cuts[b - 1], cuts[b]]. Unused cuts are infinite.
using Cuts = std::array<double, simd::bin_count>;

/// Gives each distinct value a bin if they are few enough, and otherwise gives the bins equal shares.
Cuts choose_cuts(std::span<const Entry> sorted, int max_bins) {
    Cuts cuts;
    cuts.fill(infinity);
    const Index n = length(sorted);
    Index distinct_left = n > 0;
    for (Index i = 1; i < n; ++i) distinct_left += sorted[i].value != sorted[i - 1].value;
    for (Index bin = 0, bin_start = 0, end = 0; end < n && bin + 1 < max_bins; --distinct_left) {
        const Index start = end, share = (n - bin_start) / (max_bins - bin);
        while (end < n && sorted[end].value == sorted[start].value) ++end;
        if (end == n) break;
        const bool next_is_common = end + share < n && sorted[end + share].value == sorted[end].value;
        if (distinct_left <= max_bins - bin || end - bin_start >= share || next_is_common) {
            cuts[bin++] = between(sorted[start].value, sorted[end].value);
            bin_start = end;
        }
    }
    return cuts;
}

/// Binary searches that advance together, so that their loads overlap.
void find_bins(const Cuts& cuts, const double* values, Index n, std::uint32_t* bins) {
    std::fill_n(bins, n, 0);
    for (std::uint32_t step = simd::bin_count / 2; step > 0; step /= 2) {
        for (Index i = 0; i < n; ++i) bins[i] += cuts[bins[i] + step - 1] < values[i] ? step : 0;
    }
}

/// One row from each of `quantile_sample` equal stretches; the jitter avoids aliasing with periodic data.
std::vector<Row> sample_rows(std::span<const Row> usable) {
    const Index n = length(usable), size = std::min(n, quantile_sample);
    std::vector<Row> sample(size);
    RandomStream random(0);
    for (Index k = 0; k < size; ++k) {
        const Index first = k * n / size;
        sample[k] = usable[first + random.below((k + 1) * n / size - first)];
    }
    return sample;
}

}  // namespace

Features::Features(const DataMatrix& table, std::span<const std::int32_t> levels, std::span<const Row> usable,
                   int max_bins, Context& context)
    : table_(table), levels_(levels) {
    const Index p = table.columns;
    require(levels.empty() || (length(levels) == p && !table.sparse()),
            "levels must match the dense columns");
    require(max_bins >= 2 && max_bins <= simd::missing_bin, "max_bins is out of range");
    std::vector<std::uint8_t> varies(p);
    if (table.sparse()) {
        find_varying_sparse(usable, varies, context);
    } else {
        row_stride_ = p <= narrow_table ? p : 1;
        feature_stride_ = p <= narrow_table ? 1 : table.rows;
        codes_ = Buffer<std::uint8_t>(table.rows * p);
        bins_.resize(p);
        const Index group =
            table.rows < block_rows ? 16 : std::min<Index>(16, ceil_div(p, context.n_threads()));
        context.parallel_chunks(p, group, [&](Index first, Index last, int) {
            bin_columns(first, last, usable, max_bins, varies, context);
        });
    }
    for (Index feature = 0; feature < p; ++feature) {
        if (varies[feature]) varying_.push_back(static_cast<std::int32_t>(feature));
    }
}

void Features::bin_columns(Index first, Index last, std::span<const Row> usable, int max_bins,
                           std::span<std::uint8_t> varies, Context& context) {
    const std::vector<Row> sample = sample_rows(usable);
    std::vector<double> values(std::max(length(sample), block_rows));
    std::vector<Entry> entries, scratch(sample.size());
    std::vector<Cuts> cuts;
    for (Index feature = first; feature < last; ++feature) {
        gather(feature, sample, values.data());
        entries.clear();
        for (Index i = 0; i < length(sample); ++i) {
            if (!std::isnan(values[i])) entries.push_back({values[i], 0});
        }
        sort_entries(entries, scratch.data());
        cuts.push_back(choose_cuts(entries, max_bins));
        const auto n_cuts = std::ranges::find(cuts.back(), infinity) - cuts.back().begin();
        bins_[feature].ranges.assign(n_cuts + 1, {infinity, -infinity});
    }
    std::vector<std::uint8_t> has_missing(last - first);
    std::uint32_t found[block_rows];
    // Each task starts at another block, so that no two write to the same cache lines at once.
    const Index n_blocks = ceil_div(length(usable), block_rows);
    for (Index block = 0; block < n_blocks; ++block) {
        const Index start = (block + n_blocks * first / table_.columns) % n_blocks * block_rows;
        context.checkpoint();
        const auto rows = usable.subspan(start, std::min(block_rows, length(usable) - start));
        for (Index feature = first; feature < last; ++feature) {
            gather(feature, rows, values.data());
            find_bins(cuts[feature - first], values.data(), length(rows), found);
            std::uint8_t* column = codes_.data() + feature * feature_stride_;
            BinRange* ranges = bins_[feature].ranges.data();
            const Index stride = row_stride_, n_levels = levels(feature);
            for (Index i = 0; i < length(rows); ++i) {
                const double value = values[i];
                if (std::isnan(value)) {
                    column[rows[i] * stride] = simd::missing_bin;
                    has_missing[feature - first] = true;
                    continue;
                }
                require(n_levels == 0 || (value >= 0 && value < n_levels), "a category is out of range");
                column[rows[i] * stride] = static_cast<std::uint8_t>(found[i]);
                BinRange& range = ranges[found[i]];
                if (value < range.low) range.low = value;
                if (value > range.high) range.high = value;
            }
        }
    }
    for (Index feature = first; feature < last; ++feature) {
        Bins& bins = bins_[feature];
        bins.lossy = std::ranges::any_of(bins.ranges, [](BinRange range) { return range.low < range.high; });
        const double low = bins.ranges.front().low, high = bins.ranges.back().high;
        varies[feature] = low < high || (low == high && has_missing[feature - first]);
    }
}

void Features::find_varying_sparse(std::span<const Row> usable, std::span<std::uint8_t> varies,
                                   Context& context) {
    constexpr Index most_counted = 16;
    const SparseData& cells = *table_.sparse();
    std::vector<std::uint8_t> is_usable(table_.rows);
    for (const Row row : usable) is_usable[row] = true;
    sparse_values_.resize(table_.columns);
    const Index chunk = chunk_size(1 + length(cells.values) / table_.columns);
    context.parallel_chunks(table_.columns, chunk, [&](Index first, Index last, int) {
        std::vector<double> seen;
        const auto see = [&](double value) {
            if (std::ranges::find(seen, value) == seen.end()) seen.push_back(value);
        };
        for (Index feature = first; feature < last; ++feature) {
            seen.clear();
            Index stored = 0;
            for (Index k = cells.starts[feature];
                 k < cells.starts[feature + 1] && length(seen) < most_counted; ++k) {
                if (!is_usable[cells.indices[k]]) continue;
                ++stored;
                see(cells.values[k]);
            }
            if (stored < length(usable)) see(0);
            varies[feature] = seen.size() > 1;
            sparse_values_[feature] =
                static_cast<std::uint8_t>(length(seen) < most_counted ? length(seen) : simd::missing_bin);
        }
    });
}

void Features::gather_bins(Index feature, std::span<const Row> rows, std::uint8_t* bins) const {
    const std::uint8_t* column = codes(feature);
    const Index stride = row_stride_, n = length(rows);
    Index i = 0;
    for (; n > 4096 && i + 2 * simd::prefetch_distance < n; ++i) {
        __builtin_prefetch(column + rows[i + 2 * simd::prefetch_distance] * stride);
        bins[i] = column[rows[i] * stride];
    }
    for (; i < n; ++i) bins[i] = column[rows[i] * stride];
}

void Features::gather(Index feature, std::span<const Row> rows, double* values) const {
    std::visit(
        [&]<class Cells>(const Cells cells) {
            if constexpr (std::same_as<Cells, SparseData>) {
                if (cells.count(feature) > 8 * length(rows)) {
                    for (Index i = 0; i < length(rows); ++i) values[i] = cells(feature, rows[i]);
                    return;
                }
                Index k = cells.starts[feature];
                const Index end = cells.starts[feature + 1];
                for (Index i = 0; i < length(rows); ++i) {
                    while (k < end && Row(cells.indices[k]) < rows[i]) ++k;
                    values[i] = k < end && Row(cells.indices[k]) == rows[i] ? cells.values[k] : 0;
                }
            } else {
                for (Index i = 0; i < length(rows); ++i) values[i] = cells(rows[i], feature);
            }
        },
        table_.cells);
}

}  // namespace statblitz::forest
