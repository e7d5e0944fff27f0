// The elastic-net penalty, and the duality gap of least squares under it.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "statblitz/core/index.hpp"

namespace statblitz::optim {

/// l1 |b| + l2 b^2 / 2 on one coefficient b, which must not be negative if `positive`.
struct CoordinatePenalty {
    double l1, l2;
    bool positive;

    bool is_free() const { return l1 == 0 && l2 == 0; }
    double value(double b) const { return b == 0 ? 0 : (l1 + 0.5 * l2 * std::abs(b)) * std::abs(b); }
    /// The dual norm of a correlation with the residual: a zero coefficient is optimal while this is at most
    /// l1.
    double dual_norm(double correlation) const { return positive ? correlation : std::abs(correlation); }
    /// Whether the objective has a kink or a bound at 0.
    bool stops_at_zero() const { return l1 > 0 || positive; }

    /// The b that minimises curvature b^2 / 2 - linear b + value(b).
    double minimizer(double linear, double curvature) const {
        const double excess = dual_norm(linear) - l1;
        return excess > 0 ? std::copysign(excess, linear) / (curvature + l2) : 0;
    }
};

struct Penalty {
    double l1 = 0, l2 = 0;
    std::span<const double> l1_weights, l2_weights;  // one for each column
    bool positive = false;

    CoordinatePenalty operator[](Index j) const { return {l1 * l1_weights[j], l2 * l2_weights[j], positive}; }
};

/// Bounds how far |r|^2 / 2 + penalty lies above its minimum, from each column's correlation with r.
///
/// It takes the better of two dual points: r scaled into the dual's box, with the ridge term read as extra
/// rows; and r itself, which is feasible when there is a ridge term. Both are written as sums of terms that
/// vanish at the optimum, so no large numbers cancel.
class DualityGap {
public:
    DualityGap() = default;
    /// `magnitude` is that of the terms that cancel in the residual, and sets the rounding to allow for.
    DualityGap(double squared_residual, double response_norm, double magnitude)
        : squared_residual_(squared_residual),
          response_norm_(response_norm),
          rounding_(8 * std::numeric_limits<double>::epsilon() * magnitude) {}

    /// A column's coefficients b and correlations c, over one target or several; net = c - l2 b.
    struct Column {
        double size;                      // |b|
        double dual_norm, net_dual_norm;  // |c| and |net|, in the directions that b may take
        double gain, net_gain;            // b'c and b'net
    };

    void add(CoordinatePenalty penalty, double norm, double b, double correlation) {
        const double net = b == 0 ? correlation : correlation - penalty.l2 * b;
        const double dual_norm =
            penalty.is_free() && b != 0 ? std::abs(correlation) : penalty.dual_norm(correlation);
        add(penalty, norm, {std::abs(b), dual_norm, penalty.dual_norm(net), b * correlation, b * net});
    }

    void add(CoordinatePenalty penalty, double norm, const Column& column) {
        const double noise = rounding_ * norm, size = column.size;
        if (penalty.is_free()) {
            // The dual needs this correlation to vanish. The solver sees to that; what is left is charged in
            // proportion to how far the coefficient could move.
            free_ += std::max(column.dual_norm - noise, 0.0) * 2 * std::max(size, response_norm_ / norm);
            return;
        }
        if (size != 0) {
            lasso_term_ += penalty.l1 * size;
            alignment_ += column.net_gain;
            squared_residual_ += penalty.l2 * size * size;
            unscaled_ += penalty.value(size) - column.gain;
        }
        if (const double dual_norm = column.net_dual_norm - noise; dual_norm > penalty.l1) {
            shrink_ = std::min(shrink_, penalty.l1 / dual_norm);
        }
        if (const double excess = column.dual_norm - penalty.l1; excess > 0) {
            unscaled_ +=
                penalty.l2 > 0 ? excess / penalty.l2 * excess / 2 : std::numeric_limits<double>::infinity();
        }
    }

    double value() const {
        const double scaled =
            (1 - shrink_) * (1 - shrink_) * squared_residual_ / 2 + lasso_term_ - shrink_ * alignment_;
        return free_ + std::max(std::min(scaled, unscaled_), 0.0);
    }

private:
    double squared_residual_ = 0, response_norm_ = 0, rounding_ = 0;
    double shrink_ = 1, lasso_term_ = 0, alignment_ = 0, unscaled_ = 0, free_ = 0;
};

}  // namespace statblitz::optim
