#include "statblitz/robust/reweighting.hpp"

#include <utility>

#include "statblitz/core/error.hpp"

namespace statblitz::robust {
namespace {

double median_magnitude(const Vector& values, std::span<const double> counts) {
    const Index n = length(values);
    if (counts.empty()) {
        const double upper = nth_magnitude(values, n / 2 + 1);
        return (upper + (n % 2 ? upper : nth_magnitude(values, n / 2))) / 2;
    }
    std::vector<std::pair<double, double>> pairs;
    double total = 0;
    for (Index i = 0; i < n; ++i) {
        pairs.emplace_back(std::isnan(values[i]) ? HUGE_VAL : std::abs(values[i]), counts[i]);
        total += counts[i];
    }
    std::ranges::sort(pairs);
    const double rounding = 1e-12 * total;
    Index k = 0;
    double excess = pairs[0].second - total / 2;
    while (excess < -rounding && k + 1 < n) excess += pairs[++k].second;
    return excess > rounding || k + 1 == n ? pairs[k].first : (pairs[k].first + pairs[k + 1].first) / 2;
}

}  // namespace

Reweighted reweight(const Sample& sample, Vector start, const ReweightingOptions& options, Context& context) {
    const Index n = sample.n();
    require(n > 0 && length(start) == sample.p() && length(options.factors) == n &&
                length(options.reaches) == n && (options.counts.empty() || length(options.counts) == n),
            "the parts of the regression do not fit together");
    Reweighted fit{std::move(start), options.scale};
    Vector residuals = sample.residuals(fit.coefs), weights(n);
    while (true) {
        if (options.scale == 0) fit.scale = median_magnitude(residuals, options.counts) / 0.6745;
        fit.converged |= fit.scale == 0;
        if (fit.converged || fit.iterations == options.max_iter) return fit;
        context.checkpoint();
        for (Index i = 0; i < n; ++i)
            weights[i] =
                options.factors[i] * psi_weight(options.psi, residuals[i] / (fit.scale * options.reaches[i]));
        sample.refit(fit.coefs, residuals, weights);
        const Vector previous = std::exchange(residuals, sample.residuals(fit.coefs));
        double change = 0;
        for (Index i = 0; i < n; ++i)
            change += weights[i] * (residuals[i] - previous[i]) * (residuals[i] - previous[i]);
        fit.converged = std::sqrt(change / n) <= options.tol * fit.scale + 0.01 * sample.resolution;
        ++fit.iterations;
    }
}

}  // namespace statblitz::robust
