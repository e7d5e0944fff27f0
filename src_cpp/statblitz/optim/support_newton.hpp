#pragma once

#include "statblitz/linalg/cholesky.hpp"
#include "statblitz/optim/penalty.hpp"
#include "statblitz/optim/working_set.hpp"

namespace statblitz::optim {

/// A Newton step on chosen members while their signs hold. Without groups the objective there is a plain
/// quadratic, so the step is exact. This finishes the collinear problems on which coordinate descent crawls.
/// The factor of the Hessian is kept between calls, since the support changes little along a path.
class SupportNewton {
public:
    SupportNewton(const WorkingSet& set, const Penalty& penalty, Context& context)
        : set_(set), penalty_(penalty), context_(context) {}

    /// The multiplications that target() would need at least; infinity if the factor would not fit in memory.
    double cost(std::span<const Index> support) const;

    /// The coefficients of all members after the step. One that would change sign or pass a limit stops
    /// there, and is left out of the following steps. The support is in increasing order.
    std::vector<double> target(std::span<const Index> support);

    /// Whether the last step met a group's norm, so that it may overshoot.
    bool was_curved() const { return !curvatures_.empty(); }
    /// The least share of a column's curvature that was ever left once other members had explained their
    /// part.
    double independence() const { return independence_; }
    /// For when the Gram matrix has changed.
    void forget();

private:
    /// The Hessian of a group's norms.
    struct Curvature {
        Index first_member, size;
        std::vector<double> hessian;
    };

    /// How many of the support's members the factor can keep: 0 if it is cheaper to start again.
    Index reusable(std::span<const Index> support) const;
    /// Sets curvatures_, and returns the gradient of the groups' norms by member.
    std::vector<double> differentiate_groups(std::span<const Index> support);
    void factorize(std::span<const Index> support);
    void drop(Index position);

    const WorkingSet& set_;
    const Penalty& penalty_;
    Context& context_;
    linalg::UpdatableCholesky factor_;
    std::vector<Index> members_;  // in the factor's order
    std::vector<char> in_factor_;
    std::vector<Curvature> curvatures_;
    double l2_ = 0, independence_ = 1;
};

}  // namespace statblitz::optim
