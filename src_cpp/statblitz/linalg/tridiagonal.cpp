#include "statblitz/linalg/tridiagonal.hpp"

#include <cmath>

#include "statblitz/linalg/vectors.hpp"
#include "statblitz/simd/symmetric.hpp"

namespace statblitz::linalg {

// Rows are cleared from the last. A reflection's update waits for the next one's product, so that both take
// one pass over the triangle.
Tridiagonal::Tridiagonal(MatrixView<const double> a, Context& context)
    : diagonal(a.rows),
      beside(a.rows),
      n_(a.rows),
      stride_(round_up(n_, 8)),
      reflections_(stride_ * stride_) {
    const MatrixView<double> work = reflections_.matrix(stride_, stride_);
    double largest = 1e-300;
    for (Index i = 0; i < n_; ++i) {
        double own = 0;
        for (Index j = 0; j <= i; ++j) own = std::max(own, std::abs(a(i, j)));
        largest = std::max(largest, own);
    }
    unit = std::ldexp(1.0, std::ilogb(largest));
    // Entries far below the rounding are dropped, since their products would be subnormal, and slow.
    const auto scaled = [least = 1e-40 * unit, factor = 1 / unit](double x) {
        return std::abs(x) < least ? 0 : x * factor;
    };
    for (Index i = 0; i < stride_; ++i) {
        const Index count = i < n_ ? i + 1 : 0;
        if (count > 0) std::transform(a.row(i), a.row(i) + count, work.row(i), scaled);
        for (Index j = count; j < round_up(i + 1, 8); ++j)
            work(i, j) = j < n_ && i < n_ ? scaled(a(j, i)) : 0;
    }
    Buffer<double> v(stride_, 0), w(stride_, 0), u(stride_, 0), product(stride_, 0);
    for (Index k = n_ - 1; k >= 0; --k) {
        double* row = work.row(k);
        std::copy_n(row, k + 1, u.data());
        add_scaled(v.data(), -w[k], u.data(), k + 1);
        add_scaled(w.data(), -v[k], u.data(), k + 1);
        diagonal[k] = u[k];
        if (k == 0) break;
        std::fill(&u[k], u.end(), 0.0);
        if (const double norm = std::sqrt(dot(u.data(), u.data(), k)); norm > 1e-100) {
            u[k - 1] -= beside[k - 1] = -std::copysign(norm, u[k - 1]);
            const double factor = 1 / std::sqrt(norm * std::abs(u[k - 1]));
            for (Index j = 0; j < k; ++j) u[j] *= factor;
        } else {
            std::fill_n(u.data(), k, 0.0);
        }
        v[k] = w[k] = 0;
        std::ranges::fill(product, 0.0);
        simd::symmetric_kernels().reflect(work.data, round_up(k, 8), stride_, v.data(), w.data(), u.data(),
                                          product.data());
        std::fill(&product[k], product.end(), 0.0);
        add_scaled(u.data(), -dot(u.data(), product.data(), k) / 2, product.data(), k);
        std::copy_n(u.data(), k, row);
        std::swap(v, u);
        std::swap(w, product);
        context.checkpoint();
    }
}

void Tridiagonal::lift(double* x) const {
    for (Index k = 1; k < n_; ++k) {
        const double* u = &reflections_[k * stride_];
        add_scaled(u, -dot(u, x, k), x, k);
    }
}

}  // namespace statblitz::linalg
