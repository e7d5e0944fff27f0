#pragma once

#include <functional>
#include <limits>

#include "statblitz/core/array.hpp"

namespace statblitz::mcmc {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// Each function works on the rows of `points`, one for each chain.
struct Target {
    using Density = std::function<void(MatrixView<const double> points, double* log_densities)>;

    Density log_density;
    /// The same for points that no chain proposed, where a density may well fail. It does not throw there.
    Density tolerant_log_density;
    /// If set, proposals are Langevin steps. It is asked only at points inside the support.
    std::function<void(MatrixView<const double> points, MatrixView<double> gradients)> gradient;
    /// If set, it makes the proposals, with log q(point | proposal) - log q(proposal | point) for each.
    std::function<void(MatrixView<const double> points, MatrixView<double> proposals, double* log_ratios)>
        propose;
    /// Whether the functions may run on any thread. If not, the calling thread advances all chains in step.
    bool thread_safe = false;

    /// The tolerant log density of each d numbers of `points`. Whatever is not finite counts as -inf.
    std::vector<double> survey(std::span<const double> points, Index d) const {
        std::vector<double> values(length(points) / d);
        if (!values.empty()) tolerant_log_density({points.data(), length(values), d}, values.data());
        for (double& value : values) value = value < infinity ? value : -infinity;
        return values;
    }
};

}  // namespace statblitz::mcmc
