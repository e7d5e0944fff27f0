#include "statblitz/optim/null_model.hpp"

#include <cmath>
#include <numeric>

namespace statblitz::optim {

NullModel::NullModel(const CenteredData& data, Loss& model, Context& context)
    : intercepts(data.intercept ? model.initial_intercepts() : std::vector<double>(model.slopes.size())),
      scores(model.slopes.size()) {
    require(length(model.slopes[0].values) == data.design->rows(), "there must be one response for each row");
    const auto evaluate = [&](const std::vector<double>& at) {
        for (Index k = 0; k < length(at); ++k) scores[k].values.assign(data.design->rows(), at[k]);
        return model.evaluate(scores, 0, scores, context);
    };
    const auto sum_of = [](const linalg::Residual& row) {
        return std::reduce(row.values.begin(), row.values.end());
    };
    if (model.ignores_common_shift()) {
        const double mean = std::reduce(intercepts.begin(), intercepts.end()) / length(intercepts);
        for (double& intercept : intercepts) intercept -= mean;
    }
    loss = evaluate(intercepts);
    require(std::isfinite(loss),
            "y is too large for this loss, or its first means are out of range; rescale it, and check the "
            "offset");
    if (model.has_log_link()) curvature = sum_of(model.curvatures[0]);
    for (int iteration = 0; iteration < 500 && data.intercept; ++iteration) {
        std::vector<double> step, trial = intercepts;
        double slope = 0;
        for (Index k = 0; k < length(intercepts); ++k) {
            const double gradient = sum_of(model.slopes[k]);
            step.push_back(-gradient / std::max(sum_of(model.curvatures[k]), model.least_curvature()));
            slope -= gradient * step[k];
        }
        if (!(slope > 1e-22 * loss)) return;
        double reached = HUGE_VAL;
        for (double share = 1; share > 1e-30 && !(reached <= loss * (1 + 1e-14) - 0.3 * share * slope);
             share /= 2) {
            for (Index k = 0; k < length(step); ++k) trial[k] = intercepts[k] + share * step[k];
            reached = evaluate(trial);
        }
        if (!(reached < loss)) {
            evaluate(intercepts);
            return;
        }
        intercepts = trial;
        loss = reached;
    }
}

bool is_moving(const Loss& loss, const Scores& scores, const Scores& last_step, const CenteredData& data) {
    for (Index k = 0; k < length(scores) && loss.has_log_link(); ++k) {
        for (Index i = 0; i < length(scores[k].values); ++i) {
            const double moved = std::abs(last_step[k].values[i]);
            if (moved > 0.3 && moved > 0.01 * std::abs(scores[k].values[i]) && data.weight(i) > 0)
                return true;
        }
    }
    return false;
}

}  // namespace statblitz::optim
