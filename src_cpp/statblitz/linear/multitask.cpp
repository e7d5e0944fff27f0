// Block coordinate descent: a step sets one column's coefficients for all targets.
#include <cmath>

#include "statblitz/linear/elastic_net.hpp"
#include "statblitz/optim/penalty.hpp"

namespace statblitz::linear {
namespace {

class MultitaskSolver {
public:
    MultitaskSolver(linalg::Design& design, MatrixView<const double> targets, Context& context)
        : design_(design),
          context_(context),
          n_targets_(targets.rows),
          coefs_(design.cols() * n_targets_),
          correlations_(coefs_.size()) {
        for (Index t = 0; t < n_targets_; ++t)
            residuals_.push_back(design.response(targets.row_span(t)).centered);
        squared_response_ = squared_residual();
    }

    double squared_response() const { return squared_response_; }
    double coef(Index target, Index j) const { return coefs_[j * n_targets_ + target]; }

    void set_coefs(MatrixView<const double> coefs) {
        for (Index j = 0; j < design_.cols(); ++j) {
            for (Index t = 0; t < coefs.rows; ++t) {
                if (coefs(t, j) == 0 || design_.squared_norms()[j] == 0) continue;
                design_.load({&j, 1}, context_);
                move_to(t, j, coefs(t, j));
            }
        }
    }

    /// The largest norm of a column's correlations with the residuals, which it brings up to date.
    double correlate() {
        design_.correlate(residuals_, {correlations_.data(), n_targets_, design_.cols()}, context_);
        double largest = 0;
        for (Index j = 0; j < design_.cols(); ++j) {
            largest = std::max(largest, norm([&](Index t) { return correlation(t, j); }));
        }
        return largest;
    }

    double gap(double l1, double l2) const {
        const auto size = [&](Index j) { return norm([&](Index t) { return coef(t, j); }); };
        const double response_norm = std::sqrt(squared_response_);
        double magnitude = response_norm;
        for (Index j = 0; j < design_.cols(); ++j)
            magnitude += std::sqrt(design_.squared_norms()[j]) * size(j);
        optim::DualityGap gap(squared_residual(), response_norm, magnitude);
        for (Index j = 0; j < design_.cols(); ++j) {
            if (design_.squared_norms()[j] == 0) continue;
            const auto plain = [&](Index t) { return correlation(t, j); };
            const auto net = [&](Index t) { return correlation(t, j) - l2 * coef(t, j); };
            optim::DualityGap::Column column{size(j), norm(plain), norm(net), 0, 0};
            for (Index t = 0; t < n_targets_; ++t) {
                column.gain += coef(t, j) * plain(t);
                column.net_gain += coef(t, j) * net(t);
            }
            gap.add({l1, l2, false}, std::sqrt(design_.squared_norms()[j]), column);
        }
        return gap.value();
    }

    /// Sweeps a few times over the columns that are non-zero or would enter.
    void descend(double l1, double l2) {
        std::vector<Index> columns;
        for (Index j = 0; j < design_.cols(); ++j) {
            const bool wanted = norm([&](Index t) { return coef(t, j); }) > 0 ||
                                norm([&](Index t) { return correlation(t, j); }) > l1;
            if (wanted && design_.squared_norms()[j] > 0) columns.push_back(j);
        }
        design_.load(columns, context_);
        std::vector<double> linear(n_targets_);
        for (int sweep = 0; sweep < 10; ++sweep) {
            for (const Index j : columns) {
                const double curvature = design_.squared_norms()[j];
                for (Index t = 0; t < n_targets_; ++t)
                    linear[t] = design_.dot(j, residuals_[t]) + curvature * coef(t, j);
                const double dual_norm = norm([&](Index t) { return linear[t]; });
                const double size = optim::CoordinatePenalty{l1, l2, false}.minimizer(dual_norm, curvature);
                for (Index t = 0; t < n_targets_; ++t)
                    move_to(t, j, size > 0 ? linear[t] / dual_norm * size : 0);
                context_.checkpoint();
            }
            std::erase_if(columns, [&](Index j) { return norm([&](Index t) { return coef(t, j); }) == 0; });
        }
    }

private:
    double correlation(Index target, Index j) const { return correlations_[target * design_.cols() + j]; }

    template <class Entry>
    double norm(Entry entry) const {
        double sum = 0;
        for (Index t = 0; t < n_targets_; ++t) sum += entry(t) * entry(t);
        return std::sqrt(sum);
    }

    double squared_residual() const {
        double sum = 0;
        for (const linalg::Residual& residual : residuals_) sum += design_.squared_norm(residual);
        return sum;
    }

    void move_to(Index target, Index j, double value) {
        if (value != coef(target, j)) design_.add(j, coef(target, j) - value, residuals_[target]);
        coefs_[j * n_targets_ + target] = value;
    }

    linalg::Design& design_;
    Context& context_;
    Index n_targets_;
    std::vector<double> coefs_, correlations_;
    std::vector<linalg::Residual> residuals_;
    double squared_response_;
};

}  // namespace

optim::Path multitask_elastic_net(const linalg::MatrixSource& x, MatrixView<const double> targets,
                                  std::span<const double> weights, const optim::PenaltyGrid& grid,
                                  const optim::PathOptions& options, MatrixView<const double> initial,
                                  Context& context) {
    const auto design = linalg::make_design(x, weights, false, context);
    require(initial.rows == 0 || (initial.rows == targets.rows && initial.cols == design->cols()),
            "expected an initial coefficient for each target and column");
    MultitaskSolver solver(*design, targets, context);
    const double weight = design->total_weight(),
                 tolerance = optim::gap_tolerance(options.tol, solver.squared_response());
    const double unit = grid.relative ? solver.correlate() / (weight * grid.l1_ratio) : 1;
    solver.set_coefs(initial);
    solver.correlate();
    optim::Path path;
    for (const double multiple : grid.alphas) {
        const double alpha = multiple * unit, l1 = alpha * weight * grid.l1_ratio, l2 = alpha * weight - l1;
        Index iterations = 0;
        double gap;
        for (; (gap = solver.gap(l1, l2)) > tolerance && iterations < options.max_iter; ++iterations) {
            solver.descend(l1, l2);
            solver.correlate();
        }
        for (Index t = 0; t < targets.rows; ++t) {
            for (Index j = 0; j < design->cols(); ++j) {
                if (solver.coef(t, j) == 0) continue;
                path.columns.push_back(t * design->cols() + j);
                path.coefs.push_back(solver.coef(t, j));
            }
        }
        path.starts.push_back(length(path.coefs));
        path.alphas.push_back(alpha);
        path.gaps.push_back(gap / weight);
        path.iterations.push_back(iterations);
        path.converged.push_back(gap <= tolerance);
        context.advance();
    }
    return path;
}

}  // namespace statblitz::linear
