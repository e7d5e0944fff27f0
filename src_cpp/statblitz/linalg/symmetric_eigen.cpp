// Householder reflections make the matrix tridiagonal. All its eigenpairs come from QR steps with Wilkinson's
// shift, and a few from bisection and inverse iteration.
#include "statblitz/linalg/symmetric_eigen.hpp"

#include <array>
#include <cmath>
#include <numeric>

#include "statblitz/core/random.hpp"
#include "statblitz/linalg/tridiagonal.hpp"
#include "statblitz/linalg/vectors.hpp"

namespace statblitz::linalg {
namespace {

constexpr double epsilon = 0x1p-52;

/// The eigenvalues in no order. The rows of `a` become the eigenvectors.
std::vector<double> diagonalize(const Tridiagonal& t, MatrixView<double> a, Context& context) {
    const Index n = a.rows;
    std::vector<double> d = t.diagonal, e = t.beside;
    for (Index k = 0; k < n; ++k) {
        std::fill_n(a.row(k), n, 0.0);
        a(k, k) = 1;
        t.lift(a.row(k));
        context.checkpoint();
    }
    const auto is_split = [&](Index k) {
        return !(std::abs(e[k]) > 0x1p-53 * (std::abs(d[k]) + std::abs(d[k + 1])));
    };
    for (Index last = n - 1, steps = 0; last > 0 && steps < 50 * n;) {
        if (is_split(last - 1)) {
            --last;
            continue;
        }
        Index first = last - 1;
        while (first > 0 && !is_split(first - 1)) --first;
        const double gap = (d[last - 1] - d[last]) / 2, corner = e[last - 1];
        const double shift =
            d[last] - corner * (corner / (gap + std::copysign(std::hypot(gap, corner), gap)));
        double x = d[first] - shift, bulge = e[first];
        for (Index k = first; k < last; ++k) {
            const double r = std::sqrt(x * x + bulge * bulge);
            const double c = r > 0 ? x / r : 1, s = r > 0 ? bulge / r : 0;
            if (k > first) e[k - 1] = r;
            const double t = s * (d[k + 1] - d[k]) + 2 * c * e[k];
            d[k] += s * t;
            d[k + 1] -= s * t;
            x = e[k] = c * t - e[k];
            bulge = s * e[k + 1];
            if (k + 1 < last) e[k + 1] *= c;
            double *upper = a.row(k), *lower = a.row(k + 1);
            for (Index j = 0; j < n; ++j) {
                const double p = upper[j], q = lower[j];
                upper[j] = c * p + s * q;
                lower[j] = c * q - s * p;
            }
        }
        ++steps;
        context.checkpoint();
    }
    for (double& value : d) value *= t.unit;
    return d;
}

/// The `count` largest eigenvalues, all within `bound` of 0. As many lie below x as T - x has negative
/// pivots.
std::vector<double> bisect(const Tridiagonal& t, Index count, double bound, Context& context) {
    constexpr Index batch = 8;  // side by side, which hides the latency of the divisions
    const Index n = length(t.diagonal);
    std::vector<double> values(round_up(count, batch), 0);
    for (Index first = 0; first < count; first += batch) {
        double* middles = &values[first];
        for (double reach = bound / 2; reach > epsilon * bound / 4; reach /= 2) {
            double pivots[batch], signs[batch] = {};
            std::fill_n(pivots, batch, 1.0);
            for (Index i = 0; i < n; ++i) {
                const double own = t.diagonal[i], link = i > 0 ? t.beside[i - 1] * t.beside[i - 1] : 0;
                for (Index c = 0; c < batch; ++c) {
                    const double pivot = own - middles[c] - link / pivots[c],
                                 sign = std::copysign(1.0, pivot);
                    pivots[c] = pivot + 1e-200 * sign;
                    signs[c] += sign;
                }
            }
            for (Index c = 0; c < batch; ++c) middles[c] += (n + signs[c]) / 2 > first + c ? reach : -reach;
        }
        context.checkpoint();
    }
    values.resize(count);
    return values;
}

/// T - shift, eliminated with row exchanges. No pivot is smaller than `least`.
class ShiftedFactor {
public:
    ShiftedFactor(const Tridiagonal& t, double shift, double least) : rows_(t.diagonal.size()) {
        const Index n = length(rows_);
        std::array<double, 3> upper = {t.diagonal[0] - shift, t.beside[0], 0};
        for (Index i = 0; i < n; ++i) {
            std::array<double, 3> lower = {};
            if (i + 1 < n) lower = {t.beside[i], t.diagonal[i + 1] - shift, t.beside[i + 1]};
            const bool exchanged = std::abs(lower[0]) > std::abs(upper[0]);
            if (exchanged) std::swap(upper, lower);
            const double inverse = 1 / std::copysign(std::max(std::abs(upper[0]), least), upper[0]),
                         factor = lower[0] * inverse;
            rows_[i] = {inverse, upper[1], upper[2], factor, exchanged};
            upper = {lower[1] - factor * upper[1], lower[2] - factor * upper[2], 0};
        }
    }

