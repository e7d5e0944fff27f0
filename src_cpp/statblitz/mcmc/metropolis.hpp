#pragma once

#include <optional>

#include "statblitz/core/context.hpp"
#include "statblitz/mcmc/chains.hpp"
#include "statblitz/mcmc/modes.hpp"
#include "statblitz/mcmc/tails.hpp"

namespace statblitz::mcmc {

/// One Metropolis-Hastings chain from each row of `starts`. The target and the context must outlive it.
class Sampler {
public:
    /// `covariance` (d x d) is that of a step before any adaptation; empty to find a scale for each
    /// coordinate.
    Sampler(const Target& target, MatrixView<const double> starts, std::span<const double> covariance,
            std::uint64_t seed, Context& context);

    /// Growing windows each refit the step's shape to the spread within chains, and note the chains' modes.
    /// The last sixth tunes only the step's length, among leaps between modes and into tails. Chains that
    /// share one start are scattered first.
    void warm_up(Index n_steps, bool adapt);
    /// `log_densities` (chains x draws) and `draws` (chains * draws x d) receive the kept states.
    void sample(Index thin, MatrixView<double> draws, MatrixView<double> log_densities);

    /// For each chain, since warm-up.
    std::vector<double> acceptance() const;
    /// Of a step; empty under the target's own proposal.
    std::vector<double> covariance() const { return shape_ ? shape_->covariance() : std::vector<double>(); }
    /// Whether no chain has, since warm-up, been in some mode that should hold a fair share of the mass.
    bool lost_a_mode() const;

private:
    template <class Observe>
    void advance(Index n_steps, Observe observe);
    void leap(Group& group, Index step);
    void adapt_window(Index n_steps, bool refit_shape);
    void scatter();
    void explore();
    void move(Index chain, std::span<const double> point);
    std::vector<double> points() const;
    void reset_counts();

    const Target& target_;
    Context& context_;
    Index d_, n_chains_, group_size_, n_counted_ = 0;
    RandomStream random_;
    std::vector<Group> groups_;
    std::vector<double> single_start_;  // until it has been scattered
    std::optional<StepShape> shape_;
    Modes modes_;
    Tails tails_;
    bool jumping_ = false;
    double ideal_step_, ideal_acceptance_;
};

}  // namespace statblitz::mcmc
