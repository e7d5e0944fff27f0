#include "statblitz/optim/coordinate_descent.hpp"

#include <numeric>

#include "statblitz/optim/anderson.hpp"

namespace statblitz::optim {
namespace {

constexpr double epsilon = std::numeric_limits<double>::epsilon();

}  // namespace

Suboptimality CoordinateDescent::empty_gap() const {
    if (!by_gap_) return Suboptimality::gains();
    const double response_norm = std::sqrt(set_.origin_squares);
    double magnitude = response_norm;
    for (const Index k : support_) magnitude += norms_[k] * std::abs(set_.coef(k));
    return Suboptimality::duality_gap(std::max(set_.squared_residual(), 0.0), response_norm, magnitude);
}

double CoordinateDescent::sweep(std::span<const Index> members) {
    Suboptimality estimate = empty_gap();
    const double step_cost = set_.step_cost();
    const Index n = length(members),
                steps_between_checks = chunk_size(static_cast<Index>(step_cost), 1 << 22);
    for (Index a = 0; a < n;) {
        context_.checkpoint();
        for (const Index end = std::min(n, a + steps_between_checks); a < end;) {
            if (a + 4 < n) set_.prefetch(members[a + 4]);
            const Index k = members[a], coordinate = set_.coordinate(k);
            if (const Index g = penalty_.group_of(coordinate); g >= 0) {
                a += step_group(k, g, estimate);
                continue;
            }
            const ElasticNet own = penalty_[coordinate];
            const double coef = set_.coef(k), correlation = set_.correlation(k),
                         curvature = set_.squared_norm(k);
            estimate.add(own, norms_[k], coef, correlation);
            set_.move_to(k, own.minimizer(correlation + curvature * coef, curvature));
            ++a;
        }
    }
    set_.settle();
    credit_ += step_cost * length(set_.has_gram() ? support_ : members);
    return estimate.value();
}

const double* CoordinateDescent::group_gram(Index k, Index size) {
    if (size > 16 || (set_.design().is_sparse() && !set_.has_gram())) return nullptr;
    std::vector<double>& block = group_grams_[k];
    if (block.empty()) {
        block.resize(size * size);
        const auto members = std::span(everyone_).subspan(k, size);
        set_.gram(members, members, {block.data(), size, size});
    }
    return block.data();
}

// Proximal gradient steps, under a multiple of the group's diagonal. The multiple rises whenever a step shows
// it too small, which can happen only a few times.
Index CoordinateDescent::step_group(Index k, Index g, Suboptimality& estimate) {
    const Index size = penalty_.group_term(g, term_).size();
    for (Index a = 0; a < size && size <= 16 && k + size + a < set_.size(); ++a) set_.prefetch(k + size + a);
    scratch_.resize(5 * size);
    double *coefs = scratch_.data(), *correlations = coefs + size, *curvatures = correlations + size,
           *next = curvatures + size, *step = next + size;
    for (Index a = 0; a < size; ++a) coefs[a] = set_.coef(k + a), correlations[a] = set_.correlation(k + a);
    if (term_.norm(coefs) == 0) {
        std::copy_n(correlations, size, next);
        if (term_.dual_norm(next) <= term_.weight) return size;
    }
    estimate.add(term_, &norms_[k], coefs, correlations);
    const double least = term_.stiffness.empty() ? 0 : *std::max_element(&norms_[k], &norms_[k] + size);
    const bool is_diagonal = !set_.has_gram() && set_.output(k + size - 1) - set_.output(k) == size - 1;
    // With the group's own Gram matrix, further steps need not touch the rows.
    const double* block = is_diagonal ? nullptr : group_gram(k, size);
    const bool is_local = block || set_.has_gram();
    const Index max_rounds = is_local ? std::min<Index>(8, 1 + set_.step_cost() / (32 + 2 * size)) : 1;
    double first_length = 0;
    for (Index round = 0; round < max_rounds; ++round) {
        for (Index a = 0; a < size; ++a) {
            curvatures[a] = coherences_[k] * std::max(set_.squared_norm(k + a), least * least);
            next[a] = correlations[a] + curvatures[a] * coefs[a];
        }
        term_.minimize(next, curvatures);
        double assumed = 0, found = 0;
        for (Index a = 0; a < size; ++a) {
            step[a] = next[a] - coefs[a];
            coefs[a] = next[a];
            assumed += curvatures[a] * step[a] * step[a];
        }
        if (round == 0) first_length = assumed;
        if (is_diagonal || assumed <= 0.01 * first_length) break;
        for (Index a = 0; a < size && !is_local; ++a) set_.move_to(k + a, coefs[a]);
        for (Index a = 0; a < size; ++a) {
            const double change = block      ? std::inner_product(step, step + size, block + a * size, 0.0)
                                  : is_local ? linalg::dot(set_.gram_row(k + a) + k, step, size)
                                             : correlations[a] - set_.correlation(k + a);
            correlations[a] -= change;
            found += step[a] * change;
        }
        if (found > 1.2 * assumed) coherences_[k] = std::min<double>(size, coherences_[k] * found / assumed);
    }
    for (Index a = 0; a < size; ++a) set_.move_to(k + a, coefs[a]);
    return size;
}

bool CoordinateDescent::attempt(std::span<const double> target, double fraction) {
    const auto objective = [&] {
        return set_.squared_residual() / 2 +
               penalty_.tangent_value(set_.coordinates(), set_.state.coefs.data());
    };
    const double before = objective() + 64 * epsilon * set_.origin_squares;
    saved_ = set_.state;
    for (Index a = 0; a < length(support_); ++a) {
        if (a + 4 < length(support_)) set_.prefetch(support_[a + 4]);
        const Index k = support_[a];
        set_.move_to(k, fraction == 1 ? target[k] : set_.coef(k) + fraction * (target[k] - set_.coef(k)));
    }
    set_.settle();
    if (objective() <= before) return true;
    std::swap(set_.state, saved_);
    return false;
}

void CoordinateDescent::newton_step(SupportNewton& newton, std::span<const Index> members) {
    const std::vector<double> target = newton.target(members);
    for (double fraction = 1; !attempt(target, fraction) && newton.was_curved() && fraction > 0.01;)
        fraction /= 3;
}

double CoordinateDescent::accelerated_sweeps(double tolerance) {
    const Index n = length(support_);
    Buffer<double> storage((anderson_depth + 1) * n);
    const MatrixView<double> iterates = storage.matrix(anderson_depth + 1, n);
    double estimate = 0;
    for (Index t = 0; t <= anderson_depth; ++t) {
        if (t > 0 && (estimate = sweep(support_)) <= tolerance) return estimate;
        for (Index a = 0; a < n; ++a) iterates(t, a) = set_.coef(support_[a]);
    }
    std::vector<double> units(n), target = set_.state.coefs;
    for (Index a = 0; a < n; ++a) units[a] = norms_[support_[a]];
    const std::vector<double> point = anderson_point(iterates, units);
    for (Index a = 0; a < length(point); ++a) {
        const Index k = support_[a];
        target[k] = penalty_[set_.coordinate(k)].reachable(target[k], point[a]);
    }
    if (!point.empty()) attempt(target);
    return estimate;
}

Suboptimality CoordinateDescent::exact_gap(bool after_newton) {
    // The gap is a bound only where the unpenalised coefficients are optimal for the others.
    std::vector<Index> free;
    std::ranges::copy_if(interior_, std::back_inserter(free),
                         [&](Index k) { return set_.coef(k) != 0 && penalty_.is_free(set_.coordinate(k)); });
    if (!free.empty() && std::isfinite(free_newton_.cost(free))) newton_step(free_newton_, free);
    set_.correlations(correlations_);
    Suboptimality gap = by_gap_ || !after_newton ? empty_gap() : Suboptimality::gains(0, independence());
    penalty_.for_terms(
        set_.coordinates(),
        [&](Index k) { gap.add(penalty_[set_.coordinate(k)], norms_[k], set_.coef(k), correlations_[k]); },
        [&](Index k, Index g) {
            gap.add(penalty_.group_term(g, term_), &norms_[k], &set_.state.coefs[k], &correlations_[k]);
        });
    return gap;
}

void CoordinateDescent::find_support() {
    support_.clear();
    const auto add_if_used = [&](Index first, Index size) {
        const auto members = std::span(everyone_).subspan(first, size);
        if (std::ranges::any_of(members, [&](Index k) { return set_.coef(k) != 0; }))
            std::ranges::copy(members, std::back_inserter(support_));
    };
    penalty_.for_terms(
        set_.coordinates(), [&](Index k) { add_if_used(k, 1); },
        [&](Index k, Index g) { add_if_used(k, length(penalty_.group(g))); });
    interior_.clear();
    std::ranges::copy_if(support_, std::back_inserter(interior_),
                         [&](Index k) { return penalty_[set_.coordinate(k)].is_interior(set_.coef(k)); });
}

// Among nearly collinear columns, a sweep admits hundreds where one is needed, and the Newton step may then
// drop the needed one.
void CoordinateDescent::active_set_steps(double tolerance, Index max_steps) {
    for (Index step = 0; step < max_steps && exact_gap().value() > tolerance; ++step) {
        Index entering = -1;
        double longest = 0, target = 0;
        for (const Index k : everyone_) {
            const ElasticNet own = penalty_[set_.coordinate(k)];
            const double coef = set_.coef(k), curvature = set_.squared_norm(k);
            if (own.is_interior(coef) || penalty_.group_of(set_.coordinate(k)) >= 0) continue;
            const double best = own.minimizer(correlations_[k] + curvature * coef, curvature),
                         distance = std::abs(best - coef) * norms_[k];
            if (distance > longest) longest = distance, entering = k, target = best;
        }
        if (entering < 0) return;
        set_.move_to(entering, target);
        set_.settle();
        find_support();
        newton_step(newton_, interior_);
        context_.checkpoint();
    }
}

void CoordinateDescent::forget() {
    newton_.forget();
    free_newton_.forget();
    for (std::vector<double>& block : group_grams_) block.clear();
    for (const Index k : everyone_) norms_[k] = std::sqrt(set_.squared_norm(k));
}

CoordinateDescent::Outcome CoordinateDescent::solve(Goal goal) {
    for (Index k = length(everyone_); k < set_.size(); ++k) {
        everyone_.push_back(k);
        norms_.push_back(std::sqrt(set_.squared_norm(k)));
        coherences_.push_back(1);
    }
    group_grams_.resize(penalty_.n_groups() > 0 ? set_.size() : 0);
    credit_ += goal.credit;
    double tolerance = goal.tolerance;
    find_support();
    for (Index iteration = 1;; ++iteration) {
        double estimate = sweep(everyone_);
        if (iteration == 1 && goal.reduction > 0) tolerance = std::max(tolerance, goal.reduction * estimate);
        find_support();
        // A Newton step that takes only microseconds is always taken, since it is exact.
        constexpr double negligible_cost = 3e4;
        const double newton_cost = newton_.cost(interior_);
        const bool is_newtons_turn =
            newton_cost <= credit_ + negligible_cost || (iteration % 8 == 0 && std::isfinite(newton_cost));
        if (is_newtons_turn) {
            newton_step(newton_, interior_);
            if (iteration >= 4 && !newton_.was_curved())
                active_set_steps(tolerance, std::min<Index>(8 * iteration, 128));
            credit_ = estimate = 0;
        } else if (estimate > tolerance) {
            estimate = accelerated_sweeps(tolerance);
        }
        // The estimate lags by a sweep, so the exact measure is often well below it.
        if (!by_gap_ && !is_newtons_turn && estimate <= tolerance)
            return {Suboptimality::gains(estimate), iteration};
        const bool is_last = iteration >= goal.max_iterations;
        if (set_.has_gram() || estimate <= 2 * tolerance || iteration % 4 == 0 || is_last) {
            const Suboptimality gap = exact_gap(is_newtons_turn);
            if (gap.value() <= tolerance || is_last) return {gap, iteration};
        }
    }
}

}  // namespace statblitz::optim