    void solve(double* x) const {
        const Index n = length(rows_);
        for (Index i = 0; i + 1 < n; ++i) {
            if (rows_[i].exchanged) std::swap(x[i], x[i + 1]);
            x[i + 1] -= rows_[i].factor * x[i];
        }
        double next = 0, second = 0;
        for (Index i = n - 1; i >= 0; --i) {
            x[i] = (x[i] - rows_[i].second * second - rows_[i].next * next) * rows_[i].inverse;
            second = next, next = x[i];
        }
    }

private:
    struct Row {
        double inverse, next, second, factor;
        bool exchanged;
    };
    std::vector<Row> rows_;
};

/// The eigenvectors of T. False if one is inaccurate, as it can be deep in a tight cluster.
bool iterate_inversely(const Tridiagonal& t, std::span<const double> values, double bound,
                       MatrixView<double> vectors, Context& context) {
    const Index n = vectors.cols;
    RandomStream random(0);
    double shift = HUGE_VAL;
    for (Index k = 0; k < vectors.rows; ++k) {
        // Equal shifts would all magnify the same vector.
        shift = std::min(values[k], shift - 4 * epsilon * bound);
        const ShiftedFactor factor(t, shift, epsilon * bound);
        double* x = vectors.row(k);
        std::generate_n(x, n, [&] { return random.uniform() - 0.5; });
        for (int round = 0; round < 3; ++round) {
            factor.solve(x);
            for (int pass = 0; pass < 1 + (round == 2); ++pass) {
                for (Index j = 0; j < k; ++j) add_scaled(vectors.row(j), -dot(vectors.row(j), x, n), x, n);
                const double scale = 1 / std::sqrt(dot(x, x, n));
                for (Index i = 0; i < n; ++i) x[i] *= scale;
            }
        }
        double squares = 0;
        for (Index i = 0; i < n; ++i) {
            const double error = (t.diagonal[i] - values[k]) * x[i] +
                                 (i > 0 ? t.beside[i - 1] * x[i - 1] : 0) +
                                 (i + 1 < n ? t.beside[i] * x[i + 1] : 0);
            squares += error * error;
        }
        if (!(std::sqrt(squares) <= (64 + 8 * k) * epsilon * bound && dot(x, x, n) > 0.5)) return false;
        context.checkpoint();
    }
    return true;
}

}  // namespace

std::vector<double> symmetric_eigen(MatrixView<double> a, Context& context) {
    return diagonalize(Tridiagonal(a, context), a, context);
}

std::vector<double> leading_eigenpairs(MatrixView<const double> a, MatrixView<double> vectors,
                                       Context& context) {
    const Index n = a.rows, count = vectors.rows;
    const Tridiagonal t(a, context);
    double bound = 1;
    for (Index i = 0; i < n; ++i) {
        bound = std::max(
            bound, std::abs(t.diagonal[i]) + std::abs(t.beside[i]) + (i ? std::abs(t.beside[i - 1]) : 0));
    }
    std::vector<double> values = bisect(t, count, bound, context);
    if (iterate_inversely(t, values, bound, vectors, context)) {
        for (Index k = 0; k < count; ++k) {
            t.lift(vectors.row(k));
            values[k] = std::abs(values[k]) > epsilon * bound ? values[k] * t.unit : 0;
        }
        return values;
    }
    Buffer<double> all(n * n);
    const std::vector<double> unsorted = diagonalize(t, all.matrix(n, n), context);
    std::vector<Index> order(n);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](Index k) { return unsorted[k]; });
    for (Index k = 0; k < count; ++k) {
        values[k] = unsorted[order[k]];
        std::copy_n(&all[order[k] * n], n, vectors.row(k));
    }
    return values;
}

}  // namespace statblitz::linalg
