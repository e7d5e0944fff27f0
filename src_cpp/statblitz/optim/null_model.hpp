// The model without columns, where both of Newton's solvers start, and their test for an optimum at infinity.
#pragma once

#include "statblitz/optim/curvature.hpp"
#include "statblitz/optim/loss.hpp"

namespace statblitz::optim {

struct NullModel {
    NullModel(const CenteredData& data, Loss& loss, Context& context);

    /// Added to an objective that a tolerance is relative to, since a perfect fit has none.
    double floor() const { return 1e-5 * std::abs(loss) + 1e-10 * curvature + 1e-290; }

    std::vector<double> intercepts;
    Scores scores;
    double loss = 0;
    double curvature = 0;  // in all, if the scores have no unit; it sets the rounding of a loss near 0
};

/// A fit diverges if a step that promised less than this share of the objective is_moving().
constexpr double divergence_tolerance = 1e-12;

/// Whether the step moved some row's score by much. Near a finite optimum no score moves; on the way to
/// infinity each step adds about 1 to a score that has grown in such steps.
bool is_moving(const Loss& loss, const Scores& scores, const Scores& last_step, const CenteredData& data);

}  // namespace statblitz::optim
