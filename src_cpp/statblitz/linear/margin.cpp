// The method of multipliers. Each round minimises a hinge whose corner is rounded over a zone that shrinks
// from round to round; only the rows in that zone enter the Hessian. Unlike dual coordinate descent, this
// needs no penalty on the intercept and does not slow down on badly scaled columns.
#include "statblitz/linear/margin.hpp"

#include <cmath>
#include <limits>
#include <optional>

#include "statblitz/linalg/vectors.hpp"
#include "statblitz/optim/fit_path.hpp"
#include "statblitz/optim/newton.hpp"
#include "statblitz/simd/margin.hpp"

namespace statblitz::linear {
namespace {

using optim::Scores;

constexpr double score_rounding = 16 * std::numeric_limits<double>::epsilon();

class RoundedHinge final : public optim::Loss {
public:
    RoundedHinge(std::span<const double> signs, const MarginOptions& options)
        : Loss(1, length(signs)),
          multipliers(signs.size()),
          signs_(signs),
          options_(options),
          lightest_(std::ranges::max(options.weights)) {
        for (const double weight : options.weights)
            lightest_ = weight > 0 ? std::min(lightest_, weight) : lightest_;
    }

    double evaluate(const Scores& scores, double step, const Scores& direction, Context& context) override {
        context.checkpoint();
        return simd::margin_kernels().rounded_hinge(
            {length(signs_), signs_.data(), options_.thresholds.data(), options_.weights.data(),
             multipliers.data(), options_.cost, stiffness},
            scores[0].values.data(), step, direction[0].values.data(), slopes[0].values.data(),
            curvatures[0].values.data());
    }

    double least_curvature() const override { return stiffness * lightest_; }

    struct Standing {
        double hinge = 0, gap = 0, violation = 0, largest_multiplier = 0;
        double closable_gap = 0;  // without the rows that lie on the margin to within rounding
    };

    /// Moves the multipliers, after a minimisation that ended at `scores`.
    Standing update(std::span<const double> scores) {
        Standing standing;
        for (Index i = 0; i < length(scores); ++i) {
            const double weight = options_.weights[i],
                         shortfall = options_.thresholds[i] - signs_[i] * scores[i];
            if (weight == 0) continue;
            multipliers[i] = std::clamp(multipliers[i] + stiffness * shortfall, 0.0, options_.cost);
            const double hinge =
                shortfall > 0 && std::isfinite(options_.cost) ? options_.cost * shortfall : 0;
            standing.hinge += weight * hinge;
            const double gap = weight * std::abs(hinge - multipliers[i] * shortfall);
            standing.gap += gap;
            if (std::abs(shortfall) > score_rounding * std::abs(scores[i])) standing.closable_gap += gap;
            standing.violation = std::max(standing.violation, shortfall);
            standing.largest_multiplier = std::max(standing.largest_multiplier, multipliers[i]);
        }
        return standing;
    }

    std::vector<double> multipliers;  // for a unit of weight
    double stiffness = 1;

private:
    std::span<const double> signs_;
    const MarginOptions& options_;
    double lightest_;
};

class SquaredHinge final : public optim::Loss {
public:
    SquaredHinge(std::span<const double> signs, const MarginOptions& options)
        : Loss(1, length(signs)), signs_(signs), options_(options) {}

