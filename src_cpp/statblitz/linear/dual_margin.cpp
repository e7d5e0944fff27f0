// Dual coordinate ascent (Hsieh and others, 2008). A free intercept ties the multipliers together by
// sum_i multiplier_i s_i = 0, which single steps cannot keep. So the intercept is held near a centre by a
// quadratic term, and the centre follows it after each sweep: the method of multipliers for that constraint.
#include "statblitz/linear/dual_margin.hpp"

#include <cmath>

#include "statblitz/core/random.hpp"
#include "statblitz/linalg/vectors.hpp"

namespace statblitz::linear {
namespace {

template <Real T>
struct SparseRows {
    const SparseView<T>& matrix;

    Index size() const { return matrix.lines(); }
    Index width() const { return matrix.line_length; }
    std::span<const T> values(Index i) const {
        return matrix.values.subspan(matrix.starts[i], matrix.count(i));
    }

    double dot(Index i, const double* coefs) const {
        double sum = 0;
        for (Index k = matrix.starts[i]; k < matrix.starts[i + 1]; ++k)
            sum += matrix.values[k] * coefs[matrix.indices[k]];
        return sum;
    }

    void add(Index i, double factor, double* coefs) const {
        for (Index k = matrix.starts[i]; k < matrix.starts[i + 1]; ++k)
            coefs[matrix.indices[k]] += factor * matrix.values[k];
    }
};

template <Real T>
struct DenseRows {
    MatrixView<const T> matrix;

    Index size() const { return matrix.rows; }
    Index width() const { return matrix.cols; }
    std::span<const T> values(Index i) const { return matrix.row_span(i); }
    double dot(Index i, const double* coefs) const { return linalg::dot(matrix.row(i), coefs, width()); }
    void add(Index i, double factor, double* coefs) const {
        linalg::add_scaled(matrix.row(i), factor, coefs, width());
    }
};

template <Real T>
SparseRows<T> rows_of(const SparseView<T>& source) {
    source.validate();
    return {source};
}

template <Real T>
SparseRows<T> rows_of(const linalg::RowSource<T>& source) {
    return {source.columns()};
}

template <Real T>
DenseRows<T> rows_of(const linalg::DenseSource<T>& source) {
    require(source.column_major, "expected the transpose of a row-major matrix");
    return {source.storage};
}

template <class Rows>
class DualAscent {
public:
    DualAscent(const Rows& rows, std::span<const double> squared_norms, std::span<const double> signs,
               const MarginOptions& options)
        : rows_(rows), squared_norms_(squared_norms), signs_(signs), options_(options) {
        fit_.coefs.resize(rows.width() + 1);
        fit_.multipliers.resize(signs.size());
        double total = 0;
        for (Index i = 0; i < length(signs); ++i) {
            if (options.weights[i] == 0) continue;
            active_.push_back(i);
            total += squared_norms[i];
        }
        // A tenth of a row's squared norm moves the intercept quickly, and hardly shortens the steps.
        if (options.fit_intercept) coupling_ = total > 0 ? 0.1 * total / length(active_) : 1;
    }

    MarginFit run(Context& context) {
        const double tol = std::max(options_.tol, 1e-12), budget = options_.max_iter * double(length(signs_));
        double visited = 0, objective = options_.cost * length(active_), goal = objective;
        while (!fit_.converged && visited < budget) {
            // Sweep the rows that can still move, until their part of the gap is small beside the whole.
            for (double gap = goal; gap >= goal && visited < budget && !active_.empty();) {
                context.checkpoint();
                visited += length(active_);
                gap = sweep();
            }
            objective = check_all_rows();
            visited += length(signs_);
            fit_.converged = fit_.gap <= tol * objective;
            goal = std::max(0.01 * fit_.gap, 0.5 * tol * objective);
        }
        fit_.iterations = static_cast<Index>(visited / length(signs_));
        return std::move(fit_);
    }

private:
    double shortfall(Index i) const {
        return options_.thresholds[i] - signs_[i] * (fit_.coefs.back() + rows_.dot(i, fit_.coefs.data()));
    }

    double cost(Index i) const { return options_.cost * options_.weights[i]; }
    // A squared loss frees the multipliers from their upper bounds, and penalises their squares.
    double bound(Index i) const { return options_.squared ? std::numeric_limits<double>::max() : cost(i); }
    double ridge(Index i) const { return options_.squared ? 0.5 / cost(i) : 0; }

