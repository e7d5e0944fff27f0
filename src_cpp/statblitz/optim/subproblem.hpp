// A penalised model restricted to a working set: what the path's driver needs of a loss and its solver.
#pragma once

#include "statblitz/optim/penalty.hpp"
#include "statblitz/optim/suboptimality.hpp"
#include "statblitz/optim/working_set.hpp"

namespace statblitz::optim {

struct Point {
    std::vector<double> coefs;       // by member; those past the end are 0
    std::vector<double> intercepts;  // of the centred columns
    /// If the solver keeps scores, they are those of the coefficients `scored`.
    Scores scores;
    std::vector<double> scored;
};

/// The weighted sum of the points, with each coefficient held to the sign and limits of the last point's.
Point mix(std::span<const Point* const> points, std::span<const double> weights, const WorkingSet& set,
          const Penalty& penalty);

/// The present solution for one alpha.
struct Attempt {
    Point point;
    Suboptimality gap;
    double tolerance = 0;  // the gap at which it is final
    double slack = 0;      // a gap that will do while the set still lacks many columns
    double loss = 0;
    Index iterations = 0;
    bool diverges = false;  // whether some coefficients are on their way to infinity
};

class Subproblem {
public:
    virtual ~Subproblem() = default;

    virtual const WorkingSet& set() const = 0;
    virtual void add(std::span<const Index> coordinates) = 0;
    /// The best model without columns, and its loss.
    virtual Point null_point() const = 0;
    virtual double null_loss() const = 0;

    /// Improves the attempt under the penalty's present strength, until it has had `max_iter` iterations in
    /// all.
    virtual void solve(Attempt& attempt, double tol, Index max_iter) = 0;
    /// For each output, minus the loss's gradient in the scores of the point that was solved last.
    virtual void append_residuals(Scores& out) const = 0;
    /// Sets every coordinate's correlation with those residuals at `point`, and returns a measure to add them
    /// to.
    virtual Suboptimality correlate(Point& point, std::span<double> out) = 0;
    /// How many alphas to solve between two passes over X.
    virtual Index window() const = 0;
    /// Whether members that stay 0 cost so little that a narrow X is best taken whole.
    virtual bool prefers_all_columns() const = 0;
};

}  // namespace statblitz::optim
