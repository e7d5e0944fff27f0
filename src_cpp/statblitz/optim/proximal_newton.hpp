#pragma once

#include <deque>
#include <optional>

#include "statblitz/optim/coordinate_descent.hpp"
#include "statblitz/optim/full_hessian.hpp"
#include "statblitz/optim/null_model.hpp"
#include "statblitz/optim/subproblem.hpp"

namespace statblitz::optim {

/// Any loss, by steps that each minimise a quadratic model under the penalty.
///
/// The model has the exact gradient. Its Hessian is a weighted Gram matrix, which costs many gradients, so it
/// is kept across steps and alphas until the steps that its age has wasted would pay for a new one.
/// Anderson's extrapolation makes up for the difference, as it does for what a diagonal of the loss's Hessian
/// leaves out and for the tangents of a concave penalty. It stops after a step that promised at most tol^2
/// times the objective.
class ProximalNewton final : public Subproblem {
public:
    /// It gives up at a loss below `saturation` times the null model's.
    ProximalNewton(const CenteredData& data, Loss& loss, const NullModel& null, Penalty& penalty,
                   Index n_alphas, double saturation, Context& context);

    const WorkingSet& set() const override { return set_; }
    void add(std::span<const Index> coordinates) override;
    Point null_point() const override { return {{}, null_.intercepts, null_.scores, {}}; }
    double null_loss() const override { return null_.loss; }
    void solve(Attempt& attempt, double tol, Index max_iter) override;
    void append_residuals(Scores& out) const override;
    Suboptimality correlate(Point& point, std::span<double> out) override;
    Index window() const override;
    bool prefers_all_columns() const override {
        return data_.design->column_cost() * penalty_.n_usable() < 1e5;
    }

private:
    /// A model's minimiser, and the step to it in the units of the columns.
    struct Target {
        Point point;
        std::vector<double> step;
    };

    /// Brings the scores up to date and returns the objective. The loss then holds its derivatives there.
    double evaluate(Point& point);
    void update_model(Index n_steps);
    void reweigh(bool in_full);
    /// Sets the origin of the working set's problem, and returns minus the intercepts' steps if no
    /// coefficient moves.
    std::vector<double> anchor_model(const Point& point);
    /// Calls visit(output, member, how far the intercept falls when the coefficient rises by 1).
    template <class Visit>
    void for_shifts(Visit visit) const;
    Target minimize_model(const Point& point, double enough);
    void shift_outputs(std::vector<double>& coefs) const;
    /// Adds the model's minimiser to the history, and returns the rate at which the objective falls towards
    /// it.
    double aim(const Point& point, double enough);
    /// Moves `point`, and returns what the step promised; infinity if no step lowers the objective.
    double step(Point& point, double enough, double noise);
    bool has_free_member() const;
    /// Whether some row has under half of the curvature that the model gives it.
    bool is_outgrown() const;
    /// Each moves `point` and returns true if that lowers the objective enough. `slope` is the rate at which
    /// the objective falls at the start of the last target's step.
    bool extrapolate(Point& point, double slope);
    bool backtrack(Point& point, double slope);
    /// Whether the rows that the last step moved have less than this share of the mean curvature.
    bool moves_flat_rows(double share) const;
    double pass_cost() const;
    Suboptimality outside_measure(double known) const;

    const CenteredData& data_;
    Loss& loss_;
    const NullModel& null_;
    Penalty& penalty_;
    Context& context_;
    Index n_outputs_, n_alphas_;
    double saturation_;
    std::vector<std::unique_ptr<linalg::Design>> designs_;  // of the model
    std::vector<std::vector<double>> weights_;              // of those
    WorkingSet set_;
    CoordinateDescent descent_;
    std::optional<FullHessian> full_;
    bool is_fresh_ = true, must_reweigh_ = false;
    double least_share_ = 1e-12;  // of the mean curvature, for any row
    double crawled_ = 0;          // multiplications in steps that a full Hessian might have saved
    double unit_ = 1;             // the model's Hessian is this times its Gram matrix
    double drift_ = 0;            // the share of the curvature that the model misplaces
    double wasted_ = 0;           // multiplications, since the model was weighed
    double objective_ = 0, loss_value_ = 0;
    std::deque<Target> history_;
    Scores direction_;
};

}  // namespace statblitz::optim
