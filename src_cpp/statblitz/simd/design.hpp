// Kernels on the columns of a dense design, which they centre and weight as they read.
// `scale` holds one factor for each row, or is null.
#pragma once

#include "statblitz/simd/dispatch.hpp"

namespace statblitz::simd {

/// Part of a matrix, with the value to subtract from each of its columns.
template <class T>
struct DesignBlock {
    const T* data;
    Index rows, cols;
    Index stride;  // between rows, or between columns if column_major
    bool column_major;
    const double* centers;
};

/// Consecutive rows of columns that are each contiguous.
template <class T>
struct DesignColumns {
    const T* const* starts;
    const double* centers;
    Index cols, first_row, rows;
};

/// Columns are packed for Gram products in panels of this many numbers of type P, each panel row by row.
template <class P>
constexpr int gram_panel_width = 64 / sizeof(P);

/// Some rows of some columns. Row i of column c is starts[c][offsets[i]].
template <class T>
struct DesignBand {
    const T* const* starts;
    const double* centers;
    Index cols;
    const Index* offsets;
    const double* scales;
    Index rows;
};

/// Products of columns of type T, in the precision P.
template <class T, class P>
struct GramKernels {
    /// Writes the centred and scaled band as whole panels.
    void (*pack)(DesignBand<T> band, P* panels);
    /// out(a, b) += left column a . right column b, for packed bands of `depth` rows. If they are the same
    /// band, entries above the diagonal may be skipped.
    void (*add)(const P* left, Index n_left, const P* right, Index n_right, Index depth, double* out,
                Index stride);
};

template <class T>
struct DesignKernels {
    /// sum_i scale[i] (x[i] - center) r[i]
    double (*dot)(const T* x, double center, const double* scale, const double* r, Index n);
    /// r[i] += factor * scale[i] (x[i] - center)
    void (*add)(const T* x, double center, const double* scale, double factor, double* r, Index n);
    /// With d = scale[i] (x_ij - center_j): sums[j] += sum_i scale[i] d and squares[j] += sum_i d^2.
    void (*moments)(DesignBlock<T> block, const double* scale, double* sums, double* squares);
    /// out[k][j] += sum_i (x_ij - center_j) u[k][i], for k < count <= max_correlations.
    void (*correlate)(DesignBlock<T> block, const double* const* u, int count, double* const* out);
    /// out[k][i] = sum_j (x_ij - center_j) coefs[k][j], for k < count.
    void (*combine)(DesignBlock<T> block, const double* const* coefs, int count, double* const* out);
    /// For the listed rows i of a row-major block, with d_i = x_i - centers:
    /// scores[i] = d_i . coefs * scale[i] + intercept, and out += d_i * scores[i] h[i] scale[i].
    void (*curve)(DesignBlock<T> block, const Index* rows, Index count, const double* coefs, double intercept,
                  const double* h, const double* scale, double* scores, double* out);
    /// out[j] += sum_i (x_ij - center_j) u[i]
    void (*correlate_columns)(DesignColumns<T> columns, const double* u, double* out);
    /// out[i] += sum_j (x_ij - center_j) coefs[j]
    void (*add_columns)(DesignColumns<T> columns, const double* coefs, double* out);
    GramKernels<T, double> gram;
    GramKernels<T, T> own_gram;
};

/// The number of products that cost little more than reading the matrix once.
constexpr int max_correlations = 8;

STATBLITZ_DECLARE_KERNELS(ByPrecision<DesignKernels>, design_kernels)

}  // namespace statblitz::simd
