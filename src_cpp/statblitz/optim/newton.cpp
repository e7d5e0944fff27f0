// Truncated Newton steps: conjugate gradients under a Preconditioner, then a line search on the scores, which
// needs no pass over X.
#include "statblitz/optim/newton.hpp"

#include <cmath>
#include <numeric>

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

NewtonSolver::NewtonSolver(const CenteredData& data, Loss& loss, std::span<const double> ridge_weights,
                           Context& context)
    : data_(data),
      design_(*data.design),
      loss_(loss),
      context_(context),
      n_outputs_(length(loss.slopes)),
      n_cols_(design_.cols()),
      width_(n_cols_ + 1),
      ridge_weights_(n_cols_),
      l2_(n_cols_),
      coefs_(n_outputs_ * width_),
      scores_(n_outputs_, design_.zero()),
      change_(scores_) {
    require(length(loss.slopes[0].values) == design_.rows(), "there must be one response for each row");
    for (Index j = 0; j < n_cols_; ++j) {
        const double weight = ridge_weights.empty() ? 1 : ridge_weights[j];
        if (design_.squared_norms()[j] == 0 || weight == infinity) continue;
        columns_.push_back(j);
        ridge_weights_[j] = weight;
    }
}

void NewtonSolver::set_coefs(MatrixView<const double> coefs) {
    for (Index k = 0; k < n_outputs_; ++k) {
        for (const Index j : columns_) coefs_[k * width_ + j] = coefs(k, j);
        coefs_[k * width_ + n_cols_] = coefs(k, n_cols_);
    }
    if (loss_.ignores_common_shift()) center_columns({coefs_.data(), n_outputs_, width_});
    apply(coefs_, scores_);
}

void NewtonSolver::set_intercepts(std::span<const double> intercepts) {
    for (Index k = 0; k < n_outputs_; ++k)
        std::ranges::fill(scores_[k].values, coefs_[k * width_ + n_cols_] = intercepts[k]);
}

