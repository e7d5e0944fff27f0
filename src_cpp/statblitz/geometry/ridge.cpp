#include "statblitz/geometry/ridge.hpp"

#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "statblitz/core/error.hpp"
#include "statblitz/geometry/box_tree.hpp"

namespace statblitz::geometry {
namespace {

/// Jacobi's rotations: leaves the eigenvalues on the diagonal of `a` and the eigenvectors in the rows of
/// `axes`.
void diagonalize(MatrixView<double> a, MatrixView<double> axes) {
    const Index d = a.rows;
    for (Index i = 0; i < d * d; ++i) axes.data[i] = i % (d + 1) == 0;
    for (int sweep = 0, rotated = 1; rotated && sweep < 30; ++sweep) {
        rotated = 0;
        for (Index p = 0; p < d; ++p) {
            for (Index q = 0; q < p; ++q) {
                if (std::abs(a(p, q)) <= 1e-14 * (std::abs(a(p, p)) + std::abs(a(q, q)))) continue;
                rotated = 1;
                const double cot = (a(q, q) - a(p, p)) / (2 * a(p, q));
                const double tan = std::copysign(1.0, cot) / (std::abs(cot) + std::sqrt(1 + cot * cot));
                const double cos = 1 / std::sqrt(1 + tan * tan), sin = tan * cos;
                const auto rotate = [=](double& x, double& y) {
                    const double old = x;
                    x = cos * old - sin * y, y = sin * old + cos * y;
                };
                for (Index k = 0; k < d; ++k) rotate(a(k, p), a(k, q));
                for (Index k = 0; k < d; ++k) rotate(a(p, k), a(q, k)), rotate(axes(p, k), axes(q, k));
            }
        }
    }
}

/// The log density around one position. Its gradient is the mean shift, and its Hessian is the local
/// covariance less the identity, so the directions across a ridge are those of least local variance.
template <Real T>
class LocalShape {
public:
    LocalShape(const BoxTree<T>& tree, Index d, const RidgeOptions& options)
        : tree_(tree),
          options_(options),
          d_(d),
          sums_((d + 1) * (d + 2) / 2),
          covariance_(d * d),
          axes_(d * d),
          order_(d) {}

    /// Returns the logarithm of the sum of kernels.
    double measure(const double* x) {
        // Away from the data the sums reach farther and are scaled up, so that they never vanish.
        const double nearest = tree_.nearest(x, 1), reach = nearest + options_.cutoff * options_.cutoff;
        require(nearest < 1e13, "a row lies millions of bandwidths from the data; check its units");
        T center[simd::max_moment_dims];
        std::copy_n(x, d_, center);
        std::ranges::fill(sums_, 0);
        simd::moment_kernels().of<T>().gaussian_moments(tree_.leaves_near(x, reach, leaves_), center, nearest,
                                                        reach, sums_.data());
        for (Index s = 1; s < length(sums_); ++s) sums_[s] /= sums_[0];
        double *shift = &sums_[1], *second = shift + d_;
        const auto covariance = covariance_.matrix(d_, d_);
        for (Index c = 0; c < d_; ++c) {
            for (Index b = 0; b <= c; ++b)
                covariance(c, b) = covariance(b, c) = *second++ - shift[c] * shift[b];
        }
        for (Index c = 0; c < d_; ++c) shift[c] += center[c] - x[c];
        diagonalize(covariance, axes_.matrix(d_, d_));
        std::iota(order_.begin(), order_.end(), 0);
        std::ranges::sort(order_, {}, [&](Index c) { return covariance(c, c); });
        return std::log(sums_[0]) - nearest / 2;
    }

    double curvature() const { return variance(d_ - options_.dimension - 1) - 1; }

    /// Moves x by the part of the mean shift that lies across the ridge, and returns that part's length. If
    /// `accelerate`, it is stretched to Newton's step wherever that stays short.
    double step(double* x, bool accelerate) const {
        const double* shift = &sums_[1];
        // Where the points in reach span too few directions, rounding would pick the ridge's.
        const double rounding = 100 * std::numeric_limits<T>::epsilon() * dot(shift, shift);
        double square = 0;
        for (Index k = 0; k < d_ && (k < d_ - options_.dimension || variance(k) <= rounding); ++k) {
            const double* axis = &axes_[order_[k] * d_];
            const double along = dot(axis, shift), damping = std::max(1 - variance(k), 0.1);
            const bool is_short =
                accelerate && variance(k) < 1 && std::abs(along) < longest_newton_step * damping;
            for (Index c = 0; c < d_; ++c) x[c] += (is_short ? along / damping : along) * axis[c];
            square += along * along;
        }
        return std::sqrt(square);
    }

private:
    static constexpr double longest_newton_step = 0.5;

    double variance(Index rank) const { return covariance_[order_[rank] * (d_ + 1)]; }
    double dot(const double* a, const double* b) const { return std::inner_product(a, a + d_, b, 0.0); }

    const BoxTree<T>& tree_;
    const RidgeOptions& options_;
    Index d_;
    std::vector<double> sums_;
    Buffer<double> covariance_, axes_;
    std::vector<Index> order_;
    std::vector<std::int32_t> leaves_;
};

template <Real T>
RidgeResult climb(MatrixView<const double> points, std::span<const double> weights,
                  MatrixView<double> positions, const RidgeOptions& options, Context& context) {
    const Index m = positions.rows;
    const BoxTree<T> tree(points, weights, context);
    RidgeResult result{std::vector<double>(m), std::vector<double>(m), std::vector<Index>(m)};
    context.parallel_chunks(m, 32, [&](Index begin, Index end, int) {
        LocalShape<T> shape(tree, points.cols, options);
        for (Index i = begin; i < end; ++i) {
            // Newton's step ignores the turning of the axes, so it is given up once it fails to gain.
            bool accelerate = true;
            for (double step = std::numeric_limits<double>::infinity(); step > options.tol;) {
                context.checkpoint();
                result.log_sums[i] = shape.measure(positions.row(i));
                if (++result.n_iter[i] > options.max_iter) break;
                const double previous = std::exchange(step, shape.step(positions.row(i), accelerate));
                accelerate &= step < previous;
            }
            result.curvatures[i] = shape.curvature();
        }
    });
    return result;
}

/// Whether float32 moves no point by more than about 1e-5 bandwidths.
bool is_compact(MatrixView<const double> points) {
    return std::all_of(points.row(0), points.row(points.rows), [](double x) { return std::abs(x) < 200; });
}

}  // namespace

RidgeResult climb_to_ridge(MatrixView<const double> points, std::span<const double> weights,
                           MatrixView<double> positions, const RidgeOptions& options, Context& context) {
    const Index d = points.cols;
    require(points.rows > 0 && length(weights) == points.rows && positions.cols == d &&
                d <= simd::max_moment_dims && options.dimension >= 0 && options.dimension < d &&
                options.cutoff >= 2 && options.cutoff <= 37,
            "the points, weights, positions and options do not fit together");
    const bool is_rough = options.tol >= 1e-5 && options.cutoff <= 6 && std::ranges::min(weights) > 1e-20 &&
                          is_compact(points) && is_compact(positions);
    return (is_rough ? climb<float> : climb<double>)(points, weights, positions, options, context);
}

}  // namespace statblitz::geometry
