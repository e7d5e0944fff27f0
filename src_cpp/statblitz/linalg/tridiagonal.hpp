// A symmetric matrix as Q T Q', with T tridiagonal and Q a product of Householder reflections.
#pragma once

#include "statblitz/core/context.hpp"

namespace statblitz::linalg {

class Tridiagonal {
public:
    /// Reads the lower triangle, which must be finite.
    Tridiagonal(MatrixView<const double> a, Context& context);

    /// x = Q x, which takes an eigenvector of T to one of the matrix.
    void lift(double* x) const;

    /// T is `unit` times these, a power of 2 that keeps their squares in range. beside[k] joins k and k + 1.
    std::vector<double> diagonal, beside;
    double unit = 1;

private:
    Index n_, stride_;
    Buffer<double> reflections_;  // row k starts with the u of I - u u', which has k entries
};

}  // namespace statblitz::linalg
