// How far a penalised objective lies above its minimum, from each column's correlation with the residual.
#pragma once

#include <limits>

#include "statblitz/optim/penalties/group.hpp"

namespace statblitz::optim {

/// Either the duality gap of |r|^2 / 2 + penalty, which is a bound; or the sum of what each term would gain
/// by a step of its own, which is an estimate that suits any loss.
///
/// The gap takes the better of two dual points: r scaled into the dual's box, with the ridge term read as
/// extra rows; and r itself, which is feasible when there is a ridge term. Both are written as sums of terms
/// that vanish at the optimum, so no large numbers cancel. It needs limits that are 0 or infinite.
class Suboptimality {
public:
    /// `magnitude` is that of the terms that cancel in the residual, and sets the rounding to allow for.
    static Suboptimality duality_gap(double squared_residual, double response_norm, double magnitude) {
        Suboptimality gap;
        gap.squared_residual_ = squared_residual;
        gap.response_norm_ = response_norm;
        gap.rounding_ = 8 * std::numeric_limits<double>::epsilon() * magnitude;
        return gap;
    }

    /// Starts from `known`. The loss bends along a column by `curvature` times its squared norm.
    static Suboptimality gains(double known = 0, double curvature = 1) {
        Suboptimality sum;
        sum.estimate_ = known;
        sum.curvature_ = curvature;
        return sum;
    }

    void add(const ElasticNet& term, double norm, double b, double correlation) {
        if (curvature_ > 0) {
            const double curvature = curvature_ * norm * norm,
                         step = term.minimizer(correlation + curvature * b, curvature) - b;
            estimate_ += (correlation - term.l2 * b - (curvature + term.l2) * step / 2) * step -
                         term.l1 * (std::abs(b + step) - std::abs(b));
        } else if (term.is_free()) {
            // The dual needs this correlation to vanish. The solver sees to that; what is left is charged in
            // proportion to how far the coefficient could move.
            const double left = b != 0 ? std::abs(correlation) : term.dual_norm(correlation);
            estimate_ +=
                std::max(left - rounding_ * norm, 0.0) * 2 * std::max(std::abs(b), response_norm_ / norm);
        } else {
            const double net = b == 0 ? correlation : correlation - term.l2 * b;
            if (b != 0) add_primal(term.value(b), term.l2 * b * b, b * correlation);
            add_dual(term.l1, term.l2, term.dual_norm(correlation), term.dual_norm(net) - rounding_ * norm);
        }
    }

    void add(const GroupPenalty& term, const double* norms, const double* b, const double* correlations);

    double value() const {
        const double scaled =
            (1 - shrink_) * (1 - shrink_) * squared_residual_ / 2 + lasso_term_ - shrink_ * alignment_;
        return estimate_ + std::max(std::min(scaled, unscaled_), 0.0);
    }

private:
    /// `ridge` is l2 |b|^2 and `gain` is b'c.
    void add_primal(double value, double ridge, double gain) {
        lasso_term_ += value - ridge / 2;
        alignment_ += gain - ridge;
        squared_residual_ += ridge;
        unscaled_ += value - gain;
    }

    /// The dual norms are those of c and of c - l2 b.
    void add_dual(double l1, double l2, double dual_norm, double net_dual_norm) {
        if (net_dual_norm > l1) shrink_ = std::min(shrink_, l1 / net_dual_norm);
        if (const double excess = dual_norm - l1; excess > 0)
            unscaled_ += l2 > 0 ? excess / l2 * excess / 2 : HUGE_VAL;
    }

    double curvature_ = 0, squared_residual_ = 0, response_norm_ = 0, rounding_ = 0;
    double shrink_ = 1, lasso_term_ = 0, alignment_ = 0, unscaled_ = 0, estimate_ = 0;
};

}  // namespace statblitz::optim
