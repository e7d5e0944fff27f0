#pragma once

#include <optional>

#include "statblitz/optim/coordinate_descent.hpp"
#include "statblitz/optim/path_driver.hpp"

namespace statblitz::optim {

/// The squared loss is its own quadratic model, so coordinate descent solves it directly. If it stops by its
/// duality gap, `tol` bounds that as a share of the response's squared norm.
class LeastSquares final : public Subproblem {
public:
    LeastSquares(linalg::Design& design, Index n_outputs, const Penalty& penalty, Index expected_solves,
                 const PathOptions& options, Context& context);

    /// Starts a new problem, with a row of `y` for each output. `offsets` may be empty. The members stay, for
    /// the sake of their Gram matrix, only if they are all the columns and `may_keep`.
    void set_response(MatrixView<const double> y, std::span<const double> offsets, bool may_keep);

    const WorkingSet& set() const override { return set_; }
    void add(std::span<const Index> coordinates) override;
    Point null_point() const override { return {{}, means_, {}, {}}; }
    double null_loss() const override { return set_.origin_squares / 2; }
    void solve(Attempt& attempt, double tol, Index max_iter) override;
    void append_residuals(Scores& out) const override;
    Suboptimality correlate(Point& point, std::span<double> out) override;
    Index window() const override { return std::max<Index>(1, design_.batch_size() / set_.n_outputs()); }
    bool prefers_all_columns() const override { return true; }

private:
    void extend_origin();

    const linalg::Design& design_;
    const Penalty& penalty_;
    Context& context_;
    bool by_gap_;
    WorkingSet set_;
    std::optional<CoordinateDescent> descent_;
    std::vector<double> means_, response_correlations_;
};

}  // namespace statblitz::optim