double NewtonSolver::penalty(const Vector& coefs) const {
    Vector ridge(coefs.size());
    add_ridge(coefs, ridge);
    return dot(ridge, coefs) / 2;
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
    for (Index k = 0; k < n_outputs_; ++k) {
        for (Index j = 0; j < n_cols_; ++j) out[k * width_ + j] += l2_[j] * coefs[k * width_ + j];
    }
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

void NewtonSolver::set_penalty(double l2) {
    for (const Index j : columns_) l2_[j] = std::min(l2 * ridge_weights_[j], 1e300);
    model_.reset();
    took_one_step_ = false;
    objective_ = loss_.evaluate(scores_, 0, scores_, context_) + penalty();
}

NewtonSolver::Outcome NewtonSolver::minimize(double l2, double tolerance, double floor, Index max_iter) {
    set_penalty(l2);
    double previous = infinity;
    bool fast_progress = true;  // whether the last step halved the predicted decrease
    for (Index iteration = 1; iteration <= max_iter; ++iteration) {
        const double size = std::abs(objective_) + floor, enough = std::max(tolerance, 1e-24) * size;
        const double predicted = step(enough, fast_progress);
        const bool at_rounding =
            predicted <= 100 * rounding * size && previous <= 100 * rounding * size && predicted >= previous;
        // No step can gain more than the objective, which is not negative.
        const bool is_spent = loss_.can_separate() && objective_ <= enough;
        if (predicted <= enough || at_rounding || is_spent || loss_.is_near_overflow())
            return {iteration, true};
        fast_progress = predicted < 0.5 * previous;
        previous = predicted;
    }
    return {max_iter, false};
}

void NewtonSolver::extrapolate(double l2) {
    Vector direction = coefs_;
    const bool has_two = !earlier_coefs_.empty();
    if (has_two) add(earlier_coefs_, -1, direction), add(earlier_scores_, -1, change_ = scores_);
    earlier_coefs_ = coefs_, earlier_scores_ = scores_;
    if (!has_two) return;
    set_penalty(l2);
    Vector ridge(direction.size());
    add_ridge(direction, ridge);
    const double slope = dot(loss_.slopes, change_) + dot(ridge, coefs_);
    if (slope < 0 && std::isfinite(slope)) search_line(direction, slope);
}

double NewtonSolver::step(double enough, bool fast_progress) {
    Vector gradient = apply_transpose(loss_.slopes);
    add_ridge(coefs_, gradient);
    const Vector direction = newton_direction(gradient, enough, fast_progress);
    const double slope = dot(gradient, direction);
    if (!(slope < 0)) return std::isnan(slope) ? infinity : 0;
    search_line(direction, slope);
    return -slope / 2;
}

/// Once an outlier is fitted, its column loses nearly all curvature. Older secants would freeze that column.
void NewtonSolver::drop_stale_secants() {
    Vector diagonal = model_->largest_diagonal();
    if (std::ranges::equal(secant_diagonal_, diagonal,
                           [](double then, double now) { return then < 100 * now; }))
        return;
    secants_.clear();
    secant_diagonal_ = std::move(diagonal);
}

/// The model, corrected as in L-BFGS by the first steps of the last directions. Those hold the few large
/// eigenvalues that it misses, which each direction would otherwise find again (Morales and Nocedal, 2000).
NewtonSolver::Vector NewtonSolver::precondition(Vector residual) const {
    // Where the loss is flat along a shift of all outputs, steps are kept clear of it.
    const Index n_flat = loss_.ignores_common_shift() ? width_ : 0;
    Vector result(residual.size()), shares(secants_.size());
    center_columns({residual.data(), n_outputs_, n_flat, width_});
    for (Index s = length(secants_) - 1; s >= 0; --s) {
        shares[s] = dot(secants_[s].step, residual) / secants_[s].curvature;
        add(secants_[s].product, -shares[s], residual);
    }
    model_->solve({residual.data(), n_outputs_, width_}, {result.data(), n_outputs_, width_}, context_);
    for (Index s = 0; s < length(secants_); ++s)
        add(secants_[s].step, shares[s] - dot(secants_[s].product, result) / secants_[s].curvature, result);
    center_columns({result.data(), n_outputs_, n_flat, width_});
    return result;
}

/// Sets the scores of a search direction. Returns the loss's Hessian times it, if that is found on the way.
NewtonSolver::Vector NewtonSolver::follow(const Vector& search, Scores& scores, bool wants_product,
                                          bool is_rounded) const {
    if (wants_product && n_outputs_ == 1 && loss_.is_diagonal()) {
        Vector product(width_);
        const double* h = loss_.curvatures[0].values.data();
        double* own = scores[0].values.data();
        if (is_rounded) rounded_->curve(search.data(), search[n_cols_], h, own, product.data(), context_);
        if (is_rounded || design_.curve(search.data(), search[n_cols_], h, own, product.data(), context_)) {
            product[n_cols_] = data_.intercept ? dot(loss_.curvatures, scores) : 0;
            return product;
        }
    }
    apply(search, scores);
    return {};
}

/// Replaces change_, which came from rounded rows, by the direction's true scores. False if they differ
/// much, as when an outlier's share of the mean has swamped the rest of its column.
bool NewtonSolver::restore_digits(const Vector& direction) {
    moved_ = change_;
    apply(direction, change_);
    const Vector &h = loss_.curvatures[0].values, &rough = moved_[0].values, &exact = change_[0].values;
    double error = 0, size = 0;
    for (Index i = 0; i < length(h); ++i) {
        error += h[i] * (rough[i] - exact[i]) * (rough[i] - exact[i]);
        size += h[i] * exact[i] * exact[i];
    }
    return error <= 1e-6 * size;
}

/// Truncated, preconditioned conjugate gradients. Also sets change_ to the direction's scores, which the line
/// search needs. It works on the scores as well as the coefficients to save a pass over X in each step, so it
/// is not a general solver.
NewtonSolver::Vector NewtonSolver::newton_direction(const Vector& gradient, double enough,
                                                    bool fast_progress) {
    if (!model_ || !model_->still_suits(loss_.curvatures, allowance_)) {
        model_.reset();
        model_.emplace(data_, loss_.curvatures, columns_, l2_, loss_.least_curvature(), allowance_, context_);
        drop_stale_secants();
    }
    const Preconditioner& model = *model_;
    if (model.is_close()) secants_.clear();
    // They must cost little beside a pass over X, which many outputs share.
    const Index most_secants = std::min<double>(10, design_.column_cost() / (n_outputs_ > 8 ? 128 : 16));
    std::vector<Secant> secants;
    Vector direction(gradient.size()), residual = direction;
    add(gradient, -1, residual);
    Vector search = precondition(residual);
    const bool is_exact = model.is_exact() && loss_.is_diagonal(),
               may_fit = fast_progress && loss_.is_diagonal() && (model.is_close() || took_one_step_);
    // A dozen steps pay for a rounded copy. Where a factor is needed, the matrix may need all its digits.
    if (!tried_rounding_ && n_plain_steps_ >= 12 && n_outputs_ == 1 && loss_.is_diagonal()) {
        rounded_ = design_.rounded_rows(context_);
        tried_rounding_ = true;
    }
    const bool is_rounded = rounded_ && !model.is_close() && !may_fit;
    Vector curved = follow(search, change_, !is_exact && !may_fit, is_rounded);
    if (is_exact) return search;

    Scores &moved = moved_ = change_, &hessian_moved = hessian_moved_;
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
        const bool fits = may_fit && std::abs(step - 1) < 0.15 && energy > 2 * enough;
        if (i == 0 && (flat || fits)) direction = search;
        if (flat || (i == 0 && fits)) break;
        n_plain_steps_ += !model.is_close();
        add(search, step, direction);
        add(moved, i == 0 ? step - 1 : step, change_);
        gained += step * energy / 2;
        add(curved.empty() ? apply_transpose(hessian_moved) : curved, 1, product);
        add(product, -step, residual);
        if (length(secants) < most_secants) secants.push_back({search, std::move(product), curvature});
        Vector next = precondition(residual);
        const double next_energy = dot(residual, next);
        took_one_step_ = i == 0 && next_energy <= 0.01 * initial_energy;
        const bool may_be_last =
            gained <= enough && !(model.is_close() && (loss_.is_diagonal() || n_outputs_ > 1));
        if (next_energy <= (may_be_last ? 1e-3 : 0.03) * initial_energy) break;
        allowance_ = std::max(allowance_, i + 2.0);
        if (allowance_ >= model.next_cost() && gained > enough) break;
        add(search, next_energy / energy, next);
        search = std::move(next);
        energy = next_energy;
        curved = follow(search, moved, true, is_rounded);
    }
    if (is_rounded && !restore_digits(direction)) {
        rounded_.reset();
        return newton_direction(gradient, enough, fast_progress);
    }
    secants_.insert(secants_.end(), secants.begin(), secants.end());
    if (length(secants_) > 2 * most_secants)
        secants_.erase(secants_.begin(), secants_.end() - 2 * most_secants);
    return direction;
}

