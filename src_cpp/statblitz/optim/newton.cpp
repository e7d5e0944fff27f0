// A smooth problem takes truncated Newton steps: conjugate gradients under a Preconditioner, then a line
// search on the scores, which needs no pass over X. An L1 term takes proximal Newton steps, each a weighted
// Lasso. Those see one output at a time, so with several outputs a smooth step on the support follows to
// couple them.
#include "statblitz/optim/newton.hpp"

#include <numeric>

#include "statblitz/optim/penalized_path.hpp"
#include "statblitz/optim/penalty.hpp"
#include "statblitz/optim/preconditioner.hpp"

namespace statblitz::optim {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double rounding = 1e-13;  // of an objective, relative to it

double dot(const std::vector<double>& a, const std::vector<double>& b) {
    return linalg::dot(a.data(), b.data(), length(a));
}

double dot(const Scores& a, const Scores& b) {
    double sum = 0;
    for (Index k = 0; k < length(a); ++k) sum += dot(a[k].values, b[k].values);
    return sum;
}

void add(const std::vector<double>& x, double factor, std::vector<double>& y) {
    linalg::add_scaled(x.data(), factor, y.data(), length(x));
}

void add(const Scores& x, double factor, Scores& y) {
    for (Index k = 0; k < length(x); ++k) add(x[k].values, factor, y[k].values);
}

/// Subtracts from each column of `matrix` its mean.
void center_columns(MatrixView<double> matrix) {
    std::vector<double> sums(matrix.cols);
    for (Index k = 0; k < matrix.rows; ++k) linalg::add_scaled(matrix.row(k), 1.0, sums.data(), matrix.cols);
    for (Index k = 0; k < matrix.rows; ++k)
        linalg::add_scaled(sums.data(), -1.0 / matrix.rows, matrix.row(k), matrix.cols);
}

}  // namespace

void ScoreLoss::multiply_by_hessian(Scores& change) const {
    for (Index k = 0; k < length(change); ++k)
        std::ranges::transform(change[k].values, curvatures[k].values, change[k].values.begin(),
                               std::multiplies());
}

NewtonSolver::NewtonSolver(const CenteredData& data, ScoreLoss& loss, Context& context)
    : data_(data),
      design_(*data.design),
      loss_(loss),
      context_(context),
      n_outputs_(length(loss.slopes)),
      n_cols_(design_.cols()),
      width_(n_cols_ + 1),
      coefs_(n_outputs_ * width_),
      scores_(n_outputs_, design_.zero()),
      change_(scores_) {
    require(length(loss.slopes[0].values) == design_.rows(), "there must be one response for each row");
}

void NewtonSolver::set_coefs(std::span<const double> coefs) {
    require(coefs.size() == coefs_.size(), "the initial coefficients have the wrong shape");
    for (Index k = 0; k < n_outputs_; ++k) {
        const double* given = &coefs[k * width_];
        double* own = &coefs_[k * width_];
        for (Index j = 0; j < n_cols_; ++j) own[j] = design_.squared_norms()[j] > 0 ? given[j] : 0;
        own[n_cols_] =
            data_.intercept ? given[n_cols_] + linalg::dot(given, design_.means().data(), n_cols_) : 0;
    }
    apply(coefs_, scores_);
}

std::vector<double> NewtonSolver::coefs() const {
    Vector result = coefs_;
    for (Index k = 0; k < n_outputs_; ++k)
        result[k * width_ + n_cols_] -= linalg::dot(&coefs_[k * width_], design_.means().data(), n_cols_);
    return result;
}

double NewtonSolver::penalty(const Vector& coefs) const {
    const CoordinatePenalty each{l1_, l2_, false};
    double sum = 0;
    for (Index k = 0; k < n_outputs_; ++k) {
        for (Index j = 0; j < n_cols_; ++j) sum += each.value(coefs[k * width_ + j]);
    }
    return sum;
}