    double loss(Index i, double shortfall) const {
        return cost(i) * std::max(shortfall, 0.0) * (options_.squared ? shortfall : 1);
    }

    /// The row's term of the duality gap.
    double gap_at(Index i, double shortfall) const {
        return loss(i, shortfall) - fit_.multipliers[i] * (shortfall - ridge(i) * fit_.multipliers[i] / 2);
    }

    /// Whether the multiplier is at a bound, and pressed against it by more than the steps now move a score.
    bool is_settled(Index i, double shortfall) const {
        const double multiplier = fit_.multipliers[i];
        return (multiplier == 0 && shortfall < -reach_) || (multiplier == bound(i) && shortfall > reach_);
    }

    double sweep() {
        random_.shuffle(std::span(active_));
        double gap = 0, largest = 0;
        Index kept = 0;
        for (const Index i : active_) {
            const double missing = shortfall(i), curvature = squared_norms_[i] + coupling_ + ridge(i);
            if (is_settled(i, missing)) continue;
            active_[kept++] = i;
            gap += gap_at(i, missing);
            double& multiplier = fit_.multipliers[i];
            const double slope = missing - ridge(i) * multiplier;
            const double free = curvature > 0 ? multiplier + slope / curvature : bound(i) * (slope > 0);
            const double next = std::clamp(free, 0.0, bound(i)), step = signs_[i] * (next - multiplier);
            if (step == 0) continue;
            multiplier = next;
            largest = std::max(largest, std::abs(slope));
            rows_.add(i, step, fit_.coefs.data());
            imbalance_ += step;
            fit_.coefs.back() += coupling_ * step;
        }
        active_.resize(kept);
        reach_ = largest;
        fit_.coefs.back() += coupling_ * imbalance_;
        return gap + imbalance_gap();
    }

    /// An imbalance widens the gap by itself times the intercept's error, which is taken to be within a
    /// margin.
    double imbalance_gap() const { return options_.fit_intercept ? std::abs(imbalance_) : 0; }

    /// Sets the gap, lists the rows that can move, and returns the objective.
    double check_all_rows() {
        double objective = 0;
        for (Index j = 0; j < rows_.width(); ++j) objective += fit_.coefs[j] * fit_.coefs[j] / 2;
        fit_.gap = imbalance_gap();
        active_.clear();
        for (Index i = 0; i < length(signs_); ++i) {
            if (options_.weights[i] == 0) continue;
            const double missing = shortfall(i);
            objective += loss(i, missing);
            fit_.gap += gap_at(i, missing);
            if (!is_settled(i, missing)) active_.push_back(i);
        }
        return objective;
    }

    const Rows& rows_;
    std::span<const double> squared_norms_, signs_;
    const MarginOptions& options_;
    MarginFit fit_;
    std::vector<Index> active_;
    RandomStream random_{0};
    double coupling_ = 0, imbalance_ = 0, reach_ = std::numeric_limits<double>::infinity();
};

template <class Rows>
std::vector<MarginFit> ascend(const Rows& rows, MatrixView<const double> signs, const MarginOptions& options,
                              Context& context) {
    require(rows.size() == signs.cols && length(options.weights) == signs.cols &&
                length(options.thresholds) == signs.cols && std::isfinite(options.cost) && !options.l1,
            "there must be a finite cost, and one sign, weight and threshold for each row");
    std::vector<double> squared_norms(rows.size());
    for (Index i = 0; i < rows.size(); ++i) {
        for (const double value : rows.values(i)) squared_norms[i] += value * value;
    }
    std::vector<MarginFit> fits(signs.rows);
    context.plan(signs.rows);
    context.parallel_for(signs.rows, [&](Index k, int) {
        fits[k] = DualAscent(rows, squared_norms, signs.row_span(k), options).run(context);
        context.advance();
    });
    return fits;
}

}  // namespace

std::vector<MarginFit> ascend_dual_margins(const linalg::MatrixSource& rows, MatrixView<const double> signs,
                                           const MarginOptions& options, Context& context) {
    return std::visit([&](const auto& source) { return ascend(rows_of(source), signs, options, context); },
                      rows);
}

}  // namespace statblitz::linear
