// Newton's method for a convex loss of linear scores, under an elastic-net penalty.
//
// Smooth steps use conjugate gradients under a Preconditioner. An L1 term makes each step a weighted Lasso
// for solve_path. Logistic regression uses the solver directly. The linear SVM, and MAP estimates with a
// Gaussian prior, use it within the method of multipliers (linear/margin.cpp).
#pragma once

#include "statblitz/optim/curvature.hpp"

namespace statblitz::optim {

/// For each output of the model, one value for each row.
using Scores = std::vector<linalg::Residual>;

class ScoreLoss {
public:
    ScoreLoss(Index n_outputs, Index n_rows)
        : slopes(n_outputs, {std::vector<double>(n_rows)}), curvatures(slopes) {}
    virtual ~ScoreLoss() = default;

    /// The loss at scores + step * direction. Sets `slopes` and `curvatures`, both 0 on rows of weight 0.
    virtual double evaluate(const Scores& scores, double step, const Scores& direction, Context& context) = 0;
    /// Multiplies `change` by the Hessian at the last point evaluated. By default that is diagonal.
    virtual void multiply_by_hessian(Scores& change) const;
    /// The curvature to assume for an intercept where the loss has none.
    virtual double least_curvature() const { return 1e-300; }

    Scores slopes, curvatures;  // the gradient, and the diagonal of the Hessian
};

/// Minimises loss + l1 |b|_1 + l2 |b|^2 / 2. With several outputs, the loss must ignore a shift common to
/// all.
class NewtonSolver {
public:
    struct Outcome {
        Index iterations = 0;
        bool converged = false;
    };

    NewtonSolver(const CenteredData& data, ScoreLoss& loss, Context& context);

    /// For each output, its coefficients and then its intercept, for the uncentred matrix.
    void set_coefs(std::span<const double> coefs);
    std::vector<double> coefs() const;

    /// Goes on from the present coefficients, until a step's predicted decrease is at most tolerance *
    /// (objective + floor).
    Outcome minimize(double l1, double l2, double tolerance, double floor, Index max_iter);

    const Scores& scores() const { return scores_; }
    /// Which way the last step moved the scores.
    const Scores& last_direction() const { return change_; }
    double penalty() const { return penalty(coefs_); }

private:
    using Vector = std::vector<double>;

    double penalty(const Vector& coefs) const;
    void apply(const Vector& coefs, Scores& out) const;
    Vector apply_transpose(Scores& values) const;
    void add_ridge(const Vector& coefs, Vector& out) const;
    void refresh();
    double objective_at(double step, const Vector& direction);
    void advance(double step, const Vector& direction, double objective);

    /// Each takes one step, and returns the decrease that its quadratic model predicted.
    double smooth_step(double enough, bool fast_progress);
    double proximal_step(double gap);

    Vector newton_direction(const Vector& gradient, double enough, bool fast_progress);
    void search_line(const Vector& direction, double slope);
    void search_orthant(const Vector& direction);
    void center_on_medians();

    const CenteredData& data_;
    const linalg::Design& design_;
    ScoreLoss& loss_;
    Context& context_;
    Index n_outputs_, n_cols_, width_;
    double l1_ = 0, l2_ = 0, objective_ = 0;
    double allowance_ = 6;  // the most steps of conjugate gradients that a direction has needed
    Vector coefs_;          // n_outputs_ x width_, with the intercepts of the centred matrix
    Scores scores_, change_;
};

}  // namespace statblitz::optim