void NewtonSolver::apply(const Vector& coefs, Scores& out) const {
    design_.combine({coefs.data(), n_outputs_, n_cols_, width_}, out, context_);
    for (Index k = 0; k < n_outputs_; ++k) {
        const double intercept = coefs[k * width_ + n_cols_];
        for (double& value : out[k].values) value += intercept;
    }
}

NewtonSolver::Vector NewtonSolver::apply_transpose(Scores& values) const {
    Vector result(coefs_.size());
    for (Index k = 0; k < n_outputs_ && data_.intercept; ++k)
        result[k * width_ + n_cols_] = values[k].pending =
            std::reduce(values[k].values.begin(), values[k].values.end());
    design_.correlate(values, {result.data(), n_outputs_, n_cols_, width_}, context_);
    return result;
}

void NewtonSolver::add_ridge(const Vector& coefs, Vector& out) const {
    for (Index k = 0; k < n_outputs_; ++k)
        linalg::add_scaled(&coefs[k * width_], l2_, &out[k * width_], n_cols_);
}

void NewtonSolver::refresh() {
    objective_ = loss_.evaluate(scores_, 0, scores_, context_) + penalty();
}

double NewtonSolver::objective_at(double step, const Vector& direction) {
    Vector moved = coefs_;
    add(direction, step, moved);
    return loss_.evaluate(scores_, step, change_, context_) + penalty(moved);
}

void NewtonSolver::advance(double step, const Vector& direction, double objective) {
    add(direction, step, coefs_);
    add(change_, step, scores_);
    objective_ = objective;
}

NewtonSolver::Outcome NewtonSolver::minimize(double l1, double l2, double tolerance, double floor,
                                             Index max_iter) {
    l1_ = l1;
    l2_ = l2;
    if (n_outputs_ > 1 && l1 == 0) {
        center_columns({coefs_.data(), n_outputs_, width_});
        apply(coefs_, scores_);
    }
    refresh();
    double previous = infinity;
    bool fast_progress = true;  // whether the last step halved the predicted decrease
    for (Index iteration = 1; iteration <= max_iter; ++iteration) {
        const double size = objective_ + floor, enough = std::max(tolerance, l1 > 0 ? 1e-16 : 1e-24) * size;
        double predicted;
        bool trusted = true;
        if (l1 == 0) {
            predicted = smooth_step(enough, fast_progress);
        } else {
            const double gap = std::max(enough, 1e-3 * std::min(previous, 0.01 * size));
            predicted = proximal_step(gap);
            trusted = gap <= enough;
            if (n_outputs_ > 1 && predicted > enough) {
                if (l2 == 0) center_on_medians();
                predicted += smooth_step(enough, false);
            }
        }
        const bool at_rounding =
            predicted <= 100 * rounding * size && previous <= 100 * rounding * size && predicted >= previous;
        if ((trusted && predicted <= enough) || at_rounding) return {iteration, true};
        fast_progress = predicted < 0.5 * previous;
        previous = predicted;
    }
    return {max_iter, false};
}

double NewtonSolver::smooth_step(double enough, bool fast_progress) {
    Vector gradient = apply_transpose(loss_.slopes);
    add_ridge(coefs_, gradient);
    for (Index k = 0; k < n_outputs_ && l1_ > 0; ++k) {
        for (Index at = k * width_; at < k * width_ + n_cols_; ++at)
            gradient[at] += std::copysign(l1_, coefs_[at]);
    }
    const Vector direction = newton_direction(gradient, enough, fast_progress);
    const double slope = dot(gradient, direction);
    if (!(slope < 0)) return std::isnan(slope) ? infinity : 0;
    if (l1_ > 0) {
        search_orthant(direction);
    } else {
        search_line(direction, slope);
    }
    return -slope / 2;
}

