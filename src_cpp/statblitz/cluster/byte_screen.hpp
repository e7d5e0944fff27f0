// Searches that discard most centres with 8-bit arithmetic and a bound on its error, and measure the others
// in float64.
#pragma once

#include "statblitz/cluster/points.hpp"
#include "statblitz/simd/screen.hpp"

namespace statblitz::cluster {

/// Whether screening is available and pays for rows of d coordinates.
bool screening_pays(Index d);

/// Rows rounded to a byte for each coordinate.
struct ByteRows {
    Index words = 0;  // of four bytes, in each row; 0 if there are no rows
    Buffer<std::int32_t> codes;
    Buffer<simd::Rounding> roundings;
};

template <Real T>
ByteRows round_points(const DenseRows<T>& points, const linalg::Standardization<T>& scaling,
                      Context& context);

template <Real T>
class ByteScreen {
public:
    /// If `rounded` is empty, points are rounded as they are searched. The references are kept.
    ByteScreen(const DenseRows<T>& points, const ByteRows& rounded, MatrixView<const T> centers,
               const linalg::Standardization<T>& scaling, Context& context);

    /// These do what the methods of Distances do, except for the rows whose centres 8 bits tell apart too
    /// poorly. They return the positions of those.
    std::vector<Index> nearest(std::span<const Index> rows, std::span<const Label> among,
                               const double* limits, Nearest* found, int worker);
    std::vector<Index> within(std::span<const Index> rows, const double* limits, std::vector<NearPair>& pairs,
                              int worker);

private:
    struct Panel {
        Index first, count;  // positions in the list of rows
        simd::ScreenedPanel state;
        float squared_norms[simd::max_panel_width];
        std::span<simd::Candidate> candidates;
        bool failed;
    };
    struct Scratch {
        Buffer<std::int32_t> packed, point_codes, center_codes, links;
        Buffer<simd::ByteCenter> centers;
        Buffer<simd::Candidate> candidates;
        Buffer<float> scores, coordinates;
        Buffer<T> row;
    };

    Scratch& scratch_of(int worker);
    /// Calls finish(panel) for each panel that was screened. The limits, if any, are the first cutoffs.
    template <class Finish>
    std::vector<Index> screen(std::span<const Index> rows, std::span<const Label> among, const double* limits,
                              bool wants_nearest, Scratch& scratch, Finish finish) const;
    void load(std::span<const Index> rows, const double* limits, Panel& panel, std::int32_t* packed,
              Scratch& scratch) const;
    simd::ByteCenters block_of(std::span<const Label> among, Index first, Index count,
                               Scratch& scratch) const;
    /// Calls see(lane, centre, squared distance) for each candidate that the final cutoffs leave.
    template <class See>
    void measure(const Panel& panel, std::span<const Index> rows, std::span<const Label> among,
                 std::uint32_t lanes, Scratch& scratch, See see) const;

    const DenseRows<T>& points_;
    const ByteRows& rounded_points_;
    MatrixView<const T> centers_;
    const linalg::Standardization<T>& scaling_;
    Context& context_;
    ByteRows rounded_centers_;
    std::vector<simd::ByteCenter> summaries_;
    bool in_range_ = true;
    std::vector<Scratch> scratch_;
};

}  // namespace statblitz::cluster
