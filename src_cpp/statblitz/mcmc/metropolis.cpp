#include "statblitz/mcmc/metropolis.hpp"

namespace statblitz::mcmc {
namespace {

constexpr Index steps_between_jumps = 4;
/// The mean of a shorter window says little about a mode's centre.
constexpr Index least_noted_window = 40;

}  // namespace

Sampler::Sampler(const Target& target, MatrixView<const double> starts, std::span<const double> covariance,
                 std::uint64_t seed, Context& context)
    : target_(target),
      context_(context),
      d_(starts.cols),
      n_chains_(starts.rows),
      group_size_(target.thread_safe ? 1 : starts.rows),
      random_(seed, starts.rows),
      modes_(target, d_) {
    require(n_chains_ > 0 && d_ > 0 && !(target.propose && target.gradient),
            "the sampler's arguments do not fit together");
    for (Index c = 0; c < n_chains_; c += group_size_)
        groups_.emplace_back(target, starts.block(c, 0, group_size_, d_), c, seed);
    // The optimal scalings for a Gaussian target (Roberts, Gelman and Gilks 1997; Roberts and Rosenthal
    // 1998).
    const double d = d_;
    ideal_step_ = target.gradient ? 1.65 / std::pow(d, 1.0 / 6) : 2.38 / std::sqrt(d);
    ideal_acceptance_ = target.gradient ? 0.574 : 0.234 + 0.206 / d;
    if (target.propose) return;
    if (std::equal(starts.row(1), starts.row(n_chains_), starts.row(0)))
        single_start_.assign(starts.row(0), starts.row(1));
    if (covariance.empty()) {
        shape_.emplace(probe_widths(target.log_density, starts.row_span(0), groups_[0].log_density(0)));
        shape_->rescale(ideal_step_);
    } else {
        shape_.emplace(covariance, d_, context_);
    }
}

void Sampler::leap(Group& group, Index step) {
    if (jumping_ && step % steps_between_jumps == 0) {
        group.leap([&](Chain& chain, const double* point, double* proposal) {
            const Index from = modes_.nearest(point);
            chain.visited |= 1u << from;
            return modes_.jump(point, from, chain.random, proposal);
        });
    }
    if (tails_.are_heavy() && step % 2 == 1) {
        group.leap([&](Chain& chain, const double* point, double* proposal) {
            return tails_.stretch(point, chain.random, proposal);
        });
    }
}

/// Calls observe(group, chain in it, step, log acceptance ratio) after each transition.
template <class Observe>
void Sampler::advance(Index n_steps, Observe observe) {
    context_.parallel_for(length(groups_), [&](Index g, int) {
        // Reading the clock would be a fair part of a quick step, so checkpoints thin out while steps are
        // quick.
        auto checked = std::chrono::steady_clock::now();
        for (Index begin = 0, block = 1; begin < n_steps;) {
            const Index end = std::min(n_steps, begin + block);
            for (Index step = begin; step < end; ++step) {
                leap(groups_[g], n_counted_ + step);
                groups_[g].step(shape_ ? &*shape_ : nullptr,
                                [&](Index c, double log_ratio) { observe(g, c, step, log_ratio); });
            }
            context_.advance((end - begin) * group_size_);
            context_.checkpoint();
            const auto now = std::chrono::steady_clock::now();
            block = now - checked < std::chrono::microseconds(500) ? 2 * block : 1;
            checked = now;
            begin = end;
        }
    });
    n_counted_ += n_steps;
}

void Sampler::warm_up(Index n_steps, bool adapt) {
    context_.plan(n_chains_ * n_steps);
    if (n_steps > 0 && !single_start_.empty()) scatter();
    if (!adapt || !shape_ || n_steps == 0) {
        advance(n_steps, [](Index, Index, Index, double) {});
    } else {
        // Jumps would carry the distance between modes into each chain's covariance.
        jumping_ = false;
        tails_ = {};
        modes_.remember(points());
        Index remaining = n_steps - n_steps / 6;
        for (Index window = 20; remaining > 0; window += window / 4) {
            if (remaining < 2 * window) window = remaining;
            adapt_window(window, true);
            remaining -= window;
            if (!single_start_.empty() && 0 < remaining && remaining < n_steps / 2) explore();
        }
        modes_.measure();
        jumping_ = modes_.size() > 1;
        if (modes_.size() > 0) tails_ = Tails(target_, modes_.highest_center(), *shape_, 1 / ideal_step_);
        adapt_window(n_steps / 6, false);
    }
    single_start_.clear();
    reset_counts();
}

void Sampler::sample(Index thin, MatrixView<double> draws, MatrixView<double> log_densities) {
    const Index n_draws = log_densities.cols;
    require(
        thin > 0 && log_densities.rows == n_chains_ && draws.rows == n_chains_ * n_draws && draws.cols == d_,
        "the sampler's arguments do not fit together");
    context_.plan(n_chains_ * n_draws * thin);
    advance(n_draws * thin, [&](Index g, Index c, Index step, double) {
        if (thin > 1 && (step + 1) % thin != 0) return;
        const Index chain = g * group_size_ + c, draw = thin > 1 ? step / thin : step;
        std::ranges::copy(groups_[g].point(c), draws.row(chain * n_draws + draw));
        log_densities(chain, draw) = groups_[g].log_density(c);
    });
}

std::vector<double> Sampler::acceptance() const {
    std::vector<double> rates;
    for (const Group& group : groups_) {
        for (const Chain& chain : group.chains) rates.push_back(double(chain.accepted) / n_counted_);
    }
    return rates;
}

bool Sampler::lost_a_mode() const {
    if (!jumping_) return false;
    std::uint32_t visited = 0;
    for (const Group& group : groups_) {
        for (const Chain& chain : group.chains) visited |= chain.visited;
    }
    double heaviest[2] = {-infinity, -infinity};  // among the other modes, and the visited ones
    for (Index m = 0; m < modes_.size(); ++m)
        heaviest[visited >> m & 1] = std::max(heaviest[visited >> m & 1], modes_.log_mass(m));
    return heaviest[0] > heaviest[1] + std::log(0.02);
}

void Sampler::adapt_window(Index n_steps, bool refit_shape) {
    if (n_steps == 0) return;
    reset_counts();
    std::vector<Moments> moments;
    for (Index c = 0; c < n_chains_ && refit_shape; ++c)
        moments.emplace_back(groups_[c / group_size_].point(c % group_size_));
    const Index settled = n_steps / 2;
    advance(n_steps, [&](Index g, Index c, Index step, double log_ratio) {
        Chain& chain = groups_[g].chains[c];
        chain.scale *= std::exp((std::exp(std::min(log_ratio, 0.0)) - ideal_acceptance_) * 2 /
                                std::pow(step + 4.0, 0.6));
        if (step >= settled) chain.log_scale_sum += std::log(chain.scale);
        if (refit_shape) moments[g * group_size_ + c].add(groups_[g].point(c).data());
    });
    double log_scale = 0, accepted = 0;
    for (Group& group : groups_) {
        for (Chain& chain : group.chains) {
            log_scale += std::exchange(chain.log_scale_sum, 0) / (n_chains_ * (n_steps - settled));
            accepted += chain.accepted;
            chain.scale = 1;
        }
    }
    shape_->rescale(std::exp(log_scale));
    if (!refit_shape) return;
    // The new estimate weighs as the window's effective sample size, and the present covariance as d draws.
    const double effective = accepted * std::min(1.0, ideal_step_ * ideal_step_ / 4);
    shape_->blend(moments, ideal_step_ * ideal_step_, effective / (effective + d_ + 2), context_);
    if (n_steps < least_noted_window) return;
    std::vector<double> places = points();
    for (const Moments& own : moments) {
        for (Index i = 0; i < d_; ++i) places.push_back(own.mean(i));
    }
    modes_.remember(std::move(places));
}

/// Every chain but the first moves about two widths along each coordinate, or less where the density is low.
void Sampler::scatter() {
    const double floor = groups_[0].log_density(0) - 10 * (d_ + 1);
    std::vector<double> z(d_), point(d_);
    for (Index chain = 1; chain < n_chains_; ++chain) {
        for (double widths = 2; widths > 0.01; widths *= 0.8) {
            fill_normal(random_, z);
            shape_->product(z.data(), point.data());
            for (Index i = 0; i < d_; ++i) point[i] = single_start_[i] + widths / ideal_step_ * point[i];
            if (target_.survey(point, d_)[0] < floor) continue;
            move(chain, point);
            break;
        }
        context_.checkpoint();
    }
}

/// Moves chains to other modes, if a search finds any, and records the modes that they leave.
void Sampler::explore() {
    if (modes_.size() == 0) return;
    const auto peaks = modes_.explore(*shape_, 1 / ideal_step_, std::exchange(single_start_, {}), random_);
    for (Index k = 0; k < std::min(length(peaks), n_chains_); ++k) move(n_chains_ - 1 - k, peaks[k]);
}

void Sampler::move(Index chain, std::span<const double> point) {
    groups_[chain / group_size_].move(chain % group_size_, point);
}

std::vector<double> Sampler::points() const {
    std::vector<double> all;
    for (const Group& group : groups_) {
        for (Index c = 0; c < group_size_; ++c) std::ranges::copy(group.point(c), back_inserter(all));
    }
    return all;
}

void Sampler::reset_counts() {
    n_counted_ = 0;
    for (Group& group : groups_) {
        for (Chain& chain : group.chains) chain.accepted = chain.visited = 0;
    }
}

}  // namespace statblitz::mcmc