/// Truncated, preconditioned conjugate gradients. Also sets change_ to the direction's scores, which the line
/// search needs. It works on the scores as well as the coefficients to save a pass over X in each step, so it
/// is not a general solver.
NewtonSolver::Vector NewtonSolver::newton_direction(const Vector& gradient, double enough,
                                                    bool fast_progress) {
    std::vector<std::vector<Index>> columns(n_outputs_);
    for (Index k = 0; k < n_outputs_; ++k) {
        for (Index j = 0; j < n_cols_; ++j) {
            if (design_.squared_norms()[j] > 0 && (l1_ == 0 || coefs_[k * width_ + j] != 0))
                columns[k].push_back(j);
        }
    }
    const Preconditioner model(data_, loss_.curvatures, std::move(columns), l2_, loss_.least_curvature(),
                               allowance_, context_);
    // The loss is flat along a shift of all outputs, so steps are kept clear of it.
    const Index first_flat = l1_ == 0 ? 0 : n_cols_, n_flat = n_outputs_ > 1 ? width_ - first_flat : 0;
    const auto precondition = [&](Vector residual) {
        Vector result(residual.size());
        center_columns({residual.data() + first_flat, n_outputs_, n_flat, width_});
        model.solve({residual.data(), n_outputs_, width_}, {result.data(), n_outputs_, width_}, context_);
        center_columns({result.data() + first_flat, n_outputs_, n_flat, width_});
        return result;
    };
    Vector direction(gradient.size()), residual = direction;
    add(gradient, -1, residual);
    Vector search = precondition(residual);
    apply(search, change_);
    if (model.is_exact()) return search;

    Scores moved = change_, hessian_moved;
    double energy = dot(residual, search), gained = 0;
    const double initial_energy = energy;
    constexpr Index max_steps = 500;
    for (Index i = 0; i < max_steps; ++i) {
        loss_.multiply_by_hessian(hessian_moved = moved);
        Vector product(search.size());
        add_ridge(search, product);
        const double curvature = dot(moved, hessian_moved) + dot(search, product), step = energy / curvature;
        const bool flat = !(step > 0 && step < 1e10);
        // A step near 1 shows that the model is good enough, without another pass to check it.
        const bool fits = fast_progress && n_outputs_ == 1 && model.is_close() && std::abs(step - 1) < 0.15 &&
                          energy > 2 * enough;
        if (i == 0 && (flat || fits)) return search;
        if (flat) break;
        add(search, step, direction);
        add(moved, i == 0 ? step - 1 : step, change_);
        gained += step * energy / 2;
        add(apply_transpose(hessian_moved), 1, product);
        add(product, -step, residual);
        Vector next = precondition(residual);
        const double next_energy = dot(residual, next);
        const bool may_be_last = gained <= enough && !model.is_close();
        if (next_energy <= (may_be_last ? 1e-3 : 0.03) * initial_energy) break;
        allowance_ = std::max(allowance_, i + 2.0);
        if (allowance_ >= model.next_cost() && gained > enough) break;
        add(search, next_energy / energy, next);
        search = std::move(next);
        energy = next_energy;
        apply(search, moved);
    }
    return direction;
}

/// Seeks a zero of the slope, which rounding hides much later than it hides a decrease.
void NewtonSolver::search_line(const Vector& direction, double slope) {
    Vector ridge(direction.size());
    add_ridge(direction, ridge);
    const double ridge_slope = dot(ridge, coefs_), ridge_curvature = dot(ridge, direction);
    double low = 0, low_slope = slope, high = infinity, high_slope = 0, step = 1;
    const bool unresolved = -slope < 1e-6 * rounding * objective_;
    for (int trial = 0; trial < 60; ++trial) {
        const double objective = objective_at(step, direction);
        const double there = dot(loss_.slopes, change_) + ridge_slope + step * ridge_curvature;
        if ((unresolved || std::abs(there) <= -0.1 * slope) && objective <= objective_ * (1 + rounding))
            return advance(step, direction, objective);
        if (there < 0) {
            low = step, low_slope = there;
        } else {
            high = step, high_slope = there;
        }
        if (high == infinity) {
            step *= there > slope ? std::min(slope / (slope - there), 4.0) : 4;
        } else {
            const double share = low_slope / (low_slope - high_slope);
            step = low +
                   (high - low) * (trial % 3 == 2 || std::isnan(share) ? 0.5 : std::clamp(share, 0.02, 0.9));
        }
    }
    advance(low, direction, objective_at(low, direction));
}

