// A search for the nearest centre that discards most centres with 8-bit arithmetic and a bound on its error,
// and measures the others in float64.
#pragma once

#include "statblitz/linalg/standardization.hpp"
#include "statblitz/simd/screen.hpp"

namespace statblitz::linalg {

/// Whether screening is available and pays for k centres of d coordinates.
bool screening_pays(Index d, Index k);

/// Rows rounded to a byte for each coordinate.
struct ByteRows {
    Index words = 0;  // of four bytes, in each row
    Buffer<std::int32_t> codes;
    Buffer<simd::Rounding> roundings;
};

template <Real T>
ByteRows round_points(MatrixView<const T> points, const Standardization<T>& scaling, Context& context);

template <Real T>
class ByteScreen {
public:
    ByteScreen(MatrixView<const T> points, const ByteRows& rounded, MatrixView<const T> centers,
               const Standardization<T>& scaling, Context& context);

    /// Finds the label and margin (see PairwiseKernels::nearest) of up to max_panel_width rows; all the
    /// labels are exact. Returns false if 8 bits tell these rows' centres apart too poorly to be of use.
    bool search(std::span<const Index> rows, std::int32_t* labels, float* margins, int worker);

private:
    struct Scratch {
        Buffer<std::int32_t> panel;
        Buffer<float> scores;
        Buffer<std::uint32_t> candidates;
    };

    bool search_panel(std::span<const Index> rows, std::int32_t* labels, float* margins,
                      Scratch& scratch) const;

    MatrixView<const T> points_, centers_;
    const ByteRows& rounded_points_;
    double scale_;
    ByteRows rounded_centers_;
    std::vector<std::int32_t> starts_;
    std::vector<float> steps_, norms_, squared_norms_;
    float relative_error_ = 0;
    bool in_range_ = true;
    std::vector<Scratch> scratch_;
};

}  // namespace statblitz::linalg
