#include "statblitz/linalg/design.hpp"

#include <cmath>

#include "statblitz/linalg/largest.hpp"
#include "statblitz/linalg/vectors.hpp"

namespace statblitz::linalg {
namespace {

// Within these limits every product of two columns is a normal float64.
constexpr double largest_squared_norm = 1e280, smallest_squared_norm = 1e-280;

}  // namespace

Design::Design(Index rows, Index cols, std::span<const double> weights, bool center)
    : center_(center), rows_(rows), total_weight_(rows), means_(cols), squared_norms_(cols) {
    require(rows > 0 && cols > 0, "X is empty");
    if (weights.empty()) return;
    require(length(weights) == rows, "there must be one weight for each row");
    const double unit = largest(weights);
    require(unit > 0, "all weights are zero");
    heaviest_row_ = std::ranges::find(weights, unit) - weights.begin();
    root_weights_.resize(rows);
    for (Index i = 0; i < rows; ++i) root_weights_[i] = std::sqrt(weights[i] / unit);
    total_weight_ = linalg::squared_norm(root_weights_);
}

void Design::reweigh(std::span<const double> weights) {
    reweighed_ = true;
    root_weights_.resize(rows_);
    for (Index i = 0; i < rows_; ++i) root_weights_[i] = std::sqrt(weights[i]);
    total_weight_ = linalg::squared_norm(root_weights_);
    // Any row of at least the mean weight serves as the pivot.
    if (weights[heaviest_row_] * rows_ < total_weight_)
        heaviest_row_ = std::ranges::max_element(weights) - weights.begin();
}

void Design::set_moments(Index column, double pivot, double sum, double squares) {
    require(squares <= largest_squared_norm, "column ", column, " of X is too large to square; rescale it");
    const double shift = center_ ? sum / total_weight_ : 0;
    means_[column] = pivot + shift;
    squares -= shift * sum;
    squared_norms_[column] = squares < smallest_squared_norm ? 0 : squares;
}

Response Design::response(std::span<const double> y) const {
    require(length(y) == rows_, "there must be one response for each row");
    Response response{zero()};
    if (center_) {
        double sum = 0;
        for (Index i = 0; i < rows_; ++i) sum += (y[i] - y[heaviest_row_]) * scale_at(i) * scale_at(i);
        response.mean = y[heaviest_row_] + sum / total_weight_;
    }
    for (Index i = 0; i < rows_; ++i) {
        response.centered.values[i] = (y[i] - response.mean) * scale_at(i);
        if (center_ && is_sparse()) response.centered.pending += response.centered.values[i] * scale_at(i);
    }
    response.squared_norm = squared_norm(response.centered);
    require(response.squared_norm <= largest_squared_norm, "y is too large to square; rescale it");
    return response;
}

double Design::squared_norm(const Residual& residual) const {
    const double projected = residual.pending / total_weight_ * residual.pending;
    return std::max(linalg::squared_norm(residual.values) - projected, 0.0);
}

std::unique_ptr<Design> make_design(const MatrixSource& source, std::span<const double> weights, bool center,
                                    Context& context) {
    return std::visit([&](const auto& typed) { return make_design(typed, weights, center, context); },
                      source);
}

}  // namespace statblitz::linalg
