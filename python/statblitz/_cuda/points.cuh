// The points of k-means, which are read in place. Squared distances are in units of 1 / scale^2.
#include "common.cuh"

template <class T>
struct Points {
    const T* values;
    Index size, d, row_stride, column_stride;
    double scale;

    __device__ T operator()(Index i, Index c) const { return values[i * row_stride + c * column_stride]; }
};