/// Seeks a zero of the slope, which rounding hides much later than it hides a decrease.
void NewtonSolver::search_line(const Vector& direction, double slope) {
    Vector ridge(direction.size());
    add_ridge(direction, ridge);
    const double ridge_slope = dot(ridge, coefs_), ridge_curvature = dot(ridge, direction);
    double low = 0, low_slope = slope, high = infinity, high_slope = 0;
    // Separated rows have hardly any curvature, so rounding can ask for a step that would drown all else.
    const double longest =
        loss_.has_log_link()
            ? std::sqrt(1e4 * (dot(scores_, scores_) + n_outputs_ * design_.rows()) / dot(change_, change_))
            : infinity;
    double step = std::min(1.0, longest);
    const bool unresolved = -slope < 1e-6 * rounding * objective_;
    for (int trial = 0; trial < 60; ++trial) {
        const double objective = objective_at(step, direction);
        const double there = objective < infinity
                                 ? dot(loss_.slopes, change_) + ridge_slope + step * ridge_curvature
                                 : infinity;
        const bool is_flat = std::abs(there) <= -0.1 * slope, at_limit = step == longest && there < 0;
        if ((unresolved || is_flat || at_limit) && objective <= objective_ * (1 + rounding))
            return advance(step, direction, objective);
        if (there < 0 && objective <= objective_ * (1 + rounding)) {
            low = step, low_slope = there;
        } else {
            high = step, high_slope = there;
        }
        if (high == infinity) {
            step = std::min(step * (there > slope ? std::min(slope / (slope - there), 4.0) : 4), longest);
        } else {
            const double share = high_slope > 0 ? low_slope / (low_slope - high_slope) : 0.5;
            step = low +
                   (high - low) * (trial % 3 == 2 || std::isnan(share) ? 0.5 : std::clamp(share, 0.02, 0.9));
        }
    }
    advance(low, direction, objective_at(low, direction));
}

}  // namespace statblitz::optim
