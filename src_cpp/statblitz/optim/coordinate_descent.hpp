#pragma once

#include "statblitz/optim/suboptimality.hpp"
#include "statblitz/optim/support_newton.hpp"

namespace statblitz::optim {

/// Minimises |r|^2 / 2 + penalty over the members of a working set, from its present coefficients.
///
/// An iteration is one sweep over all members, followed either by a Newton step on the support or by a few
/// sweeps over the support with Anderson extrapolation. Newton's turn comes when the sweeps have cost as much
/// as it would, so an easy problem never pays for it and a hard one never waits long. If iterations go on,
/// active-set steps follow each Newton step.
class CoordinateDescent {
public:
    struct Goal {
        double tolerance;
        Index max_iterations;
        double reduction = 0;  // it is also enough to come within this share of the first sweep's measure
        double credit = 0;     // multiplications that the caller would spend on a Newton step
    };

    struct Outcome {
        Suboptimality gap;
        Index iterations = 0;
    };

    /// It measures by the duality gap if `by_gap`, and otherwise by the terms' gains.
    CoordinateDescent(WorkingSet& set, const Penalty& penalty, bool by_gap, Context& context)
        : set_(set),
          penalty_(penalty),
          by_gap_(by_gap),
          context_(context),
          newton_(set, penalty, context),
          free_newton_(set, penalty, context) {}

    /// Runs at least one iteration.
    Outcome solve(Goal goal);

    /// A column gains more once the others follow it than by a step of its own: up to 1 / this times as much.
    /// It is 1 unless they are nearly collinear.
    double independence() const { return std::clamp(10 * newton_.independence(), 1e-8, 1.0); }

    /// For when the set has been reweighed.
    void forget();

private:
    /// Returns the measure as estimated from the correlations met on the way.
    double sweep(std::span<const Index> members);
    /// Returns the size of the group, whose first member is k.
    Index step_group(Index k, Index g, Suboptimality& estimate);
    /// Null unless it is small and cheap.
    const double* group_gram(Index k, Index size);
    double accelerated_sweeps(double tolerance);
    /// Admits the most violating single column and takes a Newton step, repeatedly.
    void active_set_steps(double tolerance, Index max_steps);
    void newton_step(SupportNewton& newton, std::span<const Index> members);
    void find_support();
    /// Moves the support towards `target`, and stays there only if that does not raise the objective.
    bool attempt(std::span<const double> target, double fraction = 1);
    Suboptimality empty_gap() const;
    Suboptimality exact_gap(bool after_newton = true);

    WorkingSet& set_;
    const Penalty& penalty_;
    bool by_gap_;
    Context& context_;
    SupportNewton newton_, free_newton_;
    double credit_ = 0;  // multiplications spent on sweeps since the last Newton step
    /// The support holds whole groups. The penalty is smooth at its interior members.
    std::vector<Index> everyone_, support_, interior_;
    std::vector<double> norms_, correlations_, scratch_;
    /// At a group's first member: the most that its Gram matrix has been seen to exceed its diagonal.
    std::vector<double> coherences_;
    std::vector<std::vector<double>> group_grams_;  // likewise
    GroupPenalty term_;
    WorkingSet::State saved_;
};

}  // namespace statblitz::optim
