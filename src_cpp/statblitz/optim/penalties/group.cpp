#include "statblitz/optim/penalties/group.hpp"

namespace statblitz::optim {
namespace {

double scaled_norm(std::span<const double> scales, const double* b) {
    double sum = 0;
    for (Index a = 0; a < length(scales); ++a) sum += scales[a] * b[a] * (scales[a] * b[a]);
    return std::sqrt(sum);
}

/// The minimiser of sum_a (d_a b_a^2 / 2 - z_a b_a) + weight |s * b| is z_a r / (d_a r + weight s_a^2), and
/// this is its r = |s * b|. Newton's method on the reciprocal root of the secular equation rises to it from
/// 0.
template <class Curvature>
double secular_root(const double* z, Curvature d, double weight, std::span<const double> s) {
    double r = 0;
    for (int step = 0; step < 100; ++step) {
        double sum = 0, slope = 0;
        for (Index a = 0; a < length(s); ++a) {
            if (s[a] == 0) continue;
            const double inverse = 1 / (d(a) * r + weight * s[a] * s[a]), root = s[a] * z[a] * inverse;
            sum += root * root;
            slope += root * root * inverse * d(a);
        }
        if (sum <= 1 + 1e-14) break;
        r += sum * (std::sqrt(sum) - 1) / slope;
    }
    return r;
}

}  // namespace

double GroupPenalty::norm(const double* b) const {
    return scaled_norm(scales, b);
}

double GroupPenalty::value(const double* b) const {
    const double size = norm(b);
    if (size == 0) return 0;
    double sum = weight * size + scaled_norm(stiffness, b);
    for (Index a = 0; a < length(parts); ++a) sum += parts[a].value(b[a]);
    return sum;
}

double GroupPenalty::dual_norm(double* correlations) const {
    const double r = secular_root(correlations, [](Index) { return 1.0; }, 1, stiffness);
    double sum = 0;
    for (Index a = 0; a < size(); ++a) {
        double& rest = correlations[a] = parts[a].soft_threshold(correlations[a]);
        if (!stiffness.empty() && stiffness[a] > 0) rest *= r / (r + stiffness[a] * stiffness[a]);
        sum += rest / scales[a] * (rest / scales[a]);
    }
    return std::sqrt(sum);
}

// The proximal map is that of the inner terms, followed by that of the group's norm (Jenatton et al. 2011).
void GroupPenalty::minimize(double* linear, const double* curvatures) const {
    if (dual_norm(linear) <= weight) return void(std::fill_n(linear, size(), 0.0));
    const auto curvature = [&](Index a) { return curvatures[a] + parts[a].l2; };
    const auto unlimited = [&](Index a, double r) {
        return linear[a] / (curvature(a) + weight / r * scales[a] * scales[a]);
    };
    const auto coef = [&](Index a, double r) {
        return std::clamp(unlimited(a, r), parts[a].lower, parts[a].upper);
    };
    double r = weight > 0 ? secular_root(linear, curvature, weight, scales) : 1;
    bool is_limited = false;
    for (Index a = 0; a < size(); ++a) is_limited |= coef(a, r) != unlimited(a, r);
    // A limit lowers the norm, and the norm over r falls as r grows.
    for (double low = 0; is_limited && weight > 0 && r - low > 1e-14 * r;) {
        const double middle = (low + r) / 2;
        double sum = 0;
        for (Index a = 0; a < size(); ++a) sum += std::pow(scales[a] * coef(a, middle) / middle, 2);
        (sum > 1 ? low : r) = middle;
    }
    for (Index a = 0; a < size(); ++a) linear[a] = coef(a, r);
}

void GroupPenalty::add_derivatives(const double* b, double* gradient, MatrixView<double> hessian) const {
    const auto add = [&](double factor, std::span<const double> s) {
        const double r = scaled_norm(s, b);
        for (Index a = 0; a < length(s) && r > 0; ++a) {
            const double slope = s[a] * s[a] * b[a] / r;
            gradient[a] += factor * slope;
            hessian(a, a) += factor * s[a] * s[a] / r;
            for (Index c = 0; c < length(s); ++c)
                hessian(a, c) -= factor * slope * (s[c] * s[c] * b[c] / r) / r;
        }
    };
    add(weight, scales);
    add(1, stiffness);
}

}  // namespace statblitz::optim
