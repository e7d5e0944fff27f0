// Kernels of neighbour search, sparse graphs and mean shift.
#pragma once

#include "statblitz/simd/dispatch.hpp"

namespace statblitz::simd {

constexpr Index screen_rows = 32;  // the bits of a mask
constexpr Index leaf_size = 64;    // the points in a leaf of a spatial index
constexpr Index max_moment_dims = 32;
constexpr Index path_sources = 32;  // searched side by side

/// One step of a three-term recurrence: out = product * A x + current * x + previous * out.
struct Recurrence {
    const Index* starts;  // A, by rows
    const std::int32_t* indices;
    const double* values;
    double product, current, previous;
};

/// Leaves of a spatial index, each (d + 1) x leaf_size: the coordinates and then the weights.
template <class T>
struct Leaves {
    const T* values;
    Index d;
    const std::int32_t* chosen;
    Index count;
};

/// The edges of an undirected graph, by vertex.
struct Edges {
    const Index* starts;
    const std::int32_t* ends;
    const double* lengths;
};

struct GeometryKernels {
    /// bounds[j * width + p] = panel_norms[p] + norms[j] + point p . row j, for m <= screen_rows rows. Bit j
    /// of masks[p] is set unless that exceeds limits[p].
    void (*screen)(const float* panel, const float* panel_norms, Index d, const float* rows,
                   const float* norms, Index m, const float* limits, float* bounds, std::int32_t* masks);
    /// Rows begin .. end of the step. x and out have m columns, a multiple of 8. If they are the same
    /// array, each row sees the new values of those before it.
    void (*recur)(const Recurrence& step, Index begin, Index end, const double* x, Index m, double* out);
    /// Shortens the path_sources distances of each `stale` vertex in `order` by way of its neighbours, and
    /// marks those if it could. Returns how many it shortened.
    Index (*shorten)(Edges edges, const std::int32_t* order, Index count, bool* stale, double* distances);
};

template <class T>
struct MomentKernels {
    /// With u = point - x and w = weight * exp((nearest - |u|^2) / 2), adds the sums over |u|^2 <= reach of
    /// w, of w u, and of the lower triangle of w u u' by rows. No |u|^2 may be much below `nearest`.
    void (*gaussian_moments)(const Leaves<T>& leaves, const T* x, T nearest, T reach, double* sums);
};

STATBLITZ_DECLARE_KERNELS(GeometryKernels, geometry_kernels)
STATBLITZ_DECLARE_KERNELS(ByPrecision<MomentKernels>, moment_kernels)

}  // namespace statblitz::simd
