#include "statblitz/linalg/vectors.hpp"
#include "statblitz/structured/learners.hpp"

namespace statblitz::structured {

Fit fit_crf(const Model& model, std::span<const Index> free, double l2, const optim::LbfgsOptions& options,
            Context& context) {
    const optim::SmoothFunction log_loss = model.log_loss(free, context);
    const auto penalized = [&](std::span<const double> point, std::span<double> gradient) {
        const double loss = log_loss(point, gradient);
        linalg::add_scaled(point.data(), 2 * l2, gradient.data(), length(point));
        return loss + l2 * linalg::squared_norm(point);
    };
    std::vector<double> point(free.size());
    const optim::LbfgsResult result = optim::lbfgs(penalized, point, options, context);
    Fit fit{std::vector<double>(model.n_weights()), result.objective, 0, result.iterations, result.converged};
    for (Index k = 0; k < length(free); ++k) fit.weights[free[k]] = point[k];
    return fit;
}

}  // namespace statblitz::structured