    double evaluate(const Scores& scores, double step, const Scores& direction, Context& context) override {
        context.checkpoint();
        double sum = 0;
        for (Index i = 0; i < length(signs_); ++i) {
            const double score = scores[0].values[i] + step * direction[0].values[i],
                         shortfall = std::max(options_.thresholds[i] - signs_[i] * score, 0.0),
                         cost = options_.cost * options_.weights[i];
            sum += cost * shortfall * shortfall;
            slopes[0].values[i] = -2 * cost * shortfall * signs_[i];
            curvatures[0].values[i] = shortfall > 0 ? 2 * cost : 0;
        }
        return sum;
    }

private:
    std::span<const double> signs_;
    const MarginOptions& options_;
};

/// Moves the last of `coefs`, the intercept, from the centred columns to the given ones.
std::vector<double> uncentered(std::vector<double> coefs, const linalg::Design& design) {
    coefs.back() -= linalg::dot(coefs.data(), design.means().data(), design.cols());
    return coefs;
}

/// The loss has a gradient everywhere, so it needs no multipliers.
MarginFit minimize_squared_hinge(const optim::CenteredData& data, std::span<const double> signs,
                                 const MarginOptions& options, Context& context) {
    SquaredHinge loss(signs, options);
    const optim::Grid grid{options.l1 ? 1.0 : 0.0, {1 / data.total_weight}};
    // A working set loads columns into its design, so it cannot share one with the other classes.
    const auto own = options.l1 ? std::make_optional<optim::CenteredData>(data.source, data.weights,
                                                                          data.intercept, context)
                                : std::nullopt;
    const optim::Path path =
        optim::fit_path(own ? *own : data, loss, {}, grid, {options.tol, options.max_iter}, {}, context);
    std::vector<double> coefs(data.design->cols() + 1);
    for (Index e = 0; e < length(path.coefs); ++e) coefs[path.columns[e]] = path.coefs[e];
    coefs.back() = path.intercepts[0];
    return {uncentered(coefs, *data.design), {}, 0, path.iterations[0], path.converged[0] != 0};
}

MarginFit maximize_margin(const optim::CenteredData& data, std::span<const double> signs,
                          const MarginOptions& options, Context& context) {
    RoundedHinge loss(signs, options);
    optim::NewtonSolver solver(data, loss, {}, context);
    double spread = 0, reach = 1;
    for (const double squares : data.design->squared_norms()) spread += squares / data.design->total_weight();
    for (const double threshold : options.thresholds) reach = std::max(reach, std::abs(threshold));
    const double natural = spread > 0 ? 100 / (spread * std::ranges::max(options.weights)) : 1;
    loss.stiffness = std::min(options.cost / reach, natural);
    const double initial_stiffness = loss.stiffness, tol = std::max(options.tol, 1e-12);
    MarginFit fit;
    double share = 1;  // the last gap over the objective
    while (fit.iterations < options.max_iter && !fit.converged && loss.stiffness < 1e30 * initial_stiffness) {
        const double accuracy = 0.01 * std::max(tol, 0.1 * share);
        const auto outcome = solver.minimize(1, share <= tol ? 1e-4 * tol : accuracy, 0,
                                             std::min<Index>(50, options.max_iter - fit.iterations));
        fit.iterations += outcome.iterations;
        if (!outcome.converged) continue;
        const auto standing = loss.update(solver.scores()[0].values);
        const double objective = solver.penalty() + standing.hinge;
        fit.gap = standing.gap;
        const bool was_accurate = accuracy <= 0.1 * tol;
        share = standing.closable_gap > 0 ? std::min(1.0, standing.closable_gap / objective) : 0;
        if (std::isinf(options.cost)) share = std::clamp(standing.violation, share, 1.0);
        fit.converged = was_accurate && share <= tol;
        // Beyond this, rounding of the scores would show in the multipliers.
        if (loss.stiffness < 1e6 * standing.largest_multiplier) loss.stiffness *= 4;
    }
    const std::span<const double> coefs = solver.centered_coefs().row_span(0);
    fit.coefs = uncentered({coefs.begin(), coefs.end()}, *data.design);
    context.advance();
    fit.multipliers = std::move(loss.multipliers);
    std::ranges::transform(fit.multipliers, options.weights, fit.multipliers.begin(), std::multiplies());
    return fit;
}

}  // namespace

std::vector<MarginFit> maximize_margins(const linalg::MatrixSource& x, MatrixView<const double> signs,
                                        const MarginOptions& options, Context& context) {
    require(length(options.weights) == signs.cols && length(options.thresholds) == signs.cols,
            "there must be one weight and one threshold for each row");
    require(options.squared ? std::isfinite(options.cost) : !options.l1,
            "the loss does not suit the other options");
    std::vector<double> shares(options.weights.begin(), options.weights.end());
    const double largest = std::ranges::max(shares);
    for (double& share : shares) share /= largest;
    const optim::CenteredData data(x, shares, options.fit_intercept, context);
    std::vector<MarginFit> fits(signs.rows);
    context.plan(signs.rows);
    const auto fit = [&](Index k, int) {
        fits[k] = (options.squared ? minimize_squared_hinge : maximize_margin)(data, signs.row_span(k),
                                                                               options, context);
    };
    context.parallel_for(signs.rows, fit);
    return fits;
}

}  // namespace statblitz::linear
