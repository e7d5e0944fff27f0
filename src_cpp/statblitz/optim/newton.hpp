// Newton's method for a loss of linear scores under a ridge penalty.
//
// Steps come from conjugate gradients under a Preconditioner. fit_path uses the solver for every smooth
// problem. The linear SVM, and MAP estimates with a Gaussian prior, use it within the method of multipliers
// (linear/margin.cpp).
#pragma once

#include "statblitz/optim/loss.hpp"
#include "statblitz/optim/preconditioner.hpp"

namespace statblitz::optim {

/// Minimises loss + l2 sum_j w_j b_j^2 / 2.
class NewtonSolver {
public:
    struct Outcome {
        Index iterations = 0;
        bool converged = false;
    };

    /// `ridge_weights` are w; infinity excludes a column, and an empty span means 1 for all.
    NewtonSolver(const CenteredData& data, Loss& loss, std::span<const double> ridge_weights,
                 Context& context);

    /// For each output, its coefficients and then its intercept for the centred columns.
    void set_coefs(MatrixView<const double> coefs);
    MatrixView<const double> centered_coefs() const { return {coefs_.data(), n_outputs_, width_}; }
    /// As set_coefs() with no other coefficient, on a new solver.
    void set_intercepts(std::span<const double> intercepts);

    /// Goes on from the present coefficients, until a step's predicted decrease is at most tolerance *
    /// (objective + floor).
    Outcome minimize(double l2, double tolerance, double floor, Index max_iter);

    /// Before the next penalty of a path: goes on along the line through the last two solutions, as far as
    /// that helps. It needs no pass over X.
    void extrapolate(double l2);

    const Scores& scores() const { return scores_; }
    /// Which way the last step moved the scores.
    const Scores& last_direction() const { return change_; }
    double penalty() const { return penalty(coefs_); }
    double loss() const { return objective_ - penalty(); }

private:
    using Vector = std::vector<double>;

    /// A step of conjugate gradients, and the Hessian's product with it.
    struct Secant {
        Vector step, product;
        double curvature;
    };

    void set_penalty(double l2);
    void drop_stale_secants();
    Vector precondition(Vector residual) const;
    double penalty(const Vector& coefs) const;
    void apply(const Vector& coefs, Scores& out) const;
    Vector apply_transpose(Scores& values) const;
    void add_ridge(const Vector& coefs, Vector& out) const;
    double objective_at(double step, const Vector& direction);
    void advance(double step, const Vector& direction, double objective);

    /// Takes one step, and returns the decrease that its quadratic model predicted.
    double step(double enough, bool fast_progress);
    Vector newton_direction(const Vector& gradient, double enough, bool fast_progress);
    Vector follow(const Vector& search, Scores& scores, bool wants_product, bool is_rounded) const;
    bool restore_digits(const Vector& direction);
    void search_line(const Vector& direction, double slope);

    const CenteredData& data_;
    const linalg::Design& design_;
    Loss& loss_;
    Context& context_;
    Index n_outputs_, n_cols_, width_;
    std::vector<Index> columns_;  // those that are used
    Vector ridge_weights_, l2_;   // by column
    double objective_ = 0;
    bool took_one_step_ = false;  // whether the last direction needed no correction
    double allowance_ = 6;        // the most steps of conjugate gradients that a direction has needed
    Vector coefs_;                // n_outputs_ x width_, with the intercepts of the centred matrix
    Scores scores_, change_, moved_, hessian_moved_;
    Vector earlier_coefs_;  // of a path
    Scores earlier_scores_;
    std::optional<Preconditioner> model_;
    std::unique_ptr<linalg::RoundedRows> rounded_;
    bool tried_rounding_ = false;
    Index n_plain_steps_ = 0;      // of conjugate gradients under a diagonal model
    Vector secant_diagonal_;       // the model's, when the secants were last dropped
    std::vector<Secant> secants_;  // of the last directions
};

}  // namespace statblitz::optim
