// The predictors, prepared once for all trees.
#pragma once

#include "statblitz/core/context.hpp"
#include "statblitz/forest/data_matrix.hpp"

namespace statblitz::forest {

/// The smallest and largest training value in a bin.
struct BinRange {
    double low, high;
};

struct Bins {
    std::vector<BinRange> ranges;  // in increasing order; missing values have simd::missing_bin
    bool lossy = false;            // some bin holds several values
};

class Features {
public:
    /// `levels` has the number of categories of each column, 0 for a numeric one, or is empty. Only the rows
    /// in `usable` are looked at. The numeric columns of a dense table are binned near their quantiles.
    Features(const DataMatrix& table, std::span<const std::int32_t> levels, std::span<const Row> usable,
             int max_bins, Context& context);

    const DataMatrix& table() const { return table_; }
    Index levels(Index feature) const { return levels_.empty() ? 0 : levels_[feature]; }
    /// The features that are not constant.
    const std::vector<std::int32_t>& varying() const { return varying_; }

    /// The bins of a numeric feature, or as many as a sparse one would fill.
    Index n_values(Index feature) const {
        return bins_.empty() ? sparse_values_[feature] : length(bins_[feature].ranges);
    }

    bool is_binned(Index feature) const { return !bins_.empty() && levels(feature) == 0; }
    const Bins& bins(Index feature) const { return bins_[feature]; }
    /// The bin of row r is codes(feature)[r * row_stride()].
    const std::uint8_t* codes(Index feature) const { return codes_.data() + feature * feature_stride_; }
    Index row_stride() const { return row_stride_; }

    /// Writes the feature's bin at each of `rows`.
    void gather_bins(Index feature, std::span<const Row> rows, std::uint8_t* bins) const;
    /// Writes the feature's value at each of `rows`, which increase.
    void gather(Index feature, std::span<const Row> rows, double* values) const;

private:
    void bin_columns(Index first, Index last, std::span<const Row> usable, int max_bins,
                     std::span<std::uint8_t> varies, Context& context);
    void find_varying_sparse(std::span<const Row> usable, std::span<std::uint8_t> varies, Context& context);

    DataMatrix table_;
    std::span<const std::int32_t> levels_;
    std::vector<std::int32_t> varying_;
    std::vector<Bins> bins_;
    std::vector<std::uint8_t> sparse_values_;
    Buffer<std::uint8_t> codes_;
    Index row_stride_ = 0, feature_stride_ = 0;
};

}  // namespace statblitz::forest
