#include "statblitz/optim/coordinate_descent.hpp"

#include "statblitz/optim/anderson.hpp"

namespace statblitz::optim {
namespace {

constexpr double epsilon = std::numeric_limits<double>::epsilon();

}  // namespace

DualityGap CoordinateDescent::empty_gap() const {
    const double response_norm = std::sqrt(set_.response().squared_norm);
    double magnitude = response_norm;
    for (const Index k : support_) magnitude += norms_[k] * std::abs(set_.coef(k));
    return {set_.squared_residual(), response_norm, magnitude};
}

double CoordinateDescent::sweep(std::span<const Index> members, const Penalty& penalty) {
    DualityGap estimate = empty_gap();
    const double step_cost = set_.step_cost();
    const Index steps_between_checks = chunk_size(static_cast<Index>(step_cost), 1 << 22);
    for (Index begin = 0; begin < length(members); begin += steps_between_checks) {
        context_.checkpoint();
        for (Index a = begin; a < std::min(length(members), begin + steps_between_checks); ++a) {
            if (a + 4 < length(members)) set_.prefetch(members[a + 4]);
            const Index k = members[a];
            const CoordinatePenalty own = penalty[set_.column(k)];
            const double coef = set_.coef(k), correlation = set_.correlation(k),
                         curvature = set_.squared_norm(k);
            estimate.add(own, norms_[k], coef, correlation);
            set_.move_to(k, own.minimizer(correlation + curvature * coef, curvature));
        }
    }
    credit_ += step_cost * length(set_.has_gram() ? support_ : members);
    return estimate.value();
}

template <class Change>
void CoordinateDescent::attempt(const Penalty& penalty, Change change) {
    const auto objective = [&] {
        double value = set_.squared_residual() / 2;
        for (const Index k : support_) value += penalty[set_.column(k)].value(set_.coef(k));
        return value;
    };
    const double before = objective() + 64 * epsilon * set_.response().squared_norm;
    saved_ = set_.state;
    change();
    if (!(objective() <= before)) std::swap(set_.state, saved_);
}

void CoordinateDescent::extrapolate(MatrixView<const double> iterates, const Penalty& penalty) {
    const Index n = iterates.cols;
    std::vector<double> units(n);
    for (Index a = 0; a < n; ++a) units[a] = norms_[support_[a]];
    const std::vector<double> point = anderson_point(iterates, units);
    if (point.empty()) return;
    attempt(penalty, [&] {
        for (Index a = 0; a < n; ++a) {
            if (a + 4 < n) set_.prefetch(support_[a + 4]);
            const Index k = support_[a];
            const double coef = point[a];
            const bool crosses = set_.coef(k) == 0 || (coef < 0) != (set_.coef(k) < 0);
            set_.move_to(k, crosses && penalty[set_.column(k)].stops_at_zero() ? 0 : coef);
        }
    });
}

double CoordinateDescent::accelerated_sweeps(const Penalty& penalty, double tolerance) {
    Buffer<double> storage((anderson_depth + 1) * length(support_));
    const MatrixView<double> iterates = storage.matrix(anderson_depth + 1, length(support_));
    double estimate = 0;
    for (Index t = 0; t <= anderson_depth; ++t) {
        if (t > 0 && (estimate = sweep(support_, penalty)) <= tolerance) return estimate;
        for (Index a = 0; a < iterates.cols; ++a) iterates(t, a) = set_.coef(support_[a]);
    }
    extrapolate(iterates, penalty);
    return estimate;
}

DualityGap CoordinateDescent::exact_gap(const Penalty& penalty) {
    // The gap is a bound only where the unpenalised coefficients are optimal for the others.
    std::vector<Index> free;
    std::ranges::copy_if(support_, std::back_inserter(free),
                         [&](Index k) { return penalty[set_.column(k)].is_free(); });
    if (!free.empty() && std::isfinite(free_newton_.cost(free, penalty))) {
        attempt(penalty, [&] { free_newton_.minimize(free, penalty); });
    }
    set_.correlations(correlations_);
    DualityGap gap = empty_gap();
    for (const Index k : everyone_)
        gap.add(penalty[set_.column(k)], norms_[k], set_.coef(k), correlations_[k]);
    return gap;
}

void CoordinateDescent::find_support() {
    support_.clear();
    std::ranges::copy_if(everyone_, std::back_inserter(support_), [&](Index k) { return set_.coef(k) != 0; });
}

// Among nearly collinear columns, a sweep admits hundreds where one is needed, and the Newton step may then
// drop the needed one.
void CoordinateDescent::active_set_steps(const Penalty& penalty, double tolerance, Index max_steps) {
    for (Index step = 0; step < max_steps && exact_gap(penalty).value() > tolerance; ++step) {
        Index entering = -1;
        double largest_excess = 0;
        for (const Index k : everyone_) {
            const CoordinatePenalty own = penalty[set_.column(k)];
            const double excess = (own.dual_norm(correlations_[k]) - own.l1) / norms_[k];
            if (set_.coef(k) == 0 && excess > largest_excess) largest_excess = excess, entering = k;
        }
        if (entering < 0) return;
        set_.move_to(entering, penalty[set_.column(entering)].minimizer(correlations_[entering],
                                                                        set_.squared_norm(entering)));
        find_support();
        attempt(penalty, [&] { newton_.minimize(support_, penalty); });
        context_.checkpoint();
    }
}

CoordinateDescent::Outcome CoordinateDescent::solve(const Penalty& penalty, double tolerance,
                                                    Index max_iterations) {
    for (Index k = length(everyone_); k < set_.size(); ++k) {
        everyone_.push_back(k);
        norms_.push_back(std::sqrt(set_.squared_norm(k)));
    }
    find_support();
    for (Index iteration = 1;; ++iteration) {
        double estimate = sweep(everyone_, penalty);
        find_support();
        // A Newton step that takes only microseconds is always taken, since it is exact.
        constexpr double negligible_cost = 3e4;
        const double newton_cost = newton_.cost(support_, penalty);
        if (newton_cost <= credit_ + negligible_cost || (iteration % 8 == 0 && std::isfinite(newton_cost))) {
            attempt(penalty, [&] { newton_.minimize(support_, penalty); });
            if (iteration >= 4) active_set_steps(penalty, tolerance, std::min<Index>(8 * iteration, 128));
            credit_ = estimate = 0;
        } else if (estimate > tolerance) {
            estimate = accelerated_sweeps(penalty, tolerance);
        }
        // The estimate lags by a sweep, so the exact gap is often well below it.
        if (set_.has_gram() || estimate <= 2 * tolerance || iteration % 4 == 0 ||
            iteration >= max_iterations) {
            const DualityGap gap = exact_gap(penalty);
            if (gap.value() <= tolerance || iteration >= max_iterations) return {gap, iteration};
        }
    }
}

}  // namespace statblitz::optim
