#include <cmath>

#include "statblitz/linalg/vectors.hpp"
#include "statblitz/linear/sparse_methods.hpp"

namespace statblitz::linear {

template <Real T>
std::vector<Index> largest_magnitudes(std::span<const T> values, Index k) {
    k = std::min(k, length(values));
    if (k <= 0) return {};
    // Magnitudes above the k-th largest so far collect in a buffer, which is cut back to k whenever it is
    // full.
    std::vector<T> kept;
    T cutoff = -1;
    const auto cut_back = [&] {
        std::ranges::nth_element(kept, kept.begin() + (k - 1), std::greater());
        kept.resize(k);
        cutoff = kept.back();
    };
    for (const T value : values) {
        if (std::abs(value) <= cutoff) continue;
        require(value == value, "cannot rank values that are NaN");
        kept.push_back(std::abs(value));
        if (length(kept) == 2 * k + 64) cut_back();
    }
    cut_back();
    Index ties = std::ranges::count(kept, cutoff);
    std::vector<Index> positions;
    positions.reserve(k);
    for (Index i = 0; i < length(values); ++i) {
        const T magnitude = std::abs(values[i]);
        if (magnitude > cutoff || (magnitude == cutoff && ties-- > 0)) positions.push_back(i);
    }
    return positions;
}

template std::vector<Index> largest_magnitudes(std::span<const float>, Index);
template std::vector<Index> largest_magnitudes(std::span<const double>, Index);

namespace {

/// Works on the columns x_j / s_j, where s_j is their root mean square if they are standardised and else 1.
class Thresholder {
public:
    Thresholder(const Regression& regression, bool standardize)
        : gram_(regression.gram),
          p_(gram_.design().cols()),
          factors_(p_),
          gradient_(regression.correlations),
          coefs_(p_),
          products_(p_) {
        for (Index j = 0; j < p_; ++j) {
            const double variance = gram_.design().squared_norms()[j] / gram_.design().total_weight();
            if (variance > 0) factors_[j] = standardize ? 1 / std::sqrt(variance) : 1;
            gradient_[j] *= factors_[j];
        }
    }

    /// The largest eigenvalue of X'X over vectors with `size` entries, from below, by truncated power
    /// iteration.
    double sparse_eigenvalue(Index size) {
        std::vector<double> vector = gradient_;
        double eigenvalue = 0;
        for (Index j = 0; j < p_; ++j) {
            eigenvalue = std::max(eigenvalue, gram_.design().squared_norms()[j] * factors_[j] * factors_[j]);
        }
        for (double previous = 0;;) {
            const double quotient = rayleigh_quotient(largest_magnitudes<double>(vector, size), vector);
            eigenvalue = std::max(eigenvalue, quotient);
            if (!(quotient > previous * (1 + 1e-4))) return eigenvalue;
            previous = quotient;
            vector = products_;
        }
    }

    /// The step that is best along the gradient's part on the support, with the best outside column added.
    double exact_step() {
        std::vector<double> direction = gradient_;
        for (const Index j : support_) direction[j] = 0;
        std::vector<Index> columns = largest_magnitudes<double>(direction, 1);
        if (direction[columns[0]] == 0) columns.clear();
        columns.insert(columns.end(), support_.begin(), support_.end());
        const double curvature = rayleigh_quotient(columns, gradient_);
        return curvature > 0 ? 1 / curvature : 0;
    }

    struct Move {
        double squared_length;  // of the change in the fitted values
        double improvement;     // in the residual sum of squares
    };

    /// Works out a step of this length, which accept() then takes.
    Move propose(double step, Index size) {
        change_ = coefs_;
        linalg::add_scaled(gradient_.data(), step, change_.data(), p_);
        proposed_ = largest_magnitudes<double>(change_, size);
        changed_.clear();
        std::ranges::set_union(support_, proposed_, std::back_inserter(changed_));
        for (const Index j : support_) change_[j] = -coefs_[j];
        for (const Index j : proposed_) change_[j] = step * gradient_[j];
        multiply(changed_, change_);
        Move move{0, 0};
        for (const Index j : changed_) {
            move.squared_length += change_[j] * products_[j];
            move.improvement += change_[j] * (2 * gradient_[j] - products_[j]);
        }
        return move;
    }

    void accept() {
        for (const Index j : changed_) coefs_[j] += change_[j];
        linalg::add_scaled(products_.data(), -1.0, gradient_.data(), p_);
        support_ = proposed_;
    }

    void write(SparseSolution& solution) const {
        for (const Index j : support_) {
            if (coefs_[j] == 0) continue;
            solution.support.push_back(j);
            solution.coefs.push_back(coefs_[j] * factors_[j]);
        }
    }

private:
    /// products_ = X'X v, for the v that equals `vector` / `divisor` on `columns` and is 0 elsewhere.
    void multiply(std::span<const Index> columns, std::span<const double> vector, double divisor = 1) {
        std::vector<double> entries;
        for (const Index j : columns) entries.push_back(vector[j] / divisor * factors_[j]);
        gram_.multiply(columns, entries, products_);
        for (Index j = 0; j < p_; ++j) products_[j] *= factors_[j];
    }

    double rayleigh_quotient(std::span<const Index> columns, std::span<const double> vector) {
        double norm = 0, quotient = 0;
        for (const Index j : columns) norm = std::hypot(norm, vector[j]);
        if (norm == 0) return 0;
        multiply(columns, vector, norm);
        for (const Index j : columns) quotient += vector[j] / norm * products_[j];
        return quotient;
    }

    GramOperator& gram_;
    Index p_;
    std::vector<double> factors_, gradient_, coefs_, products_, change_;
    std::vector<Index> support_, proposed_, changed_;
};

}  // namespace

SparseSolution iterative_hard_thresholding(const Regression& regression, const ThresholdingOptions& options,
                                           Context& context) {
    using Step = ThresholdingOptions::Step;
    const double weight = regression.gram.design().total_weight();
    Thresholder thresholder(regression, options.standardize);
    double step = options.step / weight;
    if (options.rule == Step::restricted_eigenvalue) {
        const double eigenvalue = thresholder.sparse_eigenvalue(2 * options.size);
        step = eigenvalue > 0 ? 0.5 / eigenvalue : 0;
    }
    SparseSolution solution;
    solution.rss = regression.response.squared_norm;
    solution.converged = false;
    while (!solution.converged && solution.iterations < options.max_iter) {
        context.checkpoint();
        if (options.rule == Step::line_search) step = thresholder.exact_step();
        auto move = thresholder.propose(step, options.size);
        // A short enough step always descends. Our own steps are halved until they do so by a fair margin.
        while (options.rule != Step::given &&
               move.improvement + regression.negligible() < 0.01 * move.squared_length) {
            move = thresholder.propose(step /= 2, options.size);
        }
        thresholder.accept();
        solution.rss -= move.improvement;
        require(solution.rss <= 1e6 * regression.response.squared_norm,
                "the iteration diverges: step=", options.step,
                " is too large for this X. Use step='line_search'.");
        solution.converged =
            move.squared_length <= options.tol * options.tol * regression.response.squared_norm;
        ++solution.iterations;
    }
    solution.step = step * weight;
    thresholder.write(solution);
    if (options.refit) {
        SubsetFit fit(regression);
        for (const Index j : solution.support) fit.add(j);
        take_fit(solution, fit, context);
    }
    return solution;
}

}  // namespace statblitz::linear
