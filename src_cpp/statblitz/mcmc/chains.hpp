#pragma once

#include <cmath>
#include <utility>

#include "statblitz/core/error.hpp"
#include "statblitz/core/normal.hpp"
#include "statblitz/mcmc/step_shape.hpp"

namespace statblitz::mcmc {

/// u < exp(x), for x < 0. Bounds on the exponential settle most cases.
inline bool is_below_exp(double u, double x) {
    return u * (1 - x + x * x / 2) < 1 && u < std::exp(x);
}

inline std::string describe(std::span<const double> point) {
    std::ostringstream text;
    for (Index i = 0; i < std::min<Index>(8, length(point)); ++i) text << (i ? ", " : "[") << point[i];
    return text.str() + (point.size() > 8 ? ", ...]" : "]");
}

struct alignas(64) Chain {
    RandomStream random;
    double scale = 1;  // multiplies the shared step while it adapts
    double log_scale_sum = 0;
    Index accepted = 0;
    std::uint32_t visited = 0;  // a bit for each mode that it has been in
};

/// Chains that advance in step, so that one call evaluates all their proposals.
class Group {
public:
    Group(const Target& target, MatrixView<const double> starts, Index first_chain, std::uint64_t seed)
        : target_(target), n_(starts.rows), d_(starts.cols), storage_(5 * n_ * d_ + 3 * n_ + d_ + 8, 0) {
        // One allocation, with a spare cache line, keeps other threads' groups out of this one's lines.
        double* next = storage_.data();
        const auto take = [&](Index size) { return std::exchange(next, next + size); };
        for (auto* matrix : {&points_, &proposals_, &noise_, &gradients_, &new_gradients_})
            *matrix = {take(n_ * d_), n_, d_};
        for (auto* vector : {&log_densities_, &new_log_densities_, &log_ratios_}) *vector = take(n_);
        scratch_ = take(d_);
        std::copy_n(starts.data, n_ * d_, points_.data);
        evaluate(points_, log_densities_);
        for (Index c = 0; c < n_; ++c) {
            require(
                log_densities_[c] > -infinity, "chain ", first_chain + c,
                " starts outside the support: log_density is -inf at x0 = ", describe(points_.row_span(c)));
            chains.push_back({RandomStream(seed, first_chain + c)});
        }
        if (target_.gradient) differentiate(points_, gradients_);
    }

    std::span<const double> point(Index c) const { return points_.row_span(c); }
    double log_density(Index c) const { return log_densities_[c]; }

    /// Puts a chain at a point inside the support.
    void move(Index c, std::span<const double> point) {
        std::ranges::copy(point, points_.row(c));
        evaluate(points_.block(c, 0, 1, d_), log_densities_ + c);
        if (target_.gradient) differentiate(points_.block(c, 0, 1, d_), gradients_.block(c, 0, 1, d_));
    }

    /// Offers every chain a far move. propose(chain, point, proposal) returns the log Hastings ratio.
    template <class Propose>
    void leap(Propose propose) {
        for (Index c = 0; c < n_; ++c) log_ratios_[c] = propose(chains[c], points_.row(c), proposals_.row(c));
        const std::vector<double> heights = target_.survey({proposals_.data, std::size_t(n_ * d_)}, d_);
        for (Index c = 0; c < n_; ++c) {
            const double log_ratio = heights[c] - log_densities_[c] + std::exchange(log_ratios_[c], 0);
            if (!(std::log(chains[c].random.uniform()) < log_ratio)) continue;
            std::copy_n(proposals_.row(c), d_, points_.row(c));
            log_densities_[c] = heights[c];
            if (target_.gradient) differentiate(points_.block(c, 0, 1, d_), gradients_.block(c, 0, 1, d_));
        }
    }

    /// One transition of every chain. Calls observe(c, log acceptance ratio) after each.
    template <class Observe>
    void step(const StepShape* shape, Observe observe) {
        if (shape) {
            for (Index c = 0; c < n_; ++c) propose(c, *shape);
        } else {
            target_.propose(points_, proposals_, log_ratios_);
        }
        evaluate(proposals_, new_log_densities_);
        if (target_.gradient) add_langevin_ratios(*shape);
        for (Index c = 0; c < n_; ++c) {
            require(!std::isnan(log_ratios_[c]), "the proposal's log ratio is NaN");
            const double log_ratio = new_log_densities_[c] > -infinity
                                         ? new_log_densities_[c] - log_densities_[c] + log_ratios_[c]
                                         : -infinity;
            if (log_ratio >= 0 || is_below_exp(chains[c].random.uniform(), log_ratio)) {
                std::copy_n(proposals_.row(c), d_, points_.row(c));
                if (target_.gradient) std::copy_n(new_gradients_.row(c), d_, gradients_.row(c));
                log_densities_[c] = new_log_densities_[c];
                ++chains[c].accepted;
            }
            observe(c, log_ratio);
        }
    }

    std::vector<Chain> chains;

private:
    void evaluate(MatrixView<const double> points, double* values) const {
        target_.log_density(points, values);
        for (Index c = 0; c < points.rows; ++c) {
            if (values[c] < infinity) continue;
            fail("log_density returned ", std::isnan(values[c]) ? "NaN" : "+inf", " at ",
                 describe(points.row_span(c)), ". Return -inf outside the support.");
        }
    }

    void differentiate(MatrixView<const double> points, MatrixView<double> gradients) const {
        target_.gradient(points, gradients);
        for (Index c = 0; c < points.rows; ++c) {
            if (std::ranges::all_of(gradients.row_span(c), [](double x) { return std::isfinite(x); }))
                continue;
            fail("gradient is not finite at ", describe(points.row_span(c)));
        }
    }

    // With S = scale * L, a step is S m: m = z for a random walk, and m = z + S'g / 2 for Langevin.
    void propose(Index c, const StepShape& shape) {
        double* m = noise_.row(c);
        const double scale = chains[c].scale;
        fill_normal(chains[c].random, noise_.row_span(c));
        if (target_.gradient) {
            shape.transposed_product(gradients_.row(c), scratch_);
            log_ratios_[c] = 0;
            for (Index i = 0; i < d_; ++i) {
                log_ratios_[c] += m[i] * m[i] / 2;
                m[i] += scale * scratch_[i] / 2;
            }
        }
        shape.product(m, scratch_);
        for (Index i = 0; i < d_; ++i) proposals_(c, i) = points_(c, i) + scale * scratch_[i];
    }

    // The way back needs the noise -(m + S'g / 2), with g the gradient at the proposal.
    void add_langevin_ratios(const StepShape& shape) {
        for (Index c = 0; c < n_; ++c) {
            if (new_log_densities_[c] == -infinity) std::copy_n(points_.row(c), d_, proposals_.row(c));
        }
        differentiate(proposals_, new_gradients_);
        for (Index c = 0; c < n_; ++c) {
            shape.transposed_product(new_gradients_.row(c), scratch_);
            for (Index i = 0; i < d_; ++i) {
                const double back = noise_(c, i) + chains[c].scale * scratch_[i] / 2;
                log_ratios_[c] -= back * back / 2;
            }
        }
    }

    const Target& target_;
    Index n_, d_;
    Buffer<double> storage_;
    MatrixView<double> points_, proposals_, noise_, gradients_, new_gradients_;
    double *log_densities_, *new_log_densities_, *log_ratios_, *scratch_;
};

}  // namespace statblitz::mcmc
