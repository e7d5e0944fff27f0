// A smoothing spline of order M, eliminated knot by knot with square-root-free Givens rotations.
//
// The unknown at a knot is s = (f, f', ..., f^(M-1)). Across a gap h, f^(M) = sum_j g_j P_j(t / h) in shifted
// Legendre polynomials, so its squared integral is h sum_j g_j^2 / (2 j + 1). Nothing is divided by a gap
// and no normal equations are formed, which keeps close knots and extreme penalties accurate.
// It runs on plain numbers to fit, and on vectors of dual numbers to score penalties (kernels/spline.cpp).
// Kernels include this file too, so everything in it has internal linkage.
#pragma once

#include "statblitz/core/index.hpp"

namespace statblitz::simd {
namespace {

constexpr double factorial(int n) {
    return n < 2 ? 1 : n * factorial(n - 1);
}

/// The powers of one gap, and what the Legendre terms do across it.
template <int M>
struct Gap {
    double power[M + 1];

    explicit Gap(double h) {
        power[0] = 1;
        for (int k = 1; k <= M; ++k) power[k] = power[k - 1] * h;
    }

    /// The penalty on g_j^2, for each unit of lam * rho.
    double roughness(int j) const { return power[1] * (1.0 / (2 * j + 1)); }

    /// What f^(l) at the right knot adds to f^(l - steps) at the left one.
    double back(int steps) const { return power[steps] * ((steps % 2 ? -1 : 1) / factorial(steps)); }

    /// What g_j adds to f^(k) at the right knot, carried back to the left one; 0 for k >= M - j.
    double effect(int j, int k) const {
        const int q = M - 1 - k;
        return power[q + 1] * ((q % 2 ? -1 : 1) * factorial(q) / (factorial(q - j) * factorial(q + j + 1)));
    }
};

/// weight * (row . (s, -1))^2, with an implied coefficient 1 on the unknown that the row eliminates.
template <class Number, int M>
struct Equation {
    Number weight;
    Number row[M + 1];
};

/// The objective of the knots so far, minimised over all but the last one's unknowns. `Number` has +, -, *,
/// reciprocal(x), and is_zero(x), which is 1 or 0.
template <class Number, int M>
struct SplineFilter {
    Equation<Number, M> known[M] = {};  // unit upper triangular
    Number objective = {};

    /// Folds `weight` * (x u + row . (s, -1))^2 into the equation of u. The rest stays in `row`, and the
    /// share of the weight that stays with it is returned.
    static Number rotate(Equation<Number, M>& pivot, Number weight, Number x, Number* row, int first) {
        const Number weighted_x = weight * x, total = pivot.weight + weighted_x * x, idle = is_zero(total);
        const Number inverse = reciprocal(total + idle);
        const Number kept = (pivot.weight + idle) * inverse, taken = weighted_x * inverse;
        for (int l = first; l <= M; ++l) {
            const Number entry = row[l];
            row[l] = entry - x * pivot.row[l];
            pivot.row[l] = kept * pivot.row[l] + taken * entry;
        }
        pivot.weight = total;
        return kept;
    }

    /// Moves to the next knot. `terms` receives the equation of each g_j.
    void cross(const Gap<M>& gap, Number penalty, Number one, Equation<Number, M>* terms) {
#pragma GCC unroll 3
        for (int j = 0; j < M; ++j) {
            terms[j] = {gap.roughness(j) * penalty, {}};
#pragma GCC unroll 3
            for (int k = M - 1 - j; k >= 0; --k) {
                Number* row = known[k].row;
                row[k] = one;
                Number x = -gap.effect(j, k) * one;
                for (int l = k + 1; l < M - j; ++l) x = x - gap.effect(j, l) * row[l];
                known[k].weight = known[k].weight * rotate(terms[j], known[k].weight, x, row, k);
            }
        }
        for (int k = 0; k < M; ++k) {
            Number* row = known[k].row;
            for (int l = M - 1; l > k; --l) {
                for (int a = k; a < l; ++a) row[l] = row[l] + gap.back(l - a) * row[a];
            }
        }
    }

    /// Adds weight * (f - y)^2. Returns the noise's share in the variance of y given the earlier knots, or 1
    /// while those do not determine a polynomial. Minus the sum of its logarithms is REML's determinant.
    Number observe(Number weight, double y, Number one) {
        Number row[M + 1] = {one}, share = one;
        row[M] = y * one;
#pragma GCC unroll 3
        for (int k = 0; k < M; ++k) share = share * rotate(known[k], weight * share, row[k], row, k + 1);
        objective = objective + weight * share * row[M] * row[M];
        return share + is_zero(share);
    }
};

}  // namespace
}  // namespace statblitz::simd
