#include "statblitz/optim/proximal_newton.hpp"

#include <numeric>

#include "statblitz/optim/anderson.hpp"

namespace statblitz::optim {
namespace {

constexpr double rounding = 1e-13;       // of an objective, relative to it
constexpr double outlier_share = 1e-30;  // of the mean curvature: the least for any row, once one is far out
constexpr Index memory = 8;              // of the extrapolation

double sum_of(const std::vector<double>& values) {
    return std::reduce(values.begin(), values.end());
}

std::vector<linalg::Design*> clone_into(std::vector<std::unique_ptr<linalg::Design>>& owners,
                                        const linalg::Design& design) {
    std::vector<linalg::Design*> pointers;
    for (auto& owner : owners) pointers.push_back((owner = design.clone()).get());
    return pointers;
}

}  // namespace

ProximalNewton::ProximalNewton(const CenteredData& data, Loss& loss, const NullModel& null, Penalty& penalty,
                               Index n_alphas, double saturation, Context& context)
    : data_(data),
      loss_(loss),
      null_(null),
      penalty_(penalty),
      context_(context),
      n_outputs_(length(loss.slopes)),
      n_alphas_(n_alphas),
      saturation_(loss.can_separate() ? saturation : 0),
      designs_(n_outputs_),
      weights_(n_outputs_),
      set_(clone_into(designs_, *data.design), 4 * n_alphas, context),
      descent_(set_, penalty, false, context),
      direction_(null.scores) {
    objective_ = loss_value_ = loss.evaluate(null.scores, 0, null.scores, context);
    reweigh(false);
}

void ProximalNewton::add(std::span<const Index> coordinates) {
    if (coordinates.empty()) return;
    set_.add(coordinates);
    must_reweigh_ |= full_.has_value();
    full_.reset();
}

double ProximalNewton::evaluate(Point& point) {
    point.coefs.resize(set_.size());
    point.scored.resize(set_.size());
    for (Index m = 0; m < set_.size(); ++m) point.scored[m] = point.coefs[m] - point.scored[m];
    context_.parallel_for(n_outputs_, [&](Index k, int) {
        add_columns(*data_.design, set_.part(k), point.scored, 1, point.scores[k], context_);
    });
    point.scored = point.coefs;
    loss_value_ = loss_.evaluate(point.scores, 0, point.scores, context_);
    return loss_value_ + penalty_.value(set_.coordinates(), point.coefs.data());
}

// A badly fitted row may have a slope and hardly any curvature, but it cannot gain more than the whole loss.
// The other floor keeps every column's norm above 0.
void ProximalNewton::reweigh(bool in_full) {
    context_.parallel_for(n_outputs_, [&](Index k, int) {
        const std::vector<double>&slopes = loss_.slopes[k].values, &curvatures = loss_.curvatures[k].values;
        const double total = sum_of(curvatures), steep = loss_value_ > 0 ? 0.01 / loss_value_ : 0;
        if (total == 0 && !weights_[k].empty()) return;
        const double least = (total > 0 ? least_share_ * total : 1) / data_.total_weight;
        weights_[k].resize(slopes.size());
        for (Index i = 0; i < length(slopes); ++i)
            weights_[k][i] =
                std::max({curvatures[i], steep * slopes[i] * slopes[i], least * data_.weight(i)});
        designs_[k]->reweigh(weights_[k]);
    });
    set_.reweigh();
    if (in_full) {
        full_.emplace(data_, loss_, set_, context_);
        crawled_ = 0;
    }
    must_reweigh_ = false;
    descent_.forget();
    unit_ = 1;
    drift_ = wasted_ = 0;
    is_fresh_ = true;
    if ((loss_.is_diagonal() || in_full) && penalty_.is_convex()) history_.clear();
}

double ProximalNewton::pass_cost() const {
    const double stored = set_.column_cost() * set_.size(), size = set_.has_gram() ? set_.size() : 0;
    return (data_.design->is_sparse() ? 8 : 2) * stored + 20.0 * n_outputs_ * data_.design->rows() +
           2 * size * size;
}

void ProximalNewton::update_model(Index n_steps) {
    if (!set_.has_gram() || must_reweigh_) return reweigh(false);
    if (!loss_.is_diagonal() && n_steps >= 4) {
        crawled_ += pass_cost();
        const double product_cost =
            set_.column_cost() * set_.size() + 4.0 * n_outputs_ * data_.design->rows();
        if (crawled_ >= (data_.design->is_sparse() ? 3 : 0.3) * set_.size() * product_cost)
            return reweigh(true);
    }
    is_fresh_ = false;
    const double n = data_.design->rows(), size = set_.size();
    double total = 0, assumed = 0, misplaced = 0, products = 0;
    for (Index k = 0; k < n_outputs_; ++k) {
        total += sum_of(loss_.curvatures[k].values);
        assumed += designs_[k]->total_weight();
        products += std::pow(length(set_.part(k).members) * set_.column_cost(), 2) / n / 2;
    }
    if (n_steps == 0 && total > 0) unit_ = total / assumed;
    for (Index k = 0; k < n_outputs_; ++k) {
        const std::vector<double>& curvatures = loss_.curvatures[k].values;
        misplaced +=
            std::transform_reduce(curvatures.begin(), curvatures.end(), weights_[k].begin(), 0.0, std::plus(),
                                  [&](double now, double then) { return std::abs(now - unit_ * then); });
    }
    drift_ = total > 0 ? misplaced / total : 0;
    const double cost =
        (data_.design->is_sparse() ? 6 : 0.12) * products + pass_cost() + size * size * size / 24;
    wasted_ += std::min(1.0, 2 * drift_) * pass_cost();
    const bool pays = (wasted_ >= cost && !full_) || cost < 3e4 || (n_alphas_ == 1 && drift_ > 0.3);
    if (drift_ > 1e-6 && pays) reweigh(full_.has_value());
}

// The model's columns are centred under its own weights, which frees them from the intercepts.
template <class Visit>
void ProximalNewton::for_shifts(Visit visit) const {
    for (Index k = 0; k < n_outputs_ && data_.intercept; ++k) {
        const auto& [members, columns] = set_.part(k);
        for (Index m = 0; full_ && m < set_.size(); ++m) visit(k, m, full_->shift(m, k));
        for (Index a = 0; !full_ && a < length(members); ++a)
            visit(k, members[a], designs_[k]->means()[columns[a]] - data_.design->means()[columns[a]]);
    }
}

std::vector<double> ProximalNewton::anchor_model(const Point& point) {
    WorkingSet::State& origin = set_.origin;
    origin.coefs = point.coefs;
    origin.correlations.resize(set_.has_gram() ? set_.size() : 0);
    set_.state.residuals.resize(n_outputs_);
    std::vector<double> sums(n_outputs_);
    context_.parallel_for(n_outputs_, [&](Index k, int) {
        linalg::Residual& slopes = loss_.slopes[k];
        sums[k] = slopes.pending = data_.intercept ? sum_of(slopes.values) : 0;
        const auto& [members, columns] = set_.part(k);
        std::vector<double> values(set_.has_gram() ? members.size() : slopes.values.size());
        if (set_.has_gram()) {
            data_.design->correlate(columns, slopes, values.data(), context_);
            for (Index a = 0; a < length(members); ++a) origin.correlations[members[a]] = -values[a] / unit_;
        } else {
            for (Index i = 0; i < length(values); ++i)
                values[i] = -slopes.values[i] / (weights_[k][i] + 1e-300);
            set_.state.residuals[k] = designs_[k]->response(values).centered;
        }
    });
    if (set_.has_gram())
        for_shifts(
            [&](Index k, Index m, double shift) { origin.correlations[m] += shift * sums[k] / unit_; });
    if (full_) full_->solve(sums);
    for (Index k = 0; k < n_outputs_; ++k) sums[k] /= unit_ * (full_ ? 1 : designs_[k]->total_weight());
    set_.state.coefs = origin.coefs;
    set_.state.correlations = origin.correlations;
    set_.origin_squares = set_.has_gram() ? 2 * std::abs(objective_) / unit_ : set_.squared_residual();
    return sums;
}

ProximalNewton::Target ProximalNewton::minimize_model(const Point& point, double enough) {
    const std::vector<double> falls = anchor_model(point);
    penalty_.set_unit(unit_);
    descent_.solve({.tolerance = 0.03 * enough / unit_,
                    .max_iterations = 50,
                    .reduction = 1e-3,
                    .credit = pass_cost() / 2});
    penalty_.set_unit(1);
    Target target{{set_.state.coefs, point.intercepts, Scores(n_outputs_), {}}, {}};
    Point& end = target.point;
    for (Index k = 0; k < n_outputs_; ++k) end.intercepts[k] -= falls[k];
    for_shifts([&](Index k, Index m, double shift) {
        end.intercepts[k] -= shift * (end.coefs[m] - point.coefs[m]);
    });
    if (loss_.ignores_common_shift()) {
        shift_outputs(end.coefs);
        const double mean = sum_of(end.intercepts) / n_outputs_;
        for (double& intercept : end.intercepts) intercept -= mean;
    }
    context_.parallel_for(n_outputs_, [&](Index k, int) {
        end.scores[k].values.assign(data_.design->rows(), end.intercepts[k]);
        add_columns(*data_.design, set_.part(k), end.coefs, 1, end.scores[k], context_);
        std::ranges::transform(end.scores[k].values, point.scores[k].values, direction_[k].values.begin(),
                               std::minus());
    });
    end.scored = end.coefs;
    for (Index k = 0; k < n_outputs_; ++k)
        target.step.push_back((end.intercepts[k] - point.intercepts[k]) *
                              std::sqrt(designs_[k]->total_weight()));
    for (Index m = 0; m < set_.size(); ++m)
        target.step.push_back((end.coefs[m] - point.coefs[m]) * std::sqrt(set_.squared_norm(m)));
    return target;
}

// The model does not know that the loss is flat along a shift of a column's coefficients for all outputs. The
// shift of least elastic net lies between two of them, or at one.
void ProximalNewton::shift_outputs(std::vector<double>& coefs) const {
    std::vector<double> shifted = coefs, sorted;
    std::vector<Index> members;
    for (const Index j : set_.part(0).columns) {
        members.clear();
        sorted.clear();
        for (Index m; length(members) < n_outputs_ &&
                      (m = set_.member(length(members) * data_.design->cols() + j)) >= 0;) {
            members.push_back(m);
            sorted.push_back(coefs[m]);
        }
        if (length(members) < n_outputs_) continue;
        std::ranges::sort(sorted);
        const ElasticNet term = penalty_[j];
        const double mean = sum_of(sorted) / n_outputs_;
        double shift =
            term.l1 == 0 ? mean : std::clamp(0.0, sorted[(n_outputs_ - 1) / 2], sorted[n_outputs_ / 2]);
        for (Index below = 1; below < n_outputs_ && term.l1 > 0 && term.l2 > 0; ++below) {
            const double stationary = mean + term.l1 / term.l2 * (n_outputs_ - 2 * below) / n_outputs_;
            shift = std::clamp(stationary, sorted[below - 1], sorted[below]);
            if (stationary <= sorted[below]) break;
        }
        shift = std::clamp(shift, sorted.back() - term.upper, sorted.front() - term.lower);
        for (const Index m : members) shifted[m] = std::clamp(coefs[m] - shift, term.lower, term.upper);
    }
    const auto value = [&](const std::vector<double>& b) {
        return penalty_.tangent_value(set_.coordinates(), b.data());
    };
    if (value(shifted) <= value(coefs)) coefs = shifted;
}

bool ProximalNewton::extrapolate(Point& point, double slope) {
    const Index depth = length(history_), width = length(history_.back().step);
    if (depth < 2) return false;
    Buffer<double> steps(depth * width);
    std::vector<const Point*> points;
    for (const Target& target : history_) {
        std::ranges::copy(target.step, &steps[length(points) * width]);
        points.push_back(&target.point);
    }
    const std::vector<double> weights = anderson_weights(steps.matrix(depth, width));
    if (weights.empty()) return false;
    Point mixed = mix(points, weights, set_, penalty_);
    const double reached = evaluate(mixed);
    if (!(reached <= objective_ * (1 + rounding) - 0.4 * slope)) return false;
    point = std::move(mixed);
    objective_ = reached;
    return true;
}

bool ProximalNewton::backtrack(Point& point, double slope) {
    const Point* ends[] = {&point, &history_.back().point};
    for (double step = 0.5; step > 1e-14; step /= step > 0.01 ? 2 : 8) {
        const double weights[] = {1 - step, step};
        Point between = mix(ends, weights, set_, penalty_);
        between.coefs = between.scored;
        if (const double reached = evaluate(between); reached <= objective_ - 0.01 * step * slope) {
            point = std::move(between);
            objective_ = reached;
            return true;
        }
    }
    evaluate(point);
    return false;
}

double ProximalNewton::aim(const Point& point, double enough) {
    penalty_.linearize(set_.coordinates(), point.coefs.data());
    Target target = minimize_model(point, enough);
    if (length(history_) == memory) history_.pop_front();
    const Point& end = history_.emplace_back(std::move(target)).point;
    double slope = penalty_.tangent_value(set_.coordinates(), point.coefs.data()) -
                   penalty_.tangent_value(set_.coordinates(), end.coefs.data());
    for (Index k = 0; k < n_outputs_; ++k)
        slope -=
            linalg::dot(loss_.slopes[k].values.data(), direction_[k].values.data(), data_.design->rows());
    return slope;
}

double ProximalNewton::step(Point& point, double enough, double noise) {
    const double slope = aim(point, enough);
    double promise = std::max(slope / 2, 0.0);
    if (promise > enough && extrapolate(point, slope)) return promise;
    Point& end = history_.back().point;
    const double reached = evaluate(end), gain = objective_ - reached;
    // If the model bends more than the loss does, the line has more to give than the model promised.
    if (slope > 100 * noise) promise *= std::max(1.0, slope / std::max(2 * (slope - gain), 0.01 * slope));
    if (gain >= (promise <= enough ? -enough : 0.01 * slope) - noise) {
        point = end;
        objective_ = reached;
        return promise;
    }
    if (backtrack(point, slope)) return std::max(promise, 2 * enough);
    history_.clear();
    // Under a fresh model, only rounding can stop a descent.
    if (is_fresh_) return promise <= 1e4 * noise ? 0 : HUGE_VAL;
    reweigh(full_.has_value());
    return std::max(promise, 2 * enough);
}

bool ProximalNewton::has_free_member() const {
    return std::ranges::any_of(set_.coordinates(), [&](Index c) { return penalty_.is_free(c); });
}

bool ProximalNewton::is_outgrown() const {
    for (Index k = 0; k < n_outputs_; ++k) {
        const double least = 10 * least_share_ * designs_[k]->total_weight() / data_.total_weight;
        for (Index i = 0; i < length(weights_[k]); ++i) {
            if (weights_[k][i] > least && unit_ * weights_[k][i] > 2 * loss_.curvatures[k].values[i])
                return true;
        }
    }
    return false;
}

bool ProximalNewton::moves_flat_rows(double share) const {
    if (!loss_.has_log_link()) return false;
    double plain = 0, curved = 0, total = 0;
    for (Index k = 0; k < n_outputs_; ++k) {
        const std::vector<double>&moved = direction_[k].values, &h = loss_.curvatures[k].values;
        plain += linalg::squared_norm(moved), total += sum_of(h);
        curved += std::transform_reduce(h.begin(), h.end(), moved.begin(), 0.0, std::plus(),
                                        [](double weight, double step) { return weight * step * step; });
    }
    return curved * n_outputs_ * data_.design->rows() < share * plain * total;
}

void ProximalNewton::solve(Attempt& attempt, double tol, Index max_iter) {
    Point& point = attempt.point;
    if (!std::isfinite(objective_ = evaluate(point))) objective_ = evaluate(point = null_point());
    history_.clear();
    // Steps converge only linearly unless the model can be exact, so several count as one iteration.
    const Index per_iteration = loss_.is_diagonal() && penalty_.is_convex() ? 1 : 10;
    const Index max_steps = (max_iter - attempt.iterations) * per_iteration;
    // An old model hides what a few rows whose curvature has fallen could still gain, as those of a rare
    // level. Along a path each alpha is near the last, but a fit that stands alone must end on a model that
    // they have not outgrown.
    const bool is_alone = attempt.slack == 0 && (n_alphas_ == 1 || tol == 0);
    bool is_done = false, is_tight = false;
    double promise = HUGE_VAL;
    Index steps = 0;
    while (steps < max_steps && !is_done && !attempt.diverges) {
        const double size = std::abs(objective_) + null_.floor();
        attempt.tolerance = std::max(tol * tol, 1e-16) * size;
        const double enough = std::max(attempt.tolerance, attempt.slack);
        update_model(steps++);
        const bool is_old = !is_fresh_ && is_alone && is_outgrown();
        if (is_old && is_tight) reweigh(full_.has_value());
        const bool was_fresh = is_fresh_;
        promise = step(point, enough, rounding * size);
        if (promise == HUGE_VAL) steps = max_steps;
        is_done = promise <= enough;
        if (is_old && !was_fresh && promise <= std::max(enough, 1e-9 * size))
            is_done = false, is_tight = true;
        // A far outlier that the model fits holds all of its column's curvature, and promises little, until
        // its weight has followed its score.
        if (moves_flat_rows(steps < 8 ? 1e-3 : 0.1) && !has_free_member()) {
            is_done &= was_fresh && least_share_ == outlier_share &&
                       !is_moving(loss_, point.scores, direction_, data_);
            must_reweigh_ |= !is_done, least_share_ = outlier_share;
        }
        if (const bool is_slight = promise <= divergence_tolerance * size;
            (is_done || is_slight) && attempt.slack == 0 && has_free_member() &&
            is_moving(loss_, point.scores, direction_, data_)) {
            attempt.diverges = is_slight;
            is_done = is_slight;
        }
        // The loss of an exact fit may round to below 0.
        attempt.diverges |= std::max(loss_value_, 0.0) < saturation_ * null_.loss || loss_.is_near_overflow();
    }
    const double left = is_done || attempt.diverges ? (promise > attempt.tolerance && is_done ? promise : 0)
                                                    : std::max(promise, 2 * attempt.tolerance);
    attempt.gap = outside_measure(left);
    attempt.loss = loss_value_;
    attempt.iterations += ceil_div(steps, per_iteration);
}

// An outside column is taken to meet the mean curvature of the flattest output, and to be as collinear as
// any.
Suboptimality ProximalNewton::outside_measure(double known) const {
    double least = HUGE_VAL;
    for (const auto& design : designs_) least = std::min(least, design->total_weight());
    return Suboptimality::gains(known, descent_.independence() * unit_ * least / data_.total_weight);
}

void ProximalNewton::append_residuals(Scores& out) const {
    for (const linalg::Residual& slopes : loss_.slopes) {
        linalg::Residual& residual = out.emplace_back(slopes);
        for (double& value : residual.values) value = -value;
        residual.pending = data_.intercept ? sum_of(residual.values) : 0;
    }
}

Suboptimality ProximalNewton::correlate(Point& point, std::span<double> out) {
    if (!std::isfinite(evaluate(point))) evaluate(point = null_point());
    Scores residuals;
    append_residuals(residuals);
    data_.design->correlate(residuals, {out.data(), n_outputs_, data_.design->cols()}, context_);
    return outside_measure(0);
}

Index ProximalNewton::window() const {
    const linalg::Design& design = *data_.design;
    const double check_cost = (design.is_sparse() ? 4 : 2) * design.column_cost() * design.cols();
    const Index worthwhile = static_cast<Index>(2 * check_cost / pass_cost());
    return std::max<Index>(1, std::min(worthwhile, design.batch_size() / n_outputs_));
}

}  // namespace statblitz::optim
