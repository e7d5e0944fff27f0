// Distances and their sums for the silhouette. A strip holds m rows of the distances to a panel's points.
#pragma once

#include "statblitz/simd/dispatch.hpp"

namespace statblitz::simd {

template <class T>
struct SilhouetteKernels {
    using Measure = void (*)(const T* panel, Index d, const T* rows, Index m, T* strip);

    /// out = (x - origin) * scale, whose squared norm is returned. A null origin is zero.
    T (*standardize)(const T* x, Index d, const T* origin, T scale, T* out);
    Measure euclidean, manhattan;  // from differences
    /// Euclidean distances from products and the rows' squared norms. Lists the rows in which one of them
    /// lost too many digits, and returns their number.
    Index (*expanded)(const T* panel, Index d, const T* rows, const T* norms, Index m, T* strip,
                      Index* doubtful);
    /// sums[p] += the sum of column p, for p < used.
    void (*add_columns)(const T* strip, Index m, Index used, double* sums);
    /// sums[j] += the sum of row j over the columns from .. to.
    void (*add_rows)(const T* strip, Index m, Index from, Index to, double* sums);
};

STATBLITZ_DECLARE_KERNELS(ByPrecision<SilhouetteKernels>, silhouette_kernels)

}  // namespace statblitz::simd
