// Losses of linear scores, as the solvers see them.
#pragma once

#include <cmath>

#include "statblitz/optim/working_set.hpp"

namespace statblitz::optim {

/// A weighted sum over the rows that is 0 for a perfect fit: for a likelihood, half the deviance.
class Loss {
public:
    Loss(Index n_outputs, Index n_rows)
        : slopes(n_outputs, {std::vector<double>(n_rows)}), curvatures(slopes) {}
    virtual ~Loss() = default;

    /// The loss at scores + step * direction. Sets `slopes` and `curvatures`, both 0 on rows of weight 0.
    virtual double evaluate(const Scores& scores, double step, const Scores& direction, Context& context) = 0;
    /// Whether `curvatures` is all of the Hessian. If not, the loss overrides multiply_by_hessian().
    virtual bool is_diagonal() const { return true; }
    /// Multiplies `change` by the Hessian at the last point evaluated.
    virtual void multiply_by_hessian(Scores& change) const {
        for (Index k = 0; k < length(change); ++k) {
            std::ranges::transform(change[k].values, curvatures[k].values, change[k].values.begin(),
                                   std::multiplies());
        }
    }
    /// The curvature to assume for an intercept where the loss has none.
    virtual double least_curvature() const { return 1e-300; }
    /// Near the best intercepts of the model without columns.
    virtual std::vector<double> initial_intercepts() const { return std::vector<double>(slopes.size()); }
    /// Whether it depends only on y less the scores.
    virtual bool is_of_residuals() const { return false; }
    /// Whether a shift common to all outputs changes nothing.
    virtual bool ignores_common_shift() const { return false; }
    /// Whether the scores are logarithms of odds or rates, which may go to infinity as the loss falls.
    virtual bool has_log_link() const { return false; }
    /// Whether a fit can be perfect only at infinite scores, so that a small loss means separation.
    virtual bool can_separate() const { return false; }
    /// Whether the last scores were so far apart that the loss could soon not be computed.
    virtual bool is_near_overflow() const { return false; }

    Scores slopes, curvatures;  // the gradient, and the diagonal of the Hessian or a bound on it
};

/// A loss that is a sum of one term for each row and output. It works on short blocks, which stay in the
/// cache.
class RowLoss : public Loss {
public:
    static constexpr Index block_rows = 256;

    /// `weights` and `offsets` may be empty. There is an offset for each output and row.
    RowLoss(Index n_outputs, Index n_rows, std::span<const double> weights, std::span<const double> offsets)
        : Loss(n_outputs, n_rows), weights_(weights), offsets_(offsets), n_rows_(n_rows) {}

    double evaluate(const Scores& scores, double step, const Scores& direction, Context& context) final;

protected:
    /// The scores include the offsets. `first` counts through the outputs, as the offsets do.
    struct Block {
        Index first, size;
        double scores[block_rows], values[block_rows], slopes[block_rows], curvatures[block_rows];
    };

    /// Fills the block, as for weights of 1.
    virtual void compute(Block& block) const = 0;

    /// The weighted mean of value(row, its offset).
    template <class Value>
    double mean(Value value, Index output = 0) const {
        double sum = 0, total = 0;
        for (Index i = 0; i < n_rows_; ++i) {
            const double weight = weights_.empty() ? 1 : weights_[i];
            const Index at = output * n_rows_ + i;
            if (weight > 0) sum += weight * value(at, offsets_.empty() ? 0 : offsets_[at]), total += weight;
        }
        return sum / total;
    }

    /// The intercept that gives a log link the mean of `y`.
    double log_mean(std::span<const double> y) const;

private:
    std::span<const double> weights_, offsets_;
    Index n_rows_;
};

/// exp(u) - 1 - u from exp(u), without losing the digits of a small u.
inline double exp_remainder(double u, double exponential) {
    const double series =
        1 / 2. + u * (1 / 6. + u * (1 / 24. + u * (1 / 120. + u * (1 / 720. + u * (1 / 5040.)))));
    return std::abs(u) < 0.02 ? u * u * series : exponential - 1 - u;
}

inline void exp_in_place(double* x, Index n) {
    simd::basic_kernels().float64.exp(x, n);
}

/// log(y), or 0 where y is not positive.
std::vector<double> logs_of_positive(std::span<const double> y);

}  // namespace statblitz::optim
