#include "statblitz/smoothing/additive.hpp"

#include <cmath>
#include <numeric>
#include <utility>

#include "statblitz/core/error.hpp"
#include "statblitz/linalg/vectors.hpp"
#include "statblitz/optim/anderson.hpp"

namespace statblitz::smoothing {
namespace {

using linalg::add_scaled, linalg::dot, linalg::squared_norm;
using Values = std::vector<double>;

/// Replaces z by the minimiser of |t - z|^2 / 2 + alpha |stiffness * t|, and returns its norm.
/// That is z_k r / (r + alpha s_k^2), where r = |s * t| solves a secular equation. Newton's method on its
/// reciprocal square root rises to the root from 0.
double smooth(std::span<double> z, const double* stiffness, double alpha) {
    double r = 0;
    for (int step = 0; step < 100; ++step) {
        double sum = 0, slope = 0;
        for (Index k = 0; k < length(z); ++k) {
            if (stiffness[k] == 0) continue;
            const double inverse = 1 / (r + alpha * stiffness[k] * stiffness[k]);
            const double term = std::pow(stiffness[k] * z[k] * inverse, 2);
            sum += term;
            slope += term * inverse;
        }
        if (sum <= 1 + 1e-14) break;
        r += sum * (std::sqrt(sum) - 1) / slope;
    }
    for (Index k = 0; k < length(z); ++k) {
        if (stiffness[k] > 0) z[k] *= r / (r + alpha * stiffness[k] * stiffness[k]);
    }
    return std::sqrt(squared_norm(z));
}

class Descent {
public:
    Descent(const AdditiveProblem& problem, Context& context)
        : problem_(problem), context_(context), n_(problem.basis.cols), blocks_(length(problem.starts) - 1) {
        require(are_offsets(problem.starts, problem.basis.rows) &&
                    length(problem.stiffness) == problem.basis.rows && length(problem.y) == n_,
                "the additive model's arrays do not fit together");
    }

    double largest_alpha() const {
        const Values bounds = for_blocks(all(), [&](Index block) {
            const Values gradient = products(block, problem_.y.data());
            double low = 0, high = std::sqrt(squared_norm(gradient));
            for (int step = 0; step < 45; ++step) {
                const double middle = (low + high) / 2;
                Values z = gradient;
                (middle > 0 && smooth(z, stiffness(block), middle) > middle ? low : high) = middle;
            }
            return high;
        });
        return std::accumulate(bounds.begin(), bounds.end(), 0.0, std::ranges::max);
    }

    AdditiveResult solve(std::span<double> theta, const AdditiveOptions& options) {
        require(length(theta) == problem_.basis.rows && options.alpha > 0, "wrong coefficients or penalty");
        theta_ = theta;
        alpha_ = options.alpha;
        const double null = squared_norm(problem_.y) / 2;
        if (null == 0) return {};
        const Blocks every = all();
        residual_ = residual_of(every);
        for (Index sweeps = 0;;) {
            const Values dual_norms = dual_norms_of(every);
            const double gap = duality_gap(every, dual_norms) / null;
            if (gap <= options.tol || sweeps >= options.max_iter)
                return {gap, squared_norm(residual_), sweeps};
            Blocks active;
            for (const Index block : every) {
                if (dual_norms[block] > alpha_ || squared_norm(part(block)) > 0) active.push_back(block);
            }
            do {
                sweeps += accelerated_sweeps(active, options.max_iter - sweeps);
            } while (sweeps < options.max_iter &&
                     duality_gap(active, dual_norms_of(active)) > options.tol * null);
        }
    }

private:
    using Blocks = std::vector<Index>;

    Blocks all() const {
        Blocks blocks(blocks_);
        std::iota(blocks.begin(), blocks.end(), 0);
        return blocks;
    }
    Index first(Index block) const { return problem_.starts[block]; }
    Index size(Index block) const { return first(block + 1) - first(block); }
    const double* stiffness(Index block) const { return problem_.stiffness.data() + first(block); }
    std::span<double> part(Index block) const { return theta_.subspan(first(block), size(block)); }

    template <class Body>
    Values for_blocks(const Blocks& blocks, Body body) const {
        Values values(blocks.size());
        context_.parallel_chunks(length(blocks), chunk_size(10 * n_), [&](Index begin, Index end, int) {
            for (Index b = begin; b < end; ++b) values[b] = body(blocks[b]);
        });
        return values;
    }

