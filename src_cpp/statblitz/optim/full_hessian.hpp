#pragma once

#include "statblitz/linalg/cholesky.hpp"
#include "statblitz/optim/curvature.hpp"
#include "statblitz/optim/loss.hpp"

namespace statblitz::optim {

/// A loss's whole Hessian over the members of a working set, with the intercepts eliminated. It costs a pass
/// over the set for each member, so it is for losses that their diagonal has failed: classes that are
/// confused with few others, or survival in small strata.
class FullHessian {
public:
    /// At the loss's last point. It takes the place of the set's Gram matrix.
    FullHessian(const CenteredData& data, const Loss& loss, WorkingSet& set, Context& context);

    /// How far an intercept falls, to stay optimal, when a member's coefficient rises by 1.
    double shift(Index member, Index output) const { return shifts_[member * n_intercepts_ + output]; }
    /// Replaces the intercepts' gradient by minus their Newton step.
    void solve(std::span<double> gradient) const { intercepts_.solve(gradient); }

private:
    Index n_intercepts_;
    std::vector<double> shifts_;
    linalg::UpdatableCholesky intercepts_;
};

}  // namespace statblitz::optim
