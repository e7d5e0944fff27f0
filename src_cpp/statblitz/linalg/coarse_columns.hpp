#pragma once

#include <functional>

#include "statblitz/linalg/design.hpp"

namespace statblitz::linalg {

/// A dense design's columns rounded to 16 bits. A pass over a large matrix waits for memory, so one over this
/// copy takes a quarter of the time, and it tells as well which columns are far from entering a model.
class CoarseColumns {
public:
    static constexpr Index width = 16, height = 256;  // of a tile, whose columns each have a scale

    /// Writes a tile's centred and weighted values, as two of the panels that Gram products pack.
    using ReadTile =
        std::function<void(Index first_row, Index n_rows, Index first_col, Index n_cols, double* out)>;

    CoarseColumns(Index rows, std::span<const double> squared_norms, const ReadTile& read, Context& context);

    /// As Design::correlate, but each result is moved away from 0 by the most that rounding can have cost it.
    void overstate(std::span<const Residual> residuals, MatrixView<double> out, Context& context) const;

private:
    Index rows_, cols_, n_bands_;
    Buffer<std::int16_t> values_;  // by strip of columns, then by row
    Buffer<float> scales_;         // by strip, then by tile, as shares of the columns' norms
    std::vector<double> norms_, errors_;
};

}  // namespace statblitz::linalg
