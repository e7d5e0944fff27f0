// The elastic net within box limits: the part of every penalty that acts on one coefficient at a time.
#pragma once

#include <algorithm>
#include <cmath>

namespace statblitz::optim {

/// l1 |b| + l2 b^2 / 2 on one coefficient b, between limits that have 0 between them.
struct ElasticNet {
    double l1 = 0, l2 = 0, lower = -HUGE_VAL, upper = HUGE_VAL;

    bool is_free() const { return l1 == 0 && l2 == 0; }
    double value(double b) const { return b == 0 ? 0 : (l1 + 0.5 * l2 * std::abs(b)) * std::abs(b); }
    /// The dual norm of a correlation with the residual: a zero coefficient is optimal while this is at most
    /// l1.
    double dual_norm(double correlation) const {
        return std::max(upper > 0 ? correlation : -HUGE_VAL, lower < 0 ? -correlation : -HUGE_VAL);
    }
    /// The correlation less the nearest one at which a zero coefficient is optimal.
    double soft_threshold(double correlation) const {
        const double excess = dual_norm(correlation) - l1;
        return excess > 0 ? std::copysign(excess, correlation) : 0;
    }

    /// The b that minimises curvature b^2 / 2 - linear b + value(b).
    double minimizer(double linear, double curvature) const {
        const double excess = soft_threshold(linear);
        return excess == 0 ? 0 : std::clamp(excess / (curvature + l2), lower, upper);
    }

    /// Whether the penalty is smooth around b.
    bool is_interior(double b) const { return b != 0 && lower < b && b < upper; }
    /// The point nearest to `target` that can be reached from b without passing a kink or a limit.
    double reachable(double b, double target) const {
        if (b == 0) return 0;
        return std::clamp(target, l1 > 0 && b > 0 ? 0 : lower, l1 > 0 && b < 0 ? 0 : upper);
    }
};

}  // namespace statblitz::optim