    Values products(Index block, const double* vector) const {
        Values z(size(block));
        for (Index k = 0; k < size(block); ++k) z[k] = dot(problem_.basis.row(first(block) + k), vector, n_);
        return z;
    }

    Values residual_of(const Blocks& blocks) const {
        Values residual(problem_.y.begin(), problem_.y.end());
        for (const Index block : blocks) {
            for (Index k = first(block); k < first(block + 1); ++k) {
                if (theta_[k] != 0) add_scaled(problem_.basis.row(k), -theta_[k], residual.data(), n_);
            }
        }
        return residual;
    }

    /// The residual is dual feasible for a block whose dual norm is at most alpha.
    Values dual_norms_of(const Blocks& blocks) const {
        return for_blocks(blocks, [&](Index block) {
            Values z = products(block, residual_.data());
            return smooth(z, stiffness(block), alpha_);
        });
    }

    double objective(const Blocks& blocks, const Values& residual) const {
        double penalty = 0;
        for (const Index block : blocks) {
            double rough = 0;
            for (Index k = 0; k < size(block); ++k)
                rough += std::pow(stiffness(block)[k] * part(block)[k], 2);
            penalty += std::sqrt(squared_norm(part(block))) + std::sqrt(rough);
        }
        return squared_norm(residual) / 2 + alpha_ * penalty;
    }

    /// A dual norm is a distance to a convex set that holds 0, so scaling the residual scales it at least as
    /// much.
    double duality_gap(const Blocks& blocks, const Values& dual_norms) const {
        const double scale =
            alpha_ / std::accumulate(dual_norms.begin(), dual_norms.end(), alpha_, std::ranges::max);
        const double dual =
            scale * (dot(residual_.data(), problem_.y.data(), n_) - scale * squared_norm(residual_) / 2);
        return std::max(objective(blocks, residual_) - dual, 0.0);
    }

    /// The proximal map of the two norms is that of the smoothness norm, then a group soft threshold.
    void sweep(const Blocks& blocks) {
        for (const Index block : blocks) {
            context_.checkpoint();
            const auto theta = part(block);
            Values z = products(block, residual_.data());
            for (Index k = 0; k < length(z); ++k) z[k] += theta[k];
            const double norm = smooth(z, stiffness(block), alpha_);
            for (Index k = 0; k < length(z); ++k) {
                const double next = norm > alpha_ ? z[k] * (1 - alpha_ / norm) : 0;
                if (next == theta[k]) continue;
                add_scaled(problem_.basis.row(first(block) + k), theta[k] - next, residual_.data(), n_);
                theta[k] = next;
            }
        }
    }

    Values gather(const Blocks& blocks) const {
        Values values;
        for (const Index block : blocks) values.insert(values.end(), part(block).begin(), part(block).end());
        return values;
    }

    void scatter(const Blocks& blocks, const Values& values) {
        auto source = values.begin();
        for (const Index block : blocks) {
            std::copy_n(source, size(block), part(block).begin());
            source += size(block);
        }
    }

    /// A few sweeps, Anderson's extrapolation of them if it lowers the objective, and one more sweep.
    Index accelerated_sweeps(const Blocks& blocks, Index allowed) {
        constexpr Index depth = optim::anderson_depth;
        if (allowed <= depth) {
            sweep(blocks);
            return 1;
        }
        Values iterates = gather(blocks), last;
        for (Index k = 0; k < depth; ++k) {
            sweep(blocks);
            last = gather(blocks);
            iterates.insert(iterates.end(), last.begin(), last.end());
        }
        const Values point = optim::anderson_point({iterates.data(), depth + 1, length(last)});
        if (point.empty()) return depth;
        const double plain = objective(blocks, residual_);
        scatter(blocks, point);
        if (Values residual = residual_of(blocks); objective(blocks, residual) < plain) {
            residual_ = std::move(residual);
        } else {
            scatter(blocks, last);
        }
        sweep(blocks);
        return depth + 1;
    }

    const AdditiveProblem& problem_;
    Context& context_;
    Index n_, blocks_;
    std::span<double> theta_;
    double alpha_ = 0;
    Values residual_;
};

}  // namespace

double largest_alpha(const AdditiveProblem& problem, Context& context) {
    return Descent(problem, context).largest_alpha();
}

AdditiveResult solve_additive(const AdditiveProblem& problem, std::span<double> theta,
                              const AdditiveOptions& options, Context& context) {
    return Descent(problem, context).solve(theta, options);
}

}  // namespace statblitz::smoothing
