#include "statblitz/linalg/coarse_columns.hpp"

#include <cmath>

#include "statblitz/linalg/vectors.hpp"
#include "statblitz/simd/coarse.hpp"

namespace statblitz::linalg {

static_assert(CoarseColumns::width == simd::coarse_width && CoarseColumns::height == simd::coarse_height);

CoarseColumns::CoarseColumns(Index rows, std::span<const double> squared_norms, const ReadTile& read,
                             Context& context)
    : rows_(rows),
      cols_(length(squared_norms)),
      n_bands_(ceil_div(rows, height)),
      values_(round_up(cols_, width) * rows),
      scales_(round_up(cols_, width) * n_bands_),
      norms_(round_up(cols_, width)),
      errors_(cols_) {
    std::ranges::transform(squared_norms, norms_.begin(), [](double squares) { return std::sqrt(squares); });
    const Index strips_at_once = std::max<Index>(4, (1 << 18) / (width * rows));
    context.parallel_chunks(cols_, strips_at_once * width, [&](Index begin, Index end, int) {
        alignas(64) double tile[width * height];
        for (Index band = 0, row = 0; band < n_bands_; ++band, row += height) {
            const Index n_rows = std::min(height, rows - row);
            for (Index col = begin; col < end; col += width) {
                const Index n_cols = std::min(width, cols_ - col);
                if (n_cols < width) std::fill_n(tile, width * height, 0.0);
                read(row, n_rows, col, n_cols, tile);
                double steps[width];
                simd::coarse_kernels().round(tile, n_rows, &values_[col * rows + row * width], steps);
                for (Index c = 0; c < width; ++c) {
                    const double share = norms_[col + c] > 0 ? steps[c] / norms_[col + c] : 0;
                    scales_[col * n_bands_ + band * width + c] = share > 1e-20 ? float(share) : 0;
                    if (c < n_cols) errors_[col + c] += n_rows * share * share / 4;
                }
            }
            context.checkpoint();
        }
    });
    // By Cauchy and Schwarz, with the rounding of sums of float32 products over a tile and then over the
    // tiles.
    for (double& error : errors_) error = std::sqrt(error) + (height + n_bands_ + 8) * 0x1p-24;
}

void CoarseColumns::overstate(std::span<const Residual> residuals, MatrixView<double> out,
                              Context& context) const {
    constexpr Index batch = simd::coarse_batch;
    Buffer<float> units(rows_ * batch);
    for (Index first = 0; first < out.rows; first += batch) {
        const Index count = std::min(batch, out.rows - first);
        double lengths[batch];
        for (Index k = 0; k < count; ++k) {
            const std::vector<double>& values = residuals[first + k].values;
            lengths[k] = std::sqrt(squared_norm(values));
            const double inverse = lengths[k] > 0 ? 1 / lengths[k] : 0;
            for (Index i = 0; i < rows_; ++i) {
                const double unit = values[i] * inverse;
                units[i * batch + k] = std::abs(unit) > 1e-15 ? float(unit) : 0;
            }
        }
        context.parallel_chunks(
            cols_, 2 * width * chunk_size(2 * width * rows_, 1 << 18), [&](Index begin, Index end, int) {
                for (Index col = begin; col < end; col += 2 * width) {
                    const Index n_cols = std::min(2 * width, end - col);
                    float sums[batch][2 * width];
                    simd::coarse_kernels().correlate(
                        {&values_[col * rows_], &scales_[col * n_bands_], rows_, ceil_div(n_cols, width)},
                        units.data(), int(count), sums[0]);
                    for (Index k = 0; k < count; ++k) {
                        double* row = out.row(first + k) + col;
                        for (Index c = 0; c < n_cols; ++c)
                            row[c] = (sums[k][c] + std::copysign(errors_[col + c], double(sums[k][c]))) *
                                     norms_[col + c] * lengths[k];
                    }
                }
            });
    }
}

}  // namespace statblitz::linalg
