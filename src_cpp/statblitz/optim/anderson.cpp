#include "statblitz/optim/anderson.hpp"

#include <numeric>

#include "statblitz/linalg/cholesky.hpp"
#include "statblitz/linalg/vectors.hpp"

namespace statblitz::optim {

std::vector<double> anderson_weights(MatrixView<const double> steps) {
    linalg::UpdatableCholesky factor;
    for (Index t = 0; t < steps.rows; ++t) {
        std::vector<double> row;
        for (Index s = 0; s <= t; ++s) row.push_back(linalg::dot(steps.row(t), steps.row(s), steps.cols));
        if (!(row.back() > 0)) return {};
        factor.append(row, 1e-12 * row.back());
    }
    std::vector<double> weights(steps.rows, 1);
    factor.solve(weights);
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (double& weight : weights) weight /= total;
    return weights;
}

std::vector<double> anderson_point(MatrixView<const double> iterates, std::span<const double> units) {
    const Index depth = iterates.rows - 1, n = iterates.cols;
    Buffer<double> storage(depth * n);
    const MatrixView<double> steps = storage.matrix(depth, n);
    for (Index t = 0; t < depth; ++t) {
        for (Index a = 0; a < n; ++a) steps(t, a) = (iterates(t + 1, a) - iterates(t, a)) * units[a];
    }
    const std::vector<double> weights = anderson_weights(steps);
    std::vector<double> point(weights.empty() ? 0 : n);
    for (Index t = 0; t < length(weights); ++t)
        linalg::add_scaled(iterates.row(t + 1), weights[t], point.data(), n);
    return point;
}

}  // namespace statblitz::optim