/// Backtracks, stopping each coefficient at 0 rather than letting it change sign.
void NewtonSolver::search_orthant(const Vector& direction) {
    double first_zero = infinity;
    for (Index at = 0; at < length(coefs_); ++at) {
        if (at % width_ < n_cols_ && coefs_[at] * direction[at] < 0)
            first_zero = std::min(first_zero, -coefs_[at] / direction[at]);
    }
    Vector move(direction.size());
    double step = 1;
    for (int trial = 0; trial < 12; ++trial) {
        for (Index at = 0; at < length(move); ++at) {
            move[at] = step * direction[at];
            if (at % width_ < n_cols_ && coefs_[at] * (coefs_[at] + move[at]) < 0) move[at] = -coefs_[at];
        }
        apply(move, change_);
        if (const double objective = objective_at(1, move); objective <= objective_ * (1 + rounding))
            return advance(1, move, objective);
        step = trial == 7 ? std::min(step / 3, first_zero * (1 + 1e-9)) : step / 3;
    }
    refresh();
}

double NewtonSolver::proximal_step(double gap) {
    Vector direction(coefs_.size());
    const auto solve_output = [&](Index k, int) {
        const Vector& slopes = loss_.slopes[k].values;
        Vector weights = loss_.curvatures[k].values, targets(weights.size());
        for (Index i = 0; i < length(weights); ++i) {
            // A badly misclassified row has a slope and hardly any curvature.
            weights[i] = std::max(weights[i], 1e-3 * std::abs(slopes[i]));
            if (weights[i] > 0) targets[i] = scores_[k].values[i] - slopes[i] / weights[i];
        }
        const double unit = std::ranges::max(weights);
        if (unit == 0) return;
        const auto weighted = linalg::make_design(data_.source, weights, data_.intercept, context_);
        const linalg::Response response = weighted->response(targets);
        WorkingSet set(*weighted, 1, context_);
        PathOptions options;
        options.tol = gap / n_outputs_ / std::max(unit * response.squared_norm, 1e-300);
        const PenaltyGrid grid{l1_ / (l1_ + l2_), {(l1_ + l2_) / (unit * weighted->total_weight())}};
        const Path path = solve_path(set, response, grid, options,
                                     std::span(coefs_).subspan(k * width_, n_cols_), context_);
        double* target = &direction[k * width_];
        target[n_cols_] = response.mean;
        for (Index a = 0; a < length(path.coefs); ++a) {
            const Index j = path.columns[a];
            target[j] = path.coefs[a];
            target[n_cols_] -= target[j] * (weighted->means()[j] - design_.means()[j]);
        }
        linalg::add_scaled(&coefs_[k * width_], -1.0, target, width_);
    };
    context_.parallel_for(n_outputs_, solve_output);
    apply(direction, change_);
    Vector target = coefs_;
    add(direction, 1, target);
    const double predicted = std::max(0.0, penalty() - penalty(target) - dot(loss_.slopes, change_));
    for (double step = 1; step > 1e-12; step /= 2) {
        const double objective = objective_at(step, direction);
        if (objective <= objective_ * (1 + rounding) - 0.01 * step * predicted) {
            advance(step, direction, objective);
            return predicted;
        }
    }
    refresh();
    return predicted;
}

/// The shift of all outputs that leaves the least L1 norm.
void NewtonSolver::center_on_medians() {
    Vector column(n_outputs_);
    for (Index j = 0; j < n_cols_; ++j) {
        for (Index k = 0; k < n_outputs_; ++k) column[k] = coefs_[k * width_ + j];
        std::ranges::sort(column);
        const double lower = column[(n_outputs_ - 1) / 2], upper = column[n_outputs_ / 2];
        const double median = std::abs(lower) <= std::abs(upper) ? lower : upper;
        for (Index k = 0; k < n_outputs_; ++k) coefs_[k * width_ + j] -= median;
    }
    apply(coefs_, scores_);
    refresh();
}

}  // namespace statblitz::optim
