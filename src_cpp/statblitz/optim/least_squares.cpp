#include "statblitz/optim/least_squares.hpp"

namespace statblitz::optim {

LeastSquares::LeastSquares(linalg::Design& design, Index n_outputs, const Penalty& penalty,
                           Index expected_solves, const PathOptions& options, Context& context)
    : design_(design),
      penalty_(penalty),
      context_(context),
      by_gap_(options.by_gap),
      set_(std::vector(n_outputs, &design), expected_solves, context, options.tol >= 1e-4),
      response_correlations_(n_outputs * design.cols()) {}

void LeastSquares::set_response(MatrixView<const double> y, std::span<const double> offsets, bool may_keep) {
    if (set_.size() > 0 && !(may_keep && set_.is_complete())) set_.clear();
    descent_.emplace(set_, penalty_, by_gap_, context_);
    set_.origin = {};
    set_.origin_squares = 0;
    means_.clear();
    for (Index k = 0; k < y.rows; ++k) {
        std::vector<double> shifted;
        for (Index i = 0; i < y.cols && !offsets.empty(); ++i)
            shifted.push_back(y(k, i) - offsets[k * y.cols + i]);
        linalg::Response response = design_.response(offsets.empty() ? y.row_span(k) : shifted);
        means_.push_back(response.mean);
        set_.origin_squares += response.squared_norm;
        set_.origin.residuals.push_back(std::move(response.centered));
    }
    design_.correlate(set_.origin.residuals, {response_correlations_.data(), y.rows, design_.cols()},
                      context_);
    extend_origin();
}

void LeastSquares::extend_origin() {
    for (Index m = length(set_.origin.coefs); m < set_.size(); ++m) {
        set_.origin.coefs.push_back(0);
        set_.origin.correlations.push_back(response_correlations_[set_.coordinate(m)]);
    }
}

void LeastSquares::add(std::span<const Index> coordinates) {
    set_.add(coordinates);
    extend_origin();
}

void LeastSquares::solve(Attempt& attempt, double tol, Index max_iter) {
    constexpr double resolvable = 1e-14;
    set_.set_coefs(attempt.point.coefs);
    attempt.tolerance = std::max(tol, resolvable) * set_.origin_squares;
    if (!by_gap_) {
        const double objective =
            set_.squared_residual() / 2 + penalty_.tangent_value(set_.coordinates(), set_.state.coefs.data());
        attempt.tolerance = std::max(tol * tol, 1e-24) * std::max(objective, 1e-5 * set_.origin_squares);
    }
    const double credit = by_gap_ ? 0 : set_.size() * set_.column_cost();
    const auto [gap, iterations] = descent_->solve(
        {std::max(attempt.tolerance, attempt.slack), max_iter - attempt.iterations, 0, credit});
    attempt.point.coefs = set_.state.coefs;
    attempt.point.intercepts = means_;
    attempt.gap = gap;
    attempt.loss = std::max(set_.squared_residual(), 0.0) / 2;
    attempt.iterations = std::min(max_iter, attempt.iterations + iterations);
}

void LeastSquares::append_residuals(Scores& out) const {
    for (Index k = 0; k < set_.n_outputs(); ++k) {
        out.push_back((set_.has_gram() ? set_.origin : set_.state).residuals[k]);
        if (set_.has_gram()) add_columns(design_, set_.part(k), set_.state.coefs, -1, out.back(), context_);
    }
}

Suboptimality LeastSquares::correlate(Point& point, std::span<double> out) {
    if (std::ranges::count(point.coefs, 0.0) == length(point.coefs)) {
        std::ranges::copy(response_correlations_, out.begin());
    } else {
        set_.set_coefs(point.coefs);
        Scores residuals;
        append_residuals(residuals);
        design_.correlate(residuals, {out.data(), set_.n_outputs(), design_.cols()}, context_);
    }
    if (!by_gap_) return Suboptimality::gains();
    return Suboptimality::duality_gap(set_.origin_squares, std::sqrt(set_.origin_squares), 0);
}

}  // namespace statblitz::optim
